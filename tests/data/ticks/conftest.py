import numpy as np
import pandas as pd
import pytest

import kit


@pytest.fixture(scope="session")
def ticks():
    """One hour of one symbol's quotes, 3 seconds apart, with the `size` of a trade at each."""
    rng = np.random.default_rng(0)
    timestamps = pd.Timestamp("2024-01-16 09:30") + pd.to_timedelta(np.arange(0, 3600, 3) * 1000 + 250, "ms")
    bids = (5000 + np.cumsum(rng.integers(-1, 2, len(timestamps)))) / 100
    prices = {"bid_price1": bids, "ask_price1": (bids + 0.01).round(2)}
    sizes = {name: rng.integers(1, 9, len(timestamps)) * 100 for name in ("bid_size1", "ask_size1", "size")}
    return pd.DataFrame({"timestamp": timestamps, "symbol": "AAA"} | prices | sizes)


@pytest.fixture(scope="session")
def run_import(tmp_path_factory):
    """`kit.import_ticks` into a new temporary directory. By default, buckets do not overlap."""

    def run_import(*sources, **options):
        options.setdefault("stride", options.get("window", 600) + options.get("horizon", 600))
        return kit.import_ticks(*sources, out=tmp_path_factory.mktemp("imported") / "data", **options)

    return run_import
