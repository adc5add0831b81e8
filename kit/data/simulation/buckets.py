"""Simulates a data directory in the competition's layout, for demos, tests and timing.

Log volatility is a sum of market, sector and stock terms. The numeric literals are calibrated so that the data's
summary statistics resemble the competition's.
"""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from kit._runtime.filesystem import create_directory_atomically, write_json
from kit._runtime.parallel import map_parallel
from kit._runtime.progress import Progress
from kit.data.dataset import FORMAT_VERSION
from kit.data.simulation.processes import TICK_SIZE, simulate_ar1
from kit.data.stock_rows import ColumnArrays
from kit.errors import InputError

WINDOW_SECONDS = 600  # also the horizon
SEGMENT_COUNT = 12  # volatility is constant within each of these equal parts of the input and target windows
SEGMENT_SECONDS = 2 * WINDOW_SECONDS // SEGMENT_COUNT
BASE_WINDOW_VOLATILITY = 0.00315
MISSING_BUCKET_PROBABILITY = 1e-4
SECTOR_COUNT = 7
TIME_IDS_PER_DAY = 6
BATCH_BUCKET_COUNT = 128
ROW_GROUP_ROW_COUNT = 2**26  # large enough for one row group per file
INT16_VALUE_COUNT = 2**15  # the number of non-negative int16 values
MIN_TIME_ID_COUNT = 3
MAX_TIME_ID_COUNT = 150_000
MAX_BUCKET_COUNT = 50_000_000


@dataclass(frozen=True)
class _Market:
    """The random variables that all stocks share. Each time axis is in chronological order."""

    seed: int
    time_ids: np.ndarray
    time_indices_by_split: dict[str, np.ndarray]  # sorted by time_id
    log_volatility: np.ndarray  # shape (time_count, SEGMENT_COUNT)
    sector_log_volatility: np.ndarray  # shape (SECTOR_COUNT, time_count)
    log_price: np.ndarray  # shape (time_count,)


@dataclass(frozen=True)
class _Quotes:
    """The best bid and ask after each book update in a batch of buckets. Prices are in ticks."""

    bucket_index: np.ndarray
    second: np.ndarray
    bid: np.ndarray
    spread: np.ndarray
    bid_size: np.ndarray
    ask_size: np.ndarray
    buy_probability: np.ndarray
    wap: np.ndarray

    def select(self, indices: np.ndarray) -> "_Quotes":
        return _Quotes(**{name: values[indices] for name, values in vars(self).items()})


def simulate(folder: Path | str, stocks: int = 20, buckets: int = 300, seed: int = 0, times: bool = False) -> Path:
    """Write a simulated data directory. Scores on it say nothing about real markets.

    Parameters
    ----------
    folder : path
        The directory to create. It must be absent or empty.
    stocks : int, default 20
        The number of stocks.
    buckets : int, default 300
        The number of training time_ids. The test split has a third as many, which are later in time.
    seed : int, default 0
        The random seed, which determines every byte of the output.
    times : bool, default False
        Whether to write times.csv. Without it, the order of the time_ids is unknown, as in the competition.

    Returns
    -------
    Path
        The directory.
    """
    has_valid_size = stocks >= 1 and MIN_TIME_ID_COUNT <= buckets <= MAX_TIME_ID_COUNT
    if not has_valid_size or stocks * buckets > MAX_BUCKET_COUNT or seed < 0:
        raise InputError(
            f"A simulation needs a seed of 0 or more, at least 1 stock, {MIN_TIME_ID_COUNT} to {MAX_TIME_ID_COUNT:,} "
            f"buckets, and at most {MAX_BUCKET_COUNT:,} stocks x buckets, not {seed=}, {stocks=} and {buckets=}."
        )
    market = _simulate_market(buckets, seed)
    with create_directory_atomically(Path(folder)) as staging_directory:
        write_stock = partial(_write_stock, staging_directory, market)
        targets = pd.concat(map_parallel(write_stock, range(stocks), Progress("Simulating")))
        _write_split_files(staging_directory, targets)
        if times:
            _write_start_times(staging_directory, market.time_ids)
        metadata = {
            "format": FORMAT_VERSION,
            "window": WINDOW_SECONDS,
            "horizon": WINDOW_SECONDS,
            "simulated": True,
            "seed": seed,
        }
        write_json(staging_directory / "dataset.json", metadata)
    return Path(folder)


def _write_split_files(directory: Path, targets: pd.DataFrame) -> None:
    train_rows = targets[targets.split == "train"].drop(columns="split")
    train_rows.to_csv(directory / "train.csv", index=False)
    test_rows = targets[targets.split == "test"].drop(columns=["split", "target"])
    row_ids = test_rows.stock_id.astype(str) + "-" + test_rows.time_id.astype(str)
    test_rows.assign(row_id=row_ids).to_csv(directory / "test.csv", index=False)


