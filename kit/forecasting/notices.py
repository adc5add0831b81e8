"""Caveats that accompany every output of a run. Each key is also a boolean in metrics.json."""

NOTICES = {
    "simulated": "The data is simulated: these scores say nothing about real markets.",
    "looks_ahead": "This recipe looks ahead: it sees later buckets, so its score is no estimate of live performance.",
    "tuned": "The model was tuned, so on the data that it was tuned on the score is optimistic.",
    "optimistic": "Folds of random rows share time_ids with their training rows, so the score is optimistic.",
}


def select_notices(**conditions: bool) -> list[str]:
    """Return the notice of each condition that is true. The keywords are keys of `NOTICES`."""
    return [NOTICES[name] for name, is_true in conditions.items() if is_true]
