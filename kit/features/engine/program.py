"""Compiles one source's features into a program for the interpreter, which computes them all in one pass."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from kit.data.stock_rows import StockRows
from kit.features.definition import Feature
from kit.features.engine import interpreter
from kit.features.engine.interpreter import INPUT_DTYPES, INTERPRETED_STATISTICS, Op
from kit.features.engine.tick_size import estimate_tick_size
from kit.features.engine.tracing import Operation, ProgramInput, Trace, TracedRows
from kit.features.rows import BookLoader, Rows

BATCH_ROW_COUNT = 100_000  # limits the memory of formulas that run in NumPy
REGISTER_ROW_COUNT = 2400  # twenty registers of this length fit in the L2 cache
INPUT_COUNT_MULTIPLE = 24  # the tuple of inputs is padded to a multiple of this; see `_to_byte_buffers`
ZERO_WHEN_EMPTY_STATISTICS = ("count", "sum")


class Program:
    """The compiled features of one source, for buckets that last `bucket_seconds`.

    Attributes
    ----------
    inputs : list of ProgramInput
        The arrays that the instructions load.
    instructions : numpy.ndarray of INSTRUCTION_DTYPE
        The code for `interpreter.run_program`.
    register_count : int
        The number of registers that the instructions use.
    window_start_seconds : numpy.ndarray, shape (window sets, windows)
        One row per distinct set of trailing windows: the second at which each begins, padded with -1.
    tick_features : list of (Feature, int)
        The features with the statistic "tick", which the interpreter lacks, each with the index of its first column.
    empty_bucket_values : numpy.ndarray, shape (columns,)
        The value of each column for a bucket without rows.
    """

    def __init__(self, features: Sequence[Feature], bucket_seconds: int) -> None:
        self.bucket_seconds = bucket_seconds
        # The interpreter requires the whole bucket as the first window set, and the seconds as the first input.
        window_sets = list(
            dict.fromkeys([(bucket_seconds,)] + [feature.windows(bucket_seconds) for feature in features])
        )
        trace = Trace()
        trace.record_load(ProgramInput("seconds_in_bucket"))

        rows = TracedRows(trace, features[0].source, bucket_seconds)
        self.tick_features: list[tuple[Feature, int]] = []
        column_stats: list[str] = []
        for feature in features:
            window_lengths = feature.windows(bucket_seconds)
            for stat in feature.stats:
                first_column = len(column_stats)
                column_stats += [stat] * len(window_lengths)
                if stat == "tick":
                    self.tick_features.append((feature, first_column))
                    continue
                reduction = Operation(
                    Op.REDUCE,
                    operands=(trace.get_operand_index(feature(rows)),),
                    argument=INTERPRETED_STATISTICS.index(stat),
                    window_set=window_sets.index(window_lengths),
                    output_column=first_column,
                )
                trace.record(reduction)

        self.inputs = list(trace.inputs)
        self.instructions, self.register_count = _allocate_registers(list(trace.operations))
        self.window_start_seconds = _tabulate_window_start_seconds(window_sets, bucket_seconds)
        self.empty_bucket_values = np.where(np.isin(column_stats, ZERO_WHEN_EMPTY_STATISTICS), 0, np.nan)

    def run(self, stock: StockRows, load_book: BookLoader | None = None) -> np.ndarray:
        """Compute the columns for every bucket of `stock`, in the shape (columns, buckets)."""
        bucket_row_offsets = stock.starts
        row_count = bucket_row_offsets[-1]
        batch_rows = np.append(np.arange(0, row_count, BATCH_ROW_COUNT), row_count)
        batch_boundaries = np.unique(bucket_row_offsets.searchsorted(batch_rows))  # rounded up to whole buckets
        register_length = np.diff(bucket_row_offsets).max(initial=REGISTER_ROW_COUNT)
        registers = np.empty((self.register_count, register_length))
        batch_values = [np.empty((len(self.empty_bucket_values), 0))]
        with np.errstate(all="ignore"):  # a division by zero yields a missing value
            for first_bucket, stop_bucket in itertools.pairwise(batch_boundaries):
                rows = Rows.from_stock(stock, first_bucket, stop_bucket, self.bucket_seconds, load_book)
                batch_offsets = bucket_row_offsets[first_bucket : stop_bucket + 1] - bucket_row_offsets[first_bucket]
                batch_values.append(self._run_batch(rows, batch_offsets, registers))
        return np.hstack(batch_values)

    def _run_batch(self, rows: Rows, bucket_row_offsets: np.ndarray, registers: np.ndarray) -> np.ndarray:
        values = np.empty((len(self.empty_bucket_values), len(bucket_row_offsets) - 1))
        buffers, dtype_codes = _to_byte_buffers([program_input.load(rows) for program_input in self.inputs])
        interpreter.run_program(
            self.instructions, registers, buffers, dtype_codes, bucket_row_offsets, self.window_start_seconds, values
        )
        for feature, first_column in self.tick_features:
            window_start_seconds = self.bucket_seconds - np.array(feature.windows(self.bucket_seconds))
            edges = interpreter.find_window_edges(rows.seconds_in_bucket, bucket_row_offsets, window_start_seconds)
            stop_column = first_column + len(window_start_seconds)
            values[first_column:stop_column] = estimate_tick_size(feature(rows), edges)
        return values


def _tabulate_window_start_seconds(window_sets: Sequence[tuple[int, ...]], bucket_seconds: int) -> np.ndarray:
    window_start_seconds = np.full((len(window_sets), max(map(len, window_sets))), -1)
    for index, window_lengths in enumerate(window_sets):
        window_start_seconds[index, : len(window_lengths)] = bucket_seconds - np.array(window_lengths)
    return window_start_seconds


def _to_byte_buffers(inputs: Sequence[np.ndarray]) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
    """Return the inputs as a padded tuple of read-only byte arrays, and the index in INPUT_DTYPES of each.

    Numba compiles a kernel anew for each tuple length and element type, so both are made uniform.
    """
    buffers = []
    dtype_codes = []
    for values in inputs:
        dtype = values.dtype if values.dtype in INPUT_DTYPES else np.dtype(float)
        buffer = np.ascontiguousarray(values, dtype).view(np.uint8)
        buffer.flags.writeable = False
        buffers.append(buffer)
        dtype_codes.append(INPUT_DTYPES.index(dtype))
    padded_count = math.ceil(len(buffers) / INPUT_COUNT_MULTIPLE) * INPUT_COUNT_MULTIPLE
    padding = [buffers[0]] * (padded_count - len(buffers))
    return tuple(buffers + padding), np.array(dtype_codes)


def _allocate_registers(operations: Sequence[Operation]) -> tuple[np.ndarray, int]:
    """Return the instructions that the output columns depend on, and the number of registers that they use.

    The pass runs backwards: a value gets a register at its last use, and releases it at its definition.
    """
    registers: dict[int, int] = {}  # by the index of the operation whose result the register holds
    free_registers: list[int] = []
    new_registers = itertools.count()
    instructions = []
    for index, operation in reversed(list(enumerate(operations))):
        is_reduction = operation.op == Op.REDUCE
        if not is_reduction and index not in registers:
            continue  # the result is never used
        operand_registers = [0, 0, 0]
        for position, operand in enumerate(operation.operands):
            if operand not in registers:
                registers[operand] = free_registers.pop() if free_registers else next(new_registers)
            operand_registers[position] = registers[operand]
        destination = operation.output_column if is_reduction else registers[index]
        instructions.append((operation.op, destination, *operand_registers, operation.window_set, operation.argument))
        if not is_reduction:
            free_registers.append(destination)
    register_count = max(1, next(new_registers))  # the interpreter always loads the seconds into register 0
    return np.array(instructions[::-1], interpreter.INSTRUCTION_DTYPE), register_count
