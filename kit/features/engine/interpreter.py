"""A register-based interpreter that computes features on a few buckets at a time, so that they stay in the CPU cache.

A bucket is the rows of one (stock_id, time_id), and a window is a trailing part of a bucket. A register holds one
float64 per row. The kernels share these conventions:

- ``bucket_row_offsets``, shape (buckets + 1,): each bucket's first row, followed by the row count. No bucket is empty.
- ``edges``, shape (buckets, windows + 1): the first row of each window, longest first, followed by the bucket's
  exclusive end, where all of them end.
- ``out`` must not overlap an input, unless the kernel says so.
- Statistics skip NaN and infinite values.

Every kernel that `run_program` calls must be in this file, because Numba's cache does not detect edits in other files.
"""

from enum import IntEnum, auto
from typing import Any

import numpy as np

from kit._runtime.jit import compile_kernel, compile_vectorized_kernel


class Op(IntEnum):
    """The opcodes. Code compares them by order, so each group must stay contiguous."""

    # NumPy's ufuncs of the same name that return floats.
    ADD = 0
    SUBTRACT = auto()
    MULTIPLY = auto()
    DIVIDE = auto()
    POWER = auto()
    MINIMUM = auto()
    MAXIMUM = auto()
    NEGATIVE = auto()
    ABSOLUTE = auto()
    SIGN = auto()
    SQRT = auto()
    LOG = auto()
    EXP = auto()
    RINT = auto()
    # NumPy's ufuncs of the same name that return booleans, which registers hold as 1 and 0.
    LESS = auto()
    LESS_EQUAL = auto()
    GREATER = auto()
    GREATER_EQUAL = auto()
    EQUAL = auto()
    NOT_EQUAL = auto()
    BITWISE_AND = auto()
    BITWISE_OR = auto()
    INVERT = auto()
    # The other elementwise operations.
    WHERE = auto()
    CONSTANT = auto()
    # Operations on whole registers.
    LOAD = auto()
    PREVIOUS = auto()
    LOG_RETURN = auto()
    BROADCAST_STATISTIC = auto()
    REDUCE = auto()


class Statistic(IntEnum):
    """The statistics that the interpreter computes. Those that derive from moments come first."""

    COUNT = 0
    SUM = auto()
    MEAN = auto()
    RV = auto()  # realized volatility, sqrt(sum(x**2))
    STD = auto()
    MAX = auto()
    MIN = auto()
    FIRST = auto()
    LAST = auto()
    MEDIAN = auto()
    IQR = auto()


LAST_ELEMENTWISE_OP = Op.CONSTANT
LAST_MOMENT_STATISTIC = Statistic.STD  # the moments are the count, the sum and the sum of squares

# A name's index is its code. Kernels take that plain integer, because an enum argument would be compiled separately.
INTERPRETED_STATISTICS = [statistic.name.lower() for statistic in Statistic]
INPUT_DTYPES = [np.dtype(np.float64), np.dtype(np.float32), np.dtype(np.int32), np.dtype(np.int16)]
INSTRUCTION_DTYPE = np.dtype(
    [
        ("op", np.int64),
        ("destination", np.int64),  # a register or, for REDUCE, the first output column
        ("operand1", np.int64),  # the operands are registers
        ("operand2", np.int64),
        ("operand3", np.int64),
        ("window_set", np.int64),  # for REDUCE, a row of `window_start_seconds`
        ("argument", np.float64),  # the value of CONSTANT, the input index of LOAD, or the code of a statistic
    ]
)

MAGNITUDE_MASK = 0x7FFF_FFFF_FFFF_FFFF  # all bits of a float64 except its sign
INFINITY_BITS = 0x7FF0 << 48  # the bits of +inf; a finite float64 has a smaller magnitude
EMPTY_KEY = -MAGNITUDE_MASK - 1  # lower than the sort key of any finite float64
MAX_SERIES_ARGUMENT = 0.01  # up to this, four terms of the atanh series are exact in float64
PIVOT_RANDOM_MULTIPLIER = 48271  # of the multiplicative congruential generator that chooses quickselect's pivots
PIVOT_RANDOM_BIT_COUNT = 31
PIVOT_RANDOM_MASK = 2**PIVOT_RANDOM_BIT_COUNT - 1


