"""Traces a formula: calls it on symbolic arrays that record each operation, so that the interpreter can run it."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from kit.data.stock_rows import ROW_KEY_COLUMNS, VALUE_COLUMNS
from kit.features.engine.interpreter import INTERPRETED_STATISTICS, Op
from kit.features.rows import Formula, Rows

FLOAT_UFUNC_OPS = [op for op in Op if Op.ADD <= op <= Op.RINT]
BOOLEAN_UFUNC_OPS = [op for op in Op if Op.LESS <= op <= Op.INVERT]
UFUNC_OPS = {getattr(np, op.name.lower()): op for op in FLOAT_UFUNC_OPS + BOOLEAN_UFUNC_OPS}


class UntraceableError(BaseException):
    """The formula needs real arrays. This is not an Exception, so that the formula's own handlers do not catch it."""


class Operation(NamedTuple):
    """An instruction before register allocation: its `operands` are the indices of earlier operations in the trace.

    `argument` and `window_set` are as in `interpreter.INSTRUCTION_DTYPE`. Only REDUCE has an `output_column`.
    """

    op: Op
    operands: tuple[int, ...] = ()
    argument: float = 0
    window_set: int = 0
    output_column: int = 0


class ProgramInput(NamedTuple):
    """An array that the interpreter loads: a column, by its name, or the result of an untraceable formula."""

    name_or_formula: str | Formula
    is_prevailing_quote: bool = False

    def load(self, rows: Rows) -> np.ndarray:
        """Read or compute the array for `rows`."""
        if self.is_prevailing_quote:
            rows = rows.book
        if isinstance(self.name_or_formula, str):
            return rows.get_stored_column(self.name_or_formula)
        return rows.series(self.name_or_formula)


@dataclass
class Trace:
    """The recorded operations and inputs, each mapped to its index. A repeated subexpression is recorded once."""

    operations: dict[Operation, int] = field(default_factory=dict)
    inputs: dict[ProgramInput, int] = field(default_factory=dict)

    def record(self, operation: Operation, dtype: Any = float) -> "TracedArray":
        """Add an operation, and return its symbolic result."""
        index = self.operations.setdefault(operation, len(self.operations))
        return TracedArray(self, index, dtype)

    def record_load(self, program_input: ProgramInput) -> "TracedArray":
        """Add an input and the operation that loads it, and return its symbolic value."""
        input_index = self.inputs.setdefault(program_input, len(self.inputs))
        return self.record(Operation(Op.LOAD, argument=input_index))

    def get_operand_index(self, operand: Any) -> int:
        """Return the index of the operation that yields `operand`. A number is first recorded as a constant."""
        if isinstance(operand, TracedArray):
            return operand._index
        if not isinstance(operand, int | float | np.integer | np.floating):
            raise UntraceableError
        return self.record(Operation(Op.CONSTANT, argument=float(operand)))._index


def _raise_untraceable(*_: Any) -> NoReturn:
    raise UntraceableError


class TracedArray(NDArrayOperatorsMixin):
    """A symbolic array: the result of the operation at `index` in `trace`."""

    def __init__(self, trace: Trace, index: int, dtype: Any) -> None:
        self._trace = trace
        self._index = index
        self._empty_array = np.empty(0, dtype)

    __getitem__ = __len__ = __iter__ = __bool__ = __array__ = _raise_untraceable

    def __getattr__(self, name: str) -> NoReturn:
        # Libraries look up private names to detect protocols, and some of them cannot propagate other exceptions.
        if name.startswith("_"):
            raise AttributeError(name)
        raise UntraceableError

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> "TracedArray":
        if method != "__call__" or options or ufunc not in UFUNC_OPS:
            raise UntraceableError
        return self._record_call(UFUNC_OPS[ufunc], ufunc, operands)

    def __array_function__(self, function: Any, types: Any, operands: tuple, options: dict) -> "TracedArray":
        if function is not np.where or len(operands) != 3:
            raise UntraceableError
        return self._record_call(Op.WHERE, function, operands)

    def __pow__(self, exponent: Any) -> Any:
        # NumPy's arrays have the same two special cases.
        if isinstance(exponent, int | float) and exponent in (2, 0.5):
            return self * self if exponent == 2 else np.sqrt(self)
        return np.power(self, exponent)

    def _record_call(self, op: Op, function: Any, operands: tuple) -> "TracedArray":
        operand_indices = tuple(map(self._trace.get_operand_index, operands))
        # Where NumPy's result has another dtype, its meaning differs too: bool + bool is a logical or.
        dtype = np.dtype(bool if op in BOOLEAN_UFUNC_OPS else float)
        empty_operands = [operand._empty_array if isinstance(operand, TracedArray) else operand for operand in operands]
        if function(*empty_operands).dtype != dtype:
            raise UntraceableError
        return self._trace.record(Operation(op, operand_indices), dtype)


class TracedRows(Rows):
    """Symbolic rows of a source or, with `is_prevailing_quote`, of the ``.book`` of trades."""

    def __init__(self, trace: Trace, source: str, bucket_seconds: int, is_prevailing_quote: bool = False) -> None:
        self.window = bucket_seconds
        self._trace = trace
        self._source = source
        self._is_prevailing_quote = is_prevailing_quote
        self._traced_series: dict[Formula, TracedArray] = {}

    __len__ = _raise_untraceable

    def __getattr__(self, name: str) -> Any:
        # Any other column may be absent from the files, and the formula may handle that.
        if name not in ROW_KEY_COLUMNS + VALUE_COLUMNS[self._source]:
            raise UntraceableError
        return self._trace.record_load(ProgramInput(name, self._is_prevailing_quote))

    @property
    def book(self) -> Rows:
        """The symbolic prevailing quotes."""
        if self._source != "trade":
            raise UntraceableError
        return TracedRows(self._trace, "book", self.window, is_prevailing_quote=True)

    def previous(self, values: Any) -> Any:
        """Record `Rows.previous`."""
        return self._record_method(Op.PREVIOUS, values)

    def log_return(self, price: Any) -> Any:
        """Record `Rows.log_return`."""
        return self._record_method(Op.LOG_RETURN, price)

    def per_bucket(self, stat: str, values: Any) -> Any:
        """Record `Rows.per_bucket`."""
        if stat not in INTERPRETED_STATISTICS:
            raise UntraceableError
        return self._record_method(Op.BROADCAST_STATISTIC, values, INTERPRETED_STATISTICS.index(stat))

    def series(self, formula: Formula) -> Any:
        """Trace `formula` or, if that fails, record it as an input that NumPy computes."""
        if formula not in self._traced_series:
            try:
                result: Any = formula(self)
                series = TracedArray(self._trace, result._index, float)
            except (UntraceableError, Exception):  # an error in the formula is raised again on real rows
                series = self._trace.record_load(ProgramInput(formula, self._is_prevailing_quote))
            self._traced_series[formula] = series
        return self._traced_series[formula]

    def _record_method(self, op: Op, values: Any, argument: int = 0) -> TracedArray:
        return self._trace.record(Operation(op, (self._trace.get_operand_index(values),), argument))
