"""Attention and its gradient over a stream of sequences, compiled by numba.

A block of one head's queries is taken at a time, so that its scores never leave the cache. They
are held as [keys, queries]: a vector's lanes are queries, and softmax works down the rows. The
gradient computes the scores and the dropout again, which is faster than fetching them.
"""

from functools import cache
from typing import Any

import numba
import numpy as np
import torch
from numba import boolean, float32, int64, uint16, uint32, uintp

from drg.decoding.compiled import Array, Kernel, compile_for, exp
from drg.decoding.simd import add_scaled, load, maximum, multiply, store, zeros

# Four vectors of this size fill eight registers, which keeps a core's multipliers busy.
LANES = 32 if torch.backends.cpu.get_cpu_capability() == "AVX512" else 16

_STREAM = float32[:, :, ::1]  # [tokens, heads, width], where the width is a multiple of LANES
_ROWS = float32[:, :]


@compile_for(_ROWS, _ROWS, _ROWS, boolean)
def _product(out: Array, left: Array, right: Array, add: bool) -> None:
    """`out = left @ right`, or `+=`. Only `left` may have any strides."""
    last = len(out) - 1
    for column in range(0, out.shape[1], LANES):
        to, of = out[:, column:], right[:, column:]
        for row in range(0, last + 1, 4):
            # Past the end, the last row is computed again.
            i, j = uintp(row), uintp(min(row + 1, last))
            k, m = uintp(min(row + 2, last)), uintp(min(row + 3, last))
            a = b = c = d = zeros(LANES)
            if add:
                a, b = load(to, (row,), LANES), load(to, (int64(j),), LANES)
                c, d = load(to, (int64(k),), LANES), load(to, (int64(m),), LANES)
            for inner in range(left.shape[1]):
                vector, at = load(of, (inner,), LANES), uintp(inner)
                a, b = add_scaled(a, left[i, at], vector), add_scaled(b, left[j, at], vector)
                c, d = add_scaled(c, left[k, at], vector), add_scaled(d, left[m, at], vector)
            store(to, (row,), a)
            store(to, (int64(j),), b)
            store(to, (int64(k),), c)
            store(to, (int64(m),), d)


@compile_for(float32[:, ::1], _ROWS, _ROWS, float32, float32[:, ::1])
def _scores(out: Array, keys: Array, queries: Array, factor: float, scratch: Array) -> None:
    """`out = factor * keys @ queries.T`. Lanes without a query keep a stale one."""
    for lane in range(len(queries)):
        for at in range(queries.shape[1]):
            scratch[uintp(at), uintp(lane)] = factor * queries[uintp(lane), uintp(at)]
    _product(out, keys, scratch, False)


@compile_for(float32[:, ::1], int64, float32[:, ::1])
def _softmax(scores: Array, first: int, scratch: Array) -> None:
    """Down each column. Lane 0 sees the keys up to `first`, and each later lane one more."""
    for key in range(first + 1, len(scores)):
        scores[key, : key - first] = -np.inf
    best, total = load(scores, (0,), LANES), zeros(LANES)
    for key in range(1, len(scores)):
        best = maximum(best, load(scores, (key,), LANES))
    for key in range(len(scores)):
        store(scores, (key,), add_scaled(load(scores, (key,), LANES), float32(-1), best))
    flat = scores.reshape(-1)
    for at in range(len(flat)):
        # Gradients of weights near the smallest float would be denormal, and slow.
        flat[at] = float32(0) if flat[at] < -50 else exp(flat[at])
    for key in range(len(scores)):
        total = add_scaled(total, float32(1), load(scores, (key,), LANES))
    store(scratch, (0,), total)
    for lane in range(LANES):
        scratch[0, lane] = float32(1) / scratch[0, lane]
    share = load(scratch, (0,), LANES)
    for key in range(len(scores)):
        store(scores, (key,), multiply(load(scores, (key,), LANES), share))


@numba.njit(inline="always")
def _hash(x: Any) -> Any:
    """MurmurHash3's last step, which makes consecutive numbers look random."""
    x = uint32(uint32(x ^ (x >> uint32(16))) * uint32(0x85EBCA6B))
    x = uint32(uint32(x ^ (x >> uint32(13))) * uint32(0xC2B2AE35))
    return uint32(x ^ (x >> uint32(16)))


@compile_for(float32[:, ::1], float32[:, ::1], float32, int64)
def _drop(out: Array, weights: Array, p: float, seed: int) -> None:
    """Dropout, whose mask depends on the seed alone."""
    to, of = out.reshape(-1), weights.reshape(-1)
    first, least, gain = _hash(uint32(seed)), uint32(int(p * 2**32)), float32(1 / (1 - p))
    for at in range(len(of)):
        to[at] = of[at] * (gain if _hash(uint32(first + uint32(at))) >= least else float32(0))