@compile_kernel
def run_program(
    instructions: np.ndarray,
    registers: np.ndarray,
    inputs: tuple[np.ndarray, ...],
    dtype_codes: np.ndarray,
    bucket_row_offsets: np.ndarray,
    window_start_seconds: np.ndarray,
    out: np.ndarray,
) -> None:
    """Execute the instructions on all buckets, in blocks of as many buckets as fit in a register.

    Parameters
    ----------
    instructions : numpy.ndarray of INSTRUCTION_DTYPE
        The program.
    registers : numpy.ndarray, shape (registers, rows)
        Scratch space. A register must be at least as long as the longest bucket. In each block, register 0 holds
        ``seconds_in_bucket`` until the window edges are found, and is then an ordinary register.
    inputs : tuple of numpy.ndarray of uint8
        The bytes of each input array. The first is ``seconds_in_bucket``.
    dtype_codes : numpy.ndarray
        The index in INPUT_DTYPES of each input's dtype.
    bucket_row_offsets : numpy.ndarray, shape (buckets + 1,)
        Each bucket's first row, followed by the row count.
    window_start_seconds : numpy.ndarray, shape (window sets, windows)
        The second at which each window begins, padded with -1. The first set is the whole bucket.
    out : numpy.ndarray, shape (columns, buckets)
        Receives the results.
    """
    first_bucket = 0
    while first_bucket < len(bucket_row_offsets) - 1:
        stop_bucket = (
            np.searchsorted(bucket_row_offsets, bucket_row_offsets[first_bucket] + registers.shape[1], "right") - 1
        )
        rows = slice(bucket_row_offsets[first_bucket], bucket_row_offsets[stop_bucket])
        block_offsets = bucket_row_offsets[first_bucket : stop_bucket + 1] - bucket_row_offsets[first_bucket]
        row_count = block_offsets[-1]
        _load_input(inputs[0], dtype_codes[0], rows, registers[0])
        edge_sets = [
            find_window_edges(registers[0], block_offsets, padded[padded >= 0]) for padded in window_start_seconds
        ]
        for instruction in instructions:
            if instruction.op <= LAST_ELEMENTWISE_OP:
                _execute_elementwise(instruction, registers, row_count)
                continue
            operand = registers[instruction.operand1, :row_count]
            argument = int(instruction.argument)
            destination = instruction.destination
            if instruction.op == Op.REDUCE:
                columns = out[destination:, first_bucket:stop_bucket]
                _reduce_windows(operand, edge_sets[instruction.window_set], block_offsets, argument, columns)
            elif instruction.op == Op.LOAD:
                _load_input(inputs[argument], dtype_codes[argument], rows, registers[destination])
            elif instruction.op == Op.PREVIOUS:
                compute_previous(operand, block_offsets, registers[destination, :row_count])
            elif instruction.op == Op.LOG_RETURN:
                compute_log_returns(operand, block_offsets, registers[destination, :row_count])
            else:  # Op.BROADCAST_STATISTIC
                broadcast_statistic(operand, edge_sets[0], block_offsets, argument, registers[destination])
        first_bucket = stop_bucket


@compile_kernel
def _load_input(buffer: np.ndarray, dtype_code: int, rows: slice, register: np.ndarray) -> None:
    """Convert `rows` of an input to float64. The branches follow the order of INPUT_DTYPES."""
    out = register[: rows.stop - rows.start]
    if dtype_code == 0:
        _copy_values(buffer.view(np.float64)[rows], out)
    elif dtype_code == 1:
        _copy_values(buffer.view(np.float32)[rows], out)
    elif dtype_code == 2:
        _copy_values(buffer.view(np.int32)[rows], out)
    else:
        _copy_values(buffer.view(np.int16)[rows], out)


