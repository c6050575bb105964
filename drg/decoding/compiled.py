"""The CPU's loops over a cache, compiled by numba. `cache.py` describes the layout.

They read only the columns that a row sees, and release the GIL.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np
from numba import float32, int64
from numpy.typing import NDArray

from drg.decoding.simd import add_scaled, dot, load, prefetch, store, zeros

type Array = NDArray[Any]
type Kernel = Callable[..., Any]

_LN_2 = np.float32(np.log(2))
_TAYLOR = tuple(np.float32(1 / factorial) for factorial in (720, 120, 24, 6, 2, 1, 1))


def compile_for(*arguments: Any) -> Callable[[Kernel], Kernel]:
    """Compile for these types alone, or load what an earlier process compiled."""

    def decorate(function: Kernel) -> Kernel:
        options: Any = {"nogil": True, "fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
        kernel: Kernel
        try:
            kernel = numba.njit(arguments, cache=True, **options)(function)
        except RuntimeError:  # there is no folder that numba may write to
            kernel = numba.njit(arguments, **options)(function)
        return kernel

    return decorate


@compile_for(int64[:], int64[:, :], numba.boolean[:], int64[:], int64, int64, int64)
def visible(
    rows: Array, ancestors: Array, ended: Array, lengths: Array, start: int, width: int, depth: int
) -> tuple[Array, Array]:
    """The columns that each row sees, and their number. A row that has ended sees none."""
    columns = np.empty((len(rows), start + depth + 1), np.int64)  # with room for a probe
    counts = np.zeros((len(rows), 1), np.int64)
    for at, row in enumerate(rows):
        if not ended[row]:
            length = lengths[row // width]
            for column in range(length):
                columns[at, column] = column
            for step in range(depth):
                columns[at, length + step] = start + step * width + ancestors[row, step]
            counts[at, 0] = length + depth
    return columns, counts


@numba.njit(inline="always")
def exp(x: Any) -> Any:
    """For x ≤ 0, as 2ⁿ times a polynomial. The C library's would not be vectorised."""
    x = max(x, float32(-80))
    twos = np.rint(x * (float32(1) / _LN_2))
    rest, power = x - twos * _LN_2, float32(0)
    for coefficient in _TAYLOR:
        power = power * rest + coefficient
    return power * np.int32((np.int32(twos) + 127) << 23).view(np.float32)


@cache
def attention(size: int, dtype: np.dtype[Any]) -> Kernel:
    """Attention for heads of this size, from [rows, heads, k, size] to [rows, k, heads, size]."""

    def attend(
        queries: Array,
        keys: Array,  # [samples, heads, columns, size]
        values: Array,
        samples: Array,  # of each row
        columns: Array,  # that each row sees
        counts: Array,  # of those: for each row as [rows, 1], or for each query
        own: Array,  # [rows, k]: one more column for each query, or [rows, 0]
        bias: Array,  # [heads, columns], or empty
        scale: float,
    ) -> Array:
        rows, heads, k, _ = queries.shape
        sharing = heads // keys.shape[1]
        mixed = np.zeros((rows, k, heads, size), np.float32)
        weights = np.empty(heads * columns.shape[1], np.float32)
        for row, probe in np.ndindex(rows, k):
            sample, count = samples[row], counts[row, probe % counts.shape[1]]
            following = samples[min(row + 1, rows - 1)]
            if not count:
                continue
            if own.size:
                columns[row, count] = own[row, probe]
                count += 1
            for head in range(heads):
                query, best = load(queries, (row, head, probe), size), float32(-np.inf)
                first, source = head * count, head // sharing
                for at in range(count):
                    column = columns[row, np.uintp(at)]
                    score = scale * dot(query, load(keys, (sample, source, column), size))
                    prefetch(values, (sample, source, column), size)
                    if bias.size:
                        score += bias[head, column]
                    weights[np.uintp(first + at)] = score
                    best = max(best, score)
                for at in range(count):
                    weights[np.uintp(first + at)] -= best
            for at in range(heads * count):
                weights[at] = exp(weights[at])
            for head in range(heads):
                mean, total = zeros(size), float32(0)
                first, source = head * count, head // sharing
                for at in range(count):
                    column, weight = columns[row, at], weights[np.uintp(first + at)]
                    mean = add_scaled(mean, weight, load(values, (sample, source, column), size))
                    prefetch(keys, (following, source, column), size)
                    total += weight
                store(mixed, (row, probe, head), add_scaled(zeros(size), 1 / total, mean))
        return mixed

    # numba names its files after this, and processes that share a name can mix them up.
    attend.__qualname__ = f"attend_{size}_{dtype}"
    vectors = [numba.from_dtype(dtype)[:, :, :, :]] * 3
    indices = int64[:], int64[:, ::1], int64[:, :], int64[:, :]
    return compile_for(*vectors, *indices, float32[:, :], float32)(attend)


@compile_for(float32[:, :, ::1], float32[:, :, ::1], int64[:], int64[:, ::1], int64[:, :])
def largest_products(
    queries: Array, stored: Array, samples: Array, columns: Array, counts: Array
) -> Array:
    """For queries [rows, k, size], the largest dot product with [samples, columns, size]."""
    rows, k, size = queries.shape
    best = np.full((rows, k), -1, np.float32)
    for row in range(rows):
        sample = samples[row]
        for column in columns[row, : counts[row, 0]]:
            for probe in range(k):
                product = float32(0)
                for at in range(size):
                    product += queries[row, probe, at] * stored[sample, column, at]
                best[row, probe] = max(best[row, probe], product)
    return best
