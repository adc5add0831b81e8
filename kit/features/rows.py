"""The argument of a formula: the book or trade rows of several buckets. A bucket is one (stock_id, time_id)."""

from collections.abc import Callable

import numpy as np

from kit.data.stock_rows import StockRows
from kit.errors import InputError, suggest_choice
from kit.features.engine import interpreter
from kit.features.engine.tick_size import estimate_tick_size

STATISTIC_NAMES = [*interpreter.INTERPRETED_STATISTICS, "tick"]

BookLoader = Callable[[], StockRows | None]  # reads a stock's book on demand, or returns None if the stock has none
Formula = Callable[["Rows"], np.ndarray]


class Rows:
    """The book or trade rows of several whole buckets of one stock, which the kit passes to a feature's formula.

    Each numeric column of the files is a read-only float64 array: ``rows.bid_price1`` or ``rows["bid_price1"]``.
    No method crosses a bucket boundary, so use the methods, not NumPy, to combine values of different rows.

    Parameters
    ----------
    column : callable
        Takes a column name, and returns that column.
    starts : numpy.ndarray, shape (buckets + 1,)
        The index of each bucket's first row, followed by the row count.
    window : int
        The length of a bucket in seconds. Also an attribute.
    quotes : callable, optional
        For trades: returns the stock's book rows, which `book` reads.
    """

    def __init__(
        self,
        column: Callable[[str], np.ndarray],
        starts: np.ndarray,
        window: int,
        quotes: BookLoader | None = None,
    ) -> None:
        self.window = window
        self._read_column = column
        self._bucket_row_offsets = starts
        self._load_book = quotes
        self._book: Rows | None = None
        self._series_cache: dict[Formula, np.ndarray] = {}

    @classmethod
    def from_stock(
        cls, stock: StockRows, first: int, stop: int, window: int, quotes: BookLoader | None = None
    ) -> "Rows":
        """Select consecutive buckets of one stock.

        Parameters
        ----------
        stock : StockRows
            The stock's cleaned rows.
        first, stop : int
            The indices of the first bucket and of the one after the last.
        window, quotes
            As in `Rows`.
        """
        bucket_row_offsets = stock.starts[first : stop + 1]
        rows = slice(bucket_row_offsets[0], bucket_row_offsets[-1])
        return cls(lambda name: stock.get_column(name)[rows], bucket_row_offsets - rows.start, window, quotes)

    def __len__(self) -> int:
        return int(self._bucket_row_offsets[-1])

    def __getattr__(self, name: str) -> np.ndarray:
        if name.startswith("_"):
            raise AttributeError(name)
        values = _to_read_only(self._read_column(name))
        self.__dict__[name] = values  # later accesses bypass __getattr__
        return values

    def __getitem__(self, name: str) -> np.ndarray:
        return getattr(self, name)

    @property
    def book(self) -> "Rows":
        """The prevailing quote of each trade: the bucket's latest up to that second, or NaN before its first."""
        if self._book is None:
            if self._load_book is None:
                raise InputError(
                    "`.book` is available only in trade features, on data with a book. "
                    "Add a book, or remove the feature."
                )
            self._book = Rows(self._make_quote_reader(self._load_book()), self._bucket_row_offsets, self.window)
        return self._book

    def previous(self, values: np.ndarray) -> np.ndarray:
        """Return the last finite value before each row in its bucket, or NaN if there is none.

        Parameters
        ----------
        values : numpy.ndarray
            One value per row.
        """
        return interpreter.compute_previous(
            self._to_kernel_input(values), self._bucket_row_offsets, np.empty(len(self))
        )

    def diff(self, values: np.ndarray) -> np.ndarray:
        """Return ``values - previous(values)``, which is NaN in a bucket's first row.

        Parameters
        ----------
        values : numpy.ndarray
            One value per row.
        """
        return values - self.previous(values)

    def log_return(self, price: np.ndarray) -> np.ndarray:
        """Return ``log(price / previous(price))``, which is NaN in a bucket's first row.

        Parameters
        ----------
        price : numpy.ndarray
            One positive price per row.
        """
        return interpreter.compute_log_returns(
            self._to_kernel_input(price), self._bucket_row_offsets, np.empty(len(self))
        )

    def recency(self, rate: float) -> np.ndarray:
        """Return each row's exponential weight, ``exp(-rate * (1 - seconds_in_bucket / window))``.

        Parameters
        ----------
        rate : float
            The decay rate per bucket length. The weight is ``exp(-rate)`` at the bucket's start, and 1 at its end.
        """
        return np.exp(rate / self.window * self.seconds_in_bucket - rate)

    def per_bucket(self, stat: str, values: np.ndarray) -> np.ndarray:
        """Compute a statistic of each whole bucket, and repeat it on each of the bucket's rows.

        Parameters
        ----------
        stat : str
            One of the statistics that `book_feature` accepts, such as "mean".
        values : numpy.ndarray
            One value per row.
        """
        if stat not in STATISTIC_NAMES:
            raise InputError(f"per_bucket has no statistic '{stat}'. {suggest_choice(stat, STATISTIC_NAMES)}")
        values = self._to_kernel_input(values)
        edges = np.column_stack([self._bucket_row_offsets[:-1], self._bucket_row_offsets[1:]])
        if stat == "tick":
            return estimate_tick_size(values, edges)[0].repeat(np.diff(self._bucket_row_offsets))
        statistic = interpreter.INTERPRETED_STATISTICS.index(stat)
        return interpreter.broadcast_statistic(values, edges, self._bucket_row_offsets, statistic, np.empty(len(self)))

    def series(self, formula: Formula) -> np.ndarray:
        """Return ``formula(self)`` as a read-only array, which is computed once however many features use it.

        Parameters
        ----------
        formula : callable
            Takes a `Rows`, and returns one value per row.
        """
        if formula not in self._series_cache:
            values = formula(self)
            if np.shape(values) != (len(self),):
                raise InputError(
                    f"The feature '{formula.__name__}' must return one value for each row, but returned shape "
                    f"{np.shape(values)} for {len(self)} rows. Aggregate with `stats`, and difference with "
                    "rows.diff(x)."
                )
            self._series_cache[formula] = _to_read_only(values)
        return self._series_cache[formula]

    def get_stored_column(self, name: str) -> np.ndarray:
        """Return a column in the dtype of the files, without conversion to float64.

        Parameters
        ----------
        name : str
            The column's name.
        """
        return self._read_column(name)

    def map_columns(self, change: Callable[[str, np.ndarray], np.ndarray], starts: np.ndarray) -> "Rows":
        """Return rows with transformed columns, including those of `book`.

        Parameters
        ----------
        change : callable
            Takes a column's name and values, and returns the new values.
        starts : numpy.ndarray
            The bucket boundaries of the new values, as in `Rows`.
        """
        altered_rows = Rows(lambda name: change(name, self._read_column(name)), starts, self.window)
        if self._load_book:
            altered_rows._book = Rows(lambda name: change(name, self.book[name]), starts, self.window)
        return altered_rows

    def _make_quote_reader(self, book: StockRows | None) -> Callable[[str], np.ndarray]:
        """Return a function that reads a column of `book` at each row's prevailing quote."""
        if book is None or not len(book.time_ids):
            return lambda name: np.full(len(self), np.nan)
        quote_rows = book.find_latest_rows(self._read_column("time_id"), self._read_column("seconds_in_bucket"))
        return lambda name: np.where(quote_rows >= 0, book.get_column(name)[quote_rows], np.nan)

    def _to_kernel_input(self, values: np.ndarray) -> np.ndarray:
        """Validate and copy `values`: the kernels check no bounds, and are compiled for writable float64 arrays."""
        if np.shape(values) != (len(self),):
            raise InputError(
                f"A method of Rows takes one value for each of the {len(self)} rows, not shape {np.shape(values)}."
            )
        return np.array(values, float)


def _to_read_only(values: np.ndarray) -> np.ndarray:
    # Features share these arrays, so none may modify one.
    view = np.ascontiguousarray(values, float).view()
    view.flags.writeable = False
    return view