def _write_start_times(directory: Path, time_ids: np.ndarray) -> None:
    day, hour = np.divmod(np.arange(len(time_ids)), TIME_IDS_PER_DAY)
    start_times = pd.Timestamp("2021-01-04 10:00") + pd.to_timedelta(24 * day + hour, unit="h")
    pd.DataFrame({"time_id": time_ids, "start": start_times}).to_csv(directory / "times.csv", index=False)


def _simulate_market(train_time_count: int, seed: int) -> _Market:
    rng = np.random.default_rng([seed, 0])
    time_count = train_time_count + train_time_count // 3
    # As in the competition, time_ids are shuffled and say nothing about the order in time.
    time_ids = rng.choice(max(INT16_VALUE_COUNT, 2 * time_count), time_count, replace=False)
    time_indices_by_split = {"train": np.arange(train_time_count), "test": np.arange(train_time_count, time_count)}

    level = simulate_ar1(rng, (time_count,), persistence=0.97, std=0.36) + rng.gamma(2, 0.2, time_count) - 0.4
    level[::TIME_IDS_PER_DAY] += 0.2  # a day's first bucket is more volatile
    segment_noise = simulate_ar1(rng, (time_count, SEGMENT_COUNT), persistence=0.85, std=0.135)
    segment_decay = np.linspace(0, 0.12, SEGMENT_COUNT)
    return _Market(
        seed=seed,
        time_ids=time_ids.astype(np.int16 if time_ids.max() < INT16_VALUE_COUNT else np.int32),
        time_indices_by_split={
            split: indices[np.argsort(time_ids[indices])] for split, indices in time_indices_by_split.items()
        },
        log_volatility=level[:, None] + segment_noise - segment_decay,
        sector_log_volatility=simulate_ar1(rng, (SECTOR_COUNT, time_count), persistence=0.9, std=0.11),
        log_price=simulate_ar1(rng, (time_count,), persistence=0.999, std=0.1),
    )


def _write_stock(directory: Path, market: _Market, stock_id: int) -> pd.DataFrame:
    """Simulate one stock, write its book and trade partitions, and return its targets of both splits."""
    rng = np.random.default_rng([market.seed, 1, stock_id])
    time_count = len(market.time_ids)
    level = rng.normal(0, 0.2) + market.sector_log_volatility[stock_id % SECTOR_COUNT]
    level += simulate_ar1(rng, (time_count,), persistence=0.8, std=0.08)
    segment_noise = simulate_ar1(rng, (time_count, SEGMENT_COUNT), persistence=0.75, std=0.285)
    log_volatility = market.log_volatility + level[:, None] + segment_noise
    base_price = rng.lognormal(4.5, 0.5)
    prices = base_price * np.exp(market.log_price + simulate_ar1(rng, (time_count,), persistence=0.999, std=0.12))
    update_rate = rng.uniform(0.38, 0.92)  # book updates per second
    trade_rate = rng.lognormal(-1.65, 0.45)  # trades per book update

    targets = []
    for split, time_indices in market.time_indices_by_split.items():
        books = []
        trades = []
        for batch_start in range(0, len(time_indices), BATCH_BUCKET_COUNT):
            batch = time_indices[batch_start : batch_start + BATCH_BUCKET_COUNT]
            # This seed does not depend on the stock, so that all stocks' returns share a factor.
            market_rng = np.random.default_rng([market.seed, 2, batch[0]])
            quotes = _simulate_quotes(rng, market_rng, log_volatility[batch], prices[batch], update_rate)
            input_quotes = quotes.select(np.flatnonzero(quotes.second < WINDOW_SECONDS))
            book = _simulate_book(rng, input_quotes, market.time_ids[batch])
            books.append(pa.table(book))
            trades.append(pa.table(_simulate_trades(rng, input_quotes, book, log_volatility[batch], trade_rate)))
            targets.append(_compute_targets(quotes, market.time_ids[batch]).assign(split=split))
        _write_partition(directory / f"book_{split}.parquet", stock_id, books)
        _write_partition(directory / f"trade_{split}.parquet", stock_id, trades)
    return pd.concat(targets).assign(stock_id=stock_id)[["stock_id", "time_id", "target", "split"]]


def _write_partition(root: Path, stock_id: int, tables: list[pa.Table]) -> None:
    path = root / f"stock_id={stock_id}" / "part.parquet"
    path.parent.mkdir(parents=True)
    pq.write_table(pa.concat_tables(tables), path, compression="none", row_group_size=ROW_GROUP_ROW_COUNT)


