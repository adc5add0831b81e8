"""The conditions that the ``flag`` column of a forecast reports."""

from enum import StrEnum


class Flag(StrEnum):
    """Each value is the text in the ``flag`` column. docs/live.md defines them."""

    # The feed failed, so the input window is invalid.
    FROZEN = "frozen"
    STALE = "stale"
    PARTIAL = "partial"
    # The row lacks an input, or differs from the training data.
    NO_BOOK = "no book"
    NO_PAST_VOLATILITY = "no past volatility"
    NO_TRADES = "no trades"
    NO_START_TIME = "no start time"
    NOT_AFTER_TRAINING = "not after the training period"
    UNSEEN_STOCK = "unseen stock"
    FEWER_STOCKS = "fewer stocks than in training"