@compile_kernel
def _copy_values(values: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` from the front of `values`. Numba's slice assignment is slower to compile and to run."""
    for row in range(len(out)):
        out[row] = values[row]


@compile_kernel
def _execute_elementwise(instruction: Any, registers: np.ndarray, row_count: int) -> None:
    """Execute an elementwise opcode. Each is inlined into a separate loop, which the compiler can vectorize."""
    op = instruction.op
    destination = instruction.destination
    operand1 = instruction.operand1
    operand2 = instruction.operand2
    operand3 = instruction.operand3
    constant = instruction.argument

    def map_rows(function):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202 (Numba inlines this closure)
        for row in range(row_count):
            registers[destination, row] = function(registers[operand1, row], registers[operand2, row])

    if op == Op.ADD:
        map_rows(lambda x, y: x + y)
    elif op == Op.SUBTRACT:
        map_rows(lambda x, y: x - y)
    elif op == Op.MULTIPLY:
        map_rows(lambda x, y: x * y)
    elif op == Op.DIVIDE:
        map_rows(lambda x, y: x / y)
    elif op == Op.POWER:
        map_rows(lambda x, y: x**y)
    elif op == Op.MINIMUM or op == Op.BITWISE_AND:
        map_rows(lambda x, y: np.minimum(x, y))
    elif op == Op.MAXIMUM or op == Op.BITWISE_OR:
        map_rows(lambda x, y: np.maximum(x, y))
    elif op == Op.NEGATIVE:
        map_rows(lambda x, y: -x)
    elif op == Op.ABSOLUTE:
        map_rows(lambda x, y: abs(x))
    elif op == Op.SIGN:
        map_rows(lambda x, y: np.sign(x))
    elif op == Op.SQRT:
        map_rows(lambda x, y: np.sqrt(x))
    elif op == Op.LOG:
        map_rows(lambda x, y: np.log(x))
    elif op == Op.EXP:
        map_rows(lambda x, y: np.exp(x))
    elif op == Op.RINT:
        map_rows(lambda x, y: np.rint(x))
    elif op == Op.LESS:
        map_rows(lambda x, y: x < y)
    elif op == Op.LESS_EQUAL:
        map_rows(lambda x, y: x <= y)
    elif op == Op.GREATER:
        map_rows(lambda x, y: x > y)
    elif op == Op.GREATER_EQUAL:
        map_rows(lambda x, y: x >= y)
    elif op == Op.EQUAL:
        map_rows(lambda x, y: x == y)
    elif op == Op.NOT_EQUAL:
        map_rows(lambda x, y: x != y)
    elif op == Op.INVERT:
        map_rows(lambda x, y: 1 - x)
    elif op == Op.CONSTANT:
        map_rows(lambda x, y: constant)
    else:  # Op.WHERE
        for row in range(row_count):
            condition = registers[operand1, row]
            registers[destination, row] = registers[operand2, row] if condition else registers[operand3, row]


@compile_kernel
def compute_previous(values: np.ndarray, bucket_row_offsets: np.ndarray, out: np.ndarray) -> np.ndarray:
    """Write the last finite value before each row in its bucket, or NaN, to `out`, and return `out`."""
    _copy_values(values, out[1:])
    finite_count = _compute_moments(values, 0, len(values), 0.0)[0]
    if finite_count < len(values):  # a plain shift is not enough
        for bucket in range(len(bucket_row_offsets) - 1):
            last_finite = np.nan
            for row in range(bucket_row_offsets[bucket], bucket_row_offsets[bucket + 1]):
                out[row] = last_finite
                last_finite = values[row] if abs(values[row]) < np.inf else last_finite
    for start in bucket_row_offsets[:-1]:
        out[start] = np.nan
    return out


@compile_kernel
def compute_log_returns(prices: np.ndarray, bucket_row_offsets: np.ndarray, out: np.ndarray) -> np.ndarray:
    """Write each row's log return within its bucket to `out`, and return `out`.

    Small returns use the Taylor series of ``log(p / q) = 2 * atanh((p - q) / (p + q))``, which is much cheaper than a
    logarithm. The others are marked with infinity and computed in a second pass: those above about 2% in magnitude,
    and those where either price is missing or not positive.
    """
    current_prices = prices[1:]
    previous_prices = prices[:-1]
    returns = out[1:]
    marked_count = 0
    for row in range(len(current_prices)):
        x = (current_prices[row] - previous_prices[row]) / (current_prices[row] + previous_prices[row])
        square = x * x
        is_small = (abs(x) < MAX_SERIES_ARGUMENT) & (current_prices[row] > 0)
        returns[row] = x * (2 + square * (2 / 3 + square * (2 / 5 + square * (2 / 7)))) if is_small else np.inf
        marked_count += 0 if is_small else 1
    for start in bucket_row_offsets[:-1]:
        if start > 0 and out[start] == np.inf:
            marked_count -= 1  # a bucket's first row has no return to compute
        out[start] = np.nan
    if marked_count:
        log_prices = np.empty(len(prices))
        for row in range(len(log_prices)):
            log_prices[row] = np.log(prices[row])
        for row, previous_log_price in enumerate(
            compute_previous(log_prices, bucket_row_offsets, np.empty(len(log_prices)))
        ):
            out[row] = log_prices[row] - previous_log_price if out[row] == np.inf else out[row]
    return out


@compile_kernel
def find_window_edges(
    row_seconds: np.ndarray, bucket_row_offsets: np.ndarray, window_start_seconds: np.ndarray
) -> np.ndarray:
    """Return the ``edges`` of the windows that begin at `window_start_seconds`, given each row's second."""
    edges = np.empty((len(bucket_row_offsets) - 1, len(window_start_seconds) + 1), np.int64)
    for bucket in range(len(edges)):
        first_row = bucket_row_offsets[bucket]
        stop_row = bucket_row_offsets[bucket + 1]
        for window in range(len(window_start_seconds)):
            start_second = window_start_seconds[window]
            offset = np.searchsorted(row_seconds[first_row:stop_row], start_second) if start_second else 0
            edges[bucket, window] = first_row + offset
        edges[bucket, -1] = stop_row
    return edges


@compile_kernel
def broadcast_statistic(
    values: np.ndarray, edges: np.ndarray, bucket_row_offsets: np.ndarray, statistic: int, out: np.ndarray
) -> np.ndarray:
    """Write the statistic of each bucket's only window to all of the bucket's rows in `out`, and return `out`."""
    # Non-contiguous like the slice that run_program passes, so that _reduce_windows is compiled only once.
    bucket_values = np.empty((2, len(edges)))[::2]
    _reduce_windows(values, edges, bucket_row_offsets, statistic, bucket_values)
    for bucket in range(len(edges)):
        out[bucket_row_offsets[bucket] : bucket_row_offsets[bucket + 1]] = bucket_values[0, bucket]
    return out


@compile_kernel
def _reduce_windows(
    values: np.ndarray, edges: np.ndarray, bucket_row_offsets: np.ndarray, statistic: int, out: np.ndarray
) -> None:
    """Write a statistic of each window to ``out[window, bucket]``.

    Windows are nested, so moments and extremes accumulate from the shortest to the longest, and read each row once.
    """
    bits = values.view(np.int64)
    inversion_mask = -1 if statistic == Statistic.MIN else 0  # inverting the sort keys turns a minimum into a maximum
    is_quantile = statistic == Statistic.MEDIAN or statistic == Statistic.IQR
    scratch = np.empty(len(values)) if is_quantile else values
    for bucket in range(len(edges)):
        count = total = square_sum = 0.0
        max_key = EMPTY_KEY
        end = edges[bucket, -1]
        # Centering on a value that all windows contain avoids cancellation in the variance of prices near 1.
        center = _find_first_finite(values, end - 1, edges[bucket, 0] - 1, -1) if statistic == Statistic.STD else 0.0
        for window in range(edges.shape[1] - 2, -1, -1):
            start = edges[bucket, window]
            next_start = edges[bucket, window + 1]
            if statistic <= LAST_MOMENT_STATISTIC:
                added_count, added_total, added_square_sum = _compute_moments(values, start, next_start, center)
                count += added_count
                total += added_total
                square_sum += added_square_sum
            # SUM and RV of any series are NaN if the window has rows but no finite value. The bucket's first row does
            # not count as a row here, because a return or a difference is always NaN in it.
            is_missing = count == 0 and end > max(start, bucket_row_offsets[bucket] + 1)
            if statistic == Statistic.COUNT:
                result = count
            elif statistic == Statistic.SUM:
                result = np.nan if is_missing else total
            elif statistic == Statistic.MEAN:
                result = total / count
            elif statistic == Statistic.RV:
                result = np.nan if is_missing or start == end else np.sqrt(square_sum)
            elif statistic == Statistic.STD:
                result = np.sqrt(max(square_sum - total * total / count, 0.0) / (count - 1)) if count > 1 else np.nan
            elif statistic == Statistic.MAX or statistic == Statistic.MIN:
                max_key = max(max_key, _find_max_key(bits, start, next_start, inversion_mask))
                extreme_bits = np.int64(_convert_sort_key(max_key ^ inversion_mask))
                result = np.nan if max_key == EMPTY_KEY else extreme_bits.view(np.float64)
            elif statistic == Statistic.FIRST:
                result = _find_first_finite(values, start, end, 1)
            elif statistic == Statistic.LAST:
                result = _find_first_finite(values, end - 1, start - 1, -1)
            elif statistic == Statistic.MEDIAN:
                result = _compute_quantile(values, start, end, 0.5, scratch)
            else:  # Statistic.IQR
                upper_quartile = _compute_quantile(values, start, end, 0.75, scratch)
                result = upper_quartile - _compute_quantile(values, start, end, 0.25, scratch)
            out[window, bucket] = result


@compile_vectorized_kernel
def _compute_moments(values: np.ndarray, start: int, stop: int, center: float) -> tuple[float, float, float]:
    """Return the count, sum and sum of squares of the finite ``values[start:stop] - center``."""
    count = total = square_sum = 0.0
    for row in range(np.uint64(start), np.uint64(stop)):  # unsigned indices need no wraparound check
        is_finite = abs(values[row]) < np.inf
        value = values[row] - center if is_finite else 0.0
        count += 1.0 if is_finite else 0.0
        total += value
        square_sum += value * value
    return count, total, square_sum


@compile_kernel
def _find_max_key(bits: np.ndarray, start: int, stop: int, inversion_mask: int) -> int:
    """Return the highest sort key of the finite floats in ``bits[start:stop]``, or EMPTY_KEY if there are none.

    `bits` is a float64 array viewed as int64, because the compiler vectorizes a maximum of integers but not of floats.
    Each key is XORed with `inversion_mask`: 0 keeps their order, and -1 reverses it.
    """
    max_key = EMPTY_KEY
    for row in range(np.uint64(start), np.uint64(stop)):
        is_finite = (bits[row] & MAGNITUDE_MASK) < INFINITY_BITS
        max_key = max(max_key, _convert_sort_key(bits[row]) ^ inversion_mask if is_finite else EMPTY_KEY)
    return max_key


@compile_kernel
def _convert_sort_key(bits: int) -> int:
    """Convert a float's bits to an integer that sorts in the same order. The conversion is its own inverse."""
    return bits ^ ((bits >> 63) & MAGNITUDE_MASK)


@compile_kernel
def _find_first_finite(values: np.ndarray, start: int, stop: int, step: int) -> float:
    for row in range(start, stop, step):
        if abs(values[row]) < np.inf:
            return values[row]
    return np.nan


@compile_kernel
def _compute_quantile(values: np.ndarray, start: int, stop: int, probability: float, scratch: np.ndarray) -> float:
    """Return the linearly interpolated quantile of the finite ``values[start:stop]``.

    This branchless quickselect is several times faster than Numba's ``np.quantile``. It overwrites `scratch`, which
    needs ``stop - start`` elements.
    """
    count = _filter_open_interval(values, start, stop, -np.inf, np.inf, scratch)
    if not count:
        return np.nan
    rank, fraction = divmod(probability * (count - 1), 1)
    next_higher = np.inf
    random_state = 1
    while True:
        # The pivot is pseudorandom, because one at a fixed index takes quadratic time on a smooth price path.
        random_state = (random_state * PIVOT_RANDOM_MULTIPLIER) & PIVOT_RANDOM_MASK
        pivot = scratch[(count * random_state) >> PIVOT_RANDOM_BIT_COUNT]  # an index in [0, count)
        below_count = 0
        at_most_count = 0
        for row in range(count):
            below_count += 1 if scratch[row] < pivot else 0
            at_most_count += 1 if scratch[row] <= pivot else 0
        if rank < below_count:
            count = _filter_open_interval(scratch, 0, count, -np.inf, pivot, scratch)
            next_higher = pivot
        elif rank >= at_most_count:
            count = _filter_open_interval(scratch, 0, count, pivot, np.inf, scratch)
            rank -= at_most_count
        else:
            break
    if rank + 1 < at_most_count or not fraction:
        return pivot
    for row in range(_filter_open_interval(scratch, 0, count, pivot, np.inf, scratch)):
        next_higher = min(next_higher, scratch[row])
    return pivot + (next_higher - pivot) * fraction


@compile_kernel
def _filter_open_interval(values: np.ndarray, start: int, stop: int, low: float, high: float, out: np.ndarray) -> int:
    """Copy the ``values[start:stop]`` strictly between `low` and `high` to the front of `out`, and count them.

    `out` needs ``stop - start`` elements, and may be `values` itself.
    """
    count = np.uint64(0)
    for row in range(np.uint64(start), np.uint64(stop)):
        value = values[row]
        out[count] = value
        count += np.uint64((low < value) & (value < high))  # branchless: the next value overwrites a rejected one
    return np.int64(count)  # type: ignore[return-value]