def _simulate_quotes(
    rng: np.random.Generator,
    market_rng: np.random.Generator,
    log_volatility: np.ndarray,
    opening_prices: np.ndarray,
    update_rate: float,
) -> _Quotes:
    """Simulate quotes around an efficient price, a random walk through each bucket's input and target windows.

    `log_volatility` has the shape (bucket_count, SEGMENT_COUNT), and `opening_prices` has (bucket_count,).
    """
    bucket_count = len(opening_prices)
    shape = (bucket_count, 2 * WINDOW_SECONDS)
    shocks = 0.6 * market_rng.standard_normal(shape, np.float32) + 0.8 * rng.standard_normal(shape, np.float32)
    segment_volatility = BASE_WINDOW_VOLATILITY / np.sqrt(WINDOW_SECONDS) * np.exp(log_volatility)
    volatility = segment_volatility.repeat(SEGMENT_SECONDS, axis=1)
    efficient_price = (opening_prices / TICK_SIZE)[:, None] * np.exp(np.cumsum(volatility * shocks, axis=1))

    update_probability = (update_rate ** np.exp(-0.3 * log_volatility)).repeat(SEGMENT_SECONDS, axis=1)
    is_update = rng.random(shape, np.float32) < update_probability
    is_update[:, [0, WINDOW_SECONDS, -1]] = True
    is_update[rng.random(bucket_count) < MISSING_BUCKET_PROBABILITY] = False
    bucket_index, second = np.nonzero(is_update)
    efficient_price = efficient_price[is_update]
    update_count = len(second)

    spread = 1 + np.floor(3 * volatility[is_update] * efficient_price * rng.random(update_count))
    bid = np.floor(efficient_price - (spread - 1) / 2)
    # The bid's fraction of the depth is set so that the WAP follows the efficient price, with noise.
    bid_fraction = np.clip((efficient_price - bid) / spread + 0.15 * (rng.random(update_count) - 0.5), 0.02, 0.98)
    depth = 50 + 600 * rng.standard_exponential(update_count)
    bid_size = np.ceil(bid_fraction * depth)
    ask_size = np.ceil((1 - bid_fraction) * depth)
    wap = bid + spread * bid_size / (bid_size + ask_size)
    return _Quotes(bucket_index, second, bid, spread, bid_size, ask_size, buy_probability=bid_fraction, wap=wap)


def _compute_targets(quotes: _Quotes, time_ids: np.ndarray) -> pd.DataFrame:
    """Compute the WAP's realized volatility in each target window. Buckets in which it is 0 are omitted."""
    log_returns = np.diff(np.log(quotes.wap), prepend=0)
    squared_returns = np.where(quotes.second > WINDOW_SECONDS, log_returns**2, 0.0)
    target = np.sqrt(np.bincount(quotes.bucket_index, squared_returns, len(time_ids)))
    return pd.DataFrame({"time_id": time_ids, "target": target})[target > 0]


def _simulate_book(rng: np.random.Generator, quotes: _Quotes, time_ids: np.ndarray) -> ColumnArrays:
    """Add a second level to the quotes, and divide prices by each bucket's opening WAP, as the competition does."""
    is_opening = quotes.second == 0
    opening_wap = np.ones(len(time_ids))
    opening_wap[quotes.bucket_index[is_opening]] = quotes.wap[is_opening]
    price_scale = opening_wap[quotes.bucket_index]

    shape = (2, len(quotes.second))
    bid_gap, ask_gap = np.where(rng.random(shape) < 0.2, 2, 1)  # ticks from the first level to the second
    bid_size2, ask_size2 = 1 + 300 * rng.standard_exponential(shape)
    ask = quotes.bid + quotes.spread
    prices = {
        "bid_price1": quotes.bid,
        "ask_price1": ask,
        "bid_price2": quotes.bid - bid_gap,
        "ask_price2": ask + ask_gap,
    }
    sizes = {"bid_size1": quotes.bid_size, "ask_size1": quotes.ask_size, "bid_size2": bid_size2, "ask_size2": ask_size2}

    book = {"time_id": time_ids[quotes.bucket_index], "seconds_in_bucket": quotes.second.astype(np.int16)}
    book |= {name: (values / price_scale).astype(np.float32) for name, values in prices.items()}
    book |= {name: values.astype(np.int32) for name, values in sizes.items()}
    return book


def _simulate_trades(
    rng: np.random.Generator, quotes: _Quotes, book: ColumnArrays, log_volatility: np.ndarray, trade_rate: float
) -> ColumnArrays:
    """Simulate trades at the best bid or ask of a random subset of book updates, more often at high volatility."""
    has_trades = rng.random(len(log_volatility)) > MISSING_BUCKET_PROBABILITY
    trade_probability = np.where(has_trades, trade_rate * np.exp(0.4 * log_volatility.mean(axis=1)), 0.0)
    row_indices = np.flatnonzero(rng.random(len(quotes.second)) < trade_probability[quotes.bucket_index])
    sizes = np.ceil(rng.lognormal(np.log(105), 1.55, len(row_indices)))
    is_buy = rng.random(len(row_indices)) < quotes.buy_probability[row_indices]
    return {
        "time_id": book["time_id"][row_indices],
        "seconds_in_bucket": book["seconds_in_bucket"][row_indices],
        "price": np.where(is_buy, book["ask_price1"][row_indices], book["bid_price1"][row_indices]),
        "size": sizes.astype(np.int32),
        "order_count": (1 + rng.poisson(np.sqrt(sizes) / 5)).astype(np.int16),
    }
