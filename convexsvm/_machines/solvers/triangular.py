"""Compiled updates of a triangular factor that lives in the corner of a larger array."""

import math

from convexsvm._base.arrays import Floats
from convexsvm._base.compiled import compiled

_compiled = compiled(fastmath={"reassoc", "contract"})


@_compiled
def solve_transposed(R: Floats, right: Floats) -> Floats:
    """x with Rᵀx = right, for the leading upper triangle of R."""
    x = right.copy()
    for i in range(x.size):
        x[i] /= R[i, i]
        rest, row, known = x[i + 1 :], R[i, i + 1 :], x[i]
        for j in range(rest.size):
            rest[j] -= known * row[j]
    return x


@_compiled
def solve_upper(R: Floats, right: Floats) -> Floats:
    """x with Rx = right, for the leading upper triangle of R."""
    x = right.copy()
    for i in range(x.size - 1, -1, -1):
        rest, row, total = x[i + 1 :], R[i, i + 1 :], 0.0
        for j in range(rest.size):
            total += row[j] * rest[j]
        x[i] = (x[i] - total) / R[i, i]
    return x


@_compiled
def delete_column(R: Floats, Qt: Floats, column: int, size: int) -> None:
    """Remove a column from QR by Givens rotations. Overwrites R and Qt, the transpose of Q."""
    for i in range(size):
        for j in range(max(column, i - 1), size - 1):
            R[i, j] = R[i, j + 1]
    for i in range(column, size - 1):
        length = math.hypot(R[i, i], R[i + 1, i])
        cos, sin = R[i, i] / length, R[i + 1, i] / length
        for top, bottom in ((R[i, i : size - 1], R[i + 1, i : size - 1]), (Qt[i, :], Qt[i + 1, :])):
            for j in range(top.size):
                top[j], bottom[j] = cos * top[j] + sin * bottom[j], cos * bottom[j] - sin * top[j]
