"""Compiled RBF arithmetic for rows with few non-zeros, from the rows to the sums in registers."""

import math
from typing import NamedTuple

import numpy as np

from convexsvm._base.arrays import Floats, Indices
from convexsvm._base.compiled import compiled
from convexsvm._kernels.cpu.simd import VECTOR_BYTES, exp_of_negative, load, multiply_add, store
from convexsvm._kernels.cpu.tiles import EXPONENT_ROUNDINGS

# Rows per partial sum, which keeps the rounding errors of a long sum small.
_SUMMED_TOGETHER = 128
_CACHE_LINE_BYTES = 64


class ThinRows(NamedTuple):
    """Centred rows in CSR form, without the entries that equal the centre."""

    starts: Indices
    features: np.ndarray
    entries: np.ndarray  # x − centre in float64, or that times √(2γ) in float32
    raw: Floats  # x itself
    norms: Floats  # γ‖x − centre‖²


@compiled()
def thin_rows(X: Floats, centre: Floats, gamma: float) -> ThinRows:
    starts, norms = np.zeros(len(X) + 1, np.intp), np.empty(len(X))
    for i in range(len(X)):
        count = 0
        for j in range(centre.size):
            count += X[i, j] != centre[j]
        starts[i + 1] = starts[i] + count
    features, entries, raw = (
        np.empty(starts[-1], np.uint16),
        np.empty(starts[-1]),
        np.empty(starts[-1]),
    )
    for i in range(len(X)):
        k, squares = starts[i], 0.0
        for j in range(centre.size):
            if X[i, j] != centre[j]:
                features[k], entries[k], raw[k] = j, X[i, j] - centre[j], X[i, j]
                squares += entries[k] * entries[k]
                k += 1
        norms[i] = gamma * squares
    return ThinRows(starts, features, entries, raw, norms)


@compiled()
def rbf_by_rows(
    left: ThinRows,
    left_ids: Indices,
    right: ThinRows,
    right_ids: Indices,
    centre: Floats,
    gamma: float,
    far: float,
    weights: Floats,
    sums: Floats,
    block: np.ndarray,
    offset: int,
) -> None:
    """RBF values of the left rows against the right ones, a vector of those at a time.

    They go to `block[:, offset:]` or, with weights, K·w and K·|w| are added to `sums[:, offset:]`.
    A near pair of rows whose norms exceed `far` gets its exponent from their difference.
    """
    lanes, precision = np.intp(VECTOR_BYTES // block.itemsize), np.finfo(block.dtype).eps
    strip = _aligned_zeros((centre.size + 3) * lanes, block)  # the right rows, dense and transposed
    norms_at, spare_at, zero_at = (
        centre.size * lanes,
        (centre.size + 1) * lanes,
        (centre.size + 2) * lanes,
    )
    far_lanes, scale = np.empty(lanes, np.intp), 2 * gamma if block.itemsize == 8 else 1.0
    starts, features, entries = left.starts, left.features, left.entries

    for first in range(0, right_ids.size, lanes):
        ids, n_far = right_ids[first : first + lanes], 0
        _scatter(right, ids, scale, strip, lanes)
        for lane in range(ids.size):
            strip[norms_at + lane] = right.norms[ids[lane]]
            far_lanes[n_far] = lane
            n_far += right.norms[ids[lane]] > far
        signed = unsigned = load(strip, zero_at)
        for position in range(left_ids.size):
            i = left_ids[position]
            exponents = multiply_add(-1.0, load(strip, norms_at), -left.norms[i])
            for k in range(np.uintp(starts[i]), np.uintp(starts[i + 1])):
                exponents = multiply_add(entries[k], load(strip, features[k] * lanes), exponents)
            if n_far and left.norms[i] > far:
                store(strip, spare_at, exponents)
                # Below this a value is too small for the exponent's error to matter.
                norm = left.norms[i]
                cutoff = -math.log(2 * norm) - EXPONENT_ROUNDINGS * precision * norm
                for lane in far_lanes[:n_far]:
                    if not strip[spare_at + lane] < cutoff:
                        strip[spare_at + lane] = -gamma * _distance(
                            left, i, right, ids[lane], centre
                        )
                exponents = load(strip, spare_at)
            values = exp_of_negative(exponents)

            if weights.size:
                signed = multiply_add(weights[position], values, signed)
                unsigned = multiply_add(abs(weights[position]), values, unsigned)
                if (position + 1) % _SUMMED_TOGETHER == 0 or position + 1 == left_ids.size:
                    for which, total in enumerate((signed, unsigned)):
                        store(strip, spare_at, total)
                        for lane in range(ids.size):
                            sums[which, offset + first + lane] += strip[spare_at + lane]
                    signed = unsigned = load(strip, zero_at)
            elif ids.size == lanes:
                store(block, position * block.shape[1] + offset + first, values)
            else:
                store(strip, spare_at, values)
                for lane in range(ids.size):
                    block[position, offset + first + lane] = strip[spare_at + lane]
        _scatter(right, ids, 0.0, strip, lanes)


@compiled()
def _aligned_zeros(size: int, like: np.ndarray) -> np.ndarray:
    """A vector that straddles two cache lines takes twice as long to load."""
    zeros = np.zeros(size + _CACHE_LINE_BYTES, like.dtype)
    skipped = _CACHE_LINE_BYTES - np.intp(zeros.ctypes.data) % _CACHE_LINE_BYTES
    return zeros[skipped // like.itemsize :]


@compiled()
def _scatter(rows: ThinRows, ids: Indices, scale: float, strip: np.ndarray, lanes: int) -> None:
    for lane in range(ids.size):
        for k in range(rows.starts[ids[lane]], rows.starts[ids[lane] + 1]):
            strip[rows.features[k] * lanes + lane] = scale * rows.entries[k] if scale else 0.0


@compiled()
def _distance(left: ThinRows, i: int, right: ThinRows, j: int, centre: Floats) -> float:
    """‖x − x′‖² from the values as they were given."""
    a, b, total = left.starts[i], right.starts[j], 0.0
    while a < left.starts[i + 1] or b < right.starts[j + 1]:
        own = np.intp(left.features[a]) if a < left.starts[i + 1] else centre.size
        other = np.intp(right.features[b]) if b < right.starts[j + 1] else centre.size
        x = left.raw[a] if own <= other else centre[other]
        difference = x - (right.raw[b] if other <= own else centre[own])
        total += difference * difference
        a, b = a + (own <= other), b + (other <= own)
    return total