@compile_for(float32[:, ::1], float32[:, ::1], float32[:, ::1], float32)
def _through_softmax(gradient: Array, weights: Array, used: Array, scale: float) -> None:
    """From the gradient of the weights that were used, in place to that of the unscaled scores."""
    mean = zeros(LANES)
    for key in range(len(gradient)):
        part = multiply(load(gradient, (key,), LANES), load(used, (key,), LANES))
        store(gradient, (key,), part)
        mean = add_scaled(mean, float32(1), part)
    for key in range(len(gradient)):
        part = add_scaled(zeros(LANES), float32(scale), load(gradient, (key,), LANES))
        expected = multiply(load(weights, (key,), LANES), mean)
        store(gradient, (key,), add_scaled(part, float32(-scale), expected))


@compile_for(*[_STREAM] * 7, boolean, float32, float32, int64)
def _attend_one(
    queries: Array,
    keys: Array,
    values: Array,
    mixed: Array,
    of_queries: Array,
    of_keys: Array,
    of_values: Array,
    causal: bool,
    scale: float,
    p: float,
    seed: int,
) -> None:
    """Write a sequence's result to `mixed`. Or, given room for gradients, read its gradient."""
    length, heads, width = queries.shape
    room = np.empty((3, len(keys), LANES), np.float32)
    scratch, totals = np.zeros((width, LANES), np.float32), np.empty((1, LANES), np.float32)
    for head in range(heads):
        for first in range(0, length, LANES):
            count = min(LANES, length - first)
            rows, seen = slice(first, first + count), first + count if causal else len(keys)
            query, key, value = queries[rows, head], keys[:seen, head], values[:seen, head]
            weights = used = room[0, :seen]
            _scores(weights, key, query, scale, scratch)
            _softmax(weights, first if causal else seen, totals)
            if p:
                used = room[1, :seen]
                _drop(used, weights, p, seed + first * heads + head)
            if not len(of_queries):
                _product(mixed[rows, head], used[:, :count].T, value, False)
                continue
            gradient = room[2, :seen]
            _product(of_values[:seen, head], used[:, :count], mixed[rows, head], True)
            _scores(gradient, value, mixed[rows, head], float32(1), scratch)
            _through_softmax(gradient, weights, used, scale)
            _product(of_keys[:seen, head], gradient[:, :count], query, True)
            _product(of_queries[rows, head], gradient[:, :count].T, key, False)


@numba.njit(inline="always")
def _read(stream: Array) -> Array:
    """In float32. An array of uint16 holds bfloat16, which is a float32's upper half."""
    wide = np.empty(stream.shape, np.float32)
    to, bits, of = wide.reshape(-1), wide.reshape(-1).view(np.uint32), stream.reshape(-1)
    for at in range(len(of)):
        if stream.itemsize == 2:
            bits[at] = uint32(of[at]) << uint32(16)
        else:
            to[at] = of[at]
    return wide


@numba.njit(inline="always")
def _write(stream: Array, wide: Array) -> None:
    to, of, bits = stream.reshape(-1), wide.reshape(-1), wide.reshape(-1).view(np.uint32)
    for at in range(len(to)):
        if stream.itemsize == 2:
            to[at] = uint16(uint32(bits[at] + uint32(0x8000)) >> uint32(16))  # to the nearest
        else:
            to[at] = of[at]


@cache
def attention(dtype: np.dtype[Any]) -> Kernel:
    """`_attend_one` for each of `spans`: a first query, the end of those, and the same of keys."""

    def attend(
        queries: Array,
        keys: Array,
        values: Array,
        mixed: Array,
        of_queries: Array,
        of_keys: Array,
        of_values: Array,
        spans: Array,
        causal: bool,
        scale: float,
        p: float,
        seed: int,
    ) -> None:
        for sequence in range(len(spans)):
            start, end, first, last = spans[sequence]
            own, other = slice(start, end), slice(first, last)
            query, key, value = _read(queries[own]), _read(keys[other]), _read(values[other])
            result = _read(mixed[own]) if len(of_queries) else np.empty_like(query)
            # Without room for gradients, these are empty too.
            dq = np.empty(of_queries[own].shape, np.float32)
            dk = np.zeros(of_keys[other].shape, np.float32)
            dv = np.zeros_like(dk)
            number = seed + start * queries.shape[1]
            _attend_one(query, key, value, result, dq, dk, dv, causal, scale, p, number)
            if len(of_queries):
                _write(of_queries[own], dq)
                _write(of_keys[other], dk)
                _write(of_values[other], dv)
            else:
                _write(mixed[own], result)

    # numba names its files after this, and processes that share a name can mix them up.
    attend.__qualname__ = f"attend_{dtype}"
    streams = [numba.from_dtype(dtype)[:, :, ::1]] * 7
    return compile_for(*streams, int64[:, ::1], boolean, float32, float32, int64)(attend)
