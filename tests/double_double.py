"""Products with a kernel matrix to about 28 digits, for problems too large for fractions.

A number is the unevaluated sum of two floats (Dekker, 1971). An array of them has shape (2, n),
with the large parts first. It needs only float64, where `longdouble` differs between machines.
"""

import math
from fractions import Fraction

import numba
import numpy as np
import scipy.sparse as sp

# exp(x) is exp(x/2¹⁴) squared 14 times, which costs 4 of the 32 digits.
SQUARINGS = 14
# Below this, exp(x) is 1e-111 and counts as that. So |x|/2¹⁴ ≤ 1/64, where 13 terms give 32 digits.
LEAST_EXPONENT, TERMS = -256.0, 13


def doubled(values):
    """Floats exactly, and fractions to 32 digits."""
    values = np.atleast_1d(values)
    high = values.astype(float)
    if values.dtype != object:
        return np.stack([high, np.zeros_like(high)])
    low = [float(v - Fraction(h)) if v else 0.0 for v, h in zip(values, high, strict=True)]
    return np.array([high, low])


def as_fractions(numbers):
    return np.array([Fraction(high) + Fraction(low) for high, low in numbers.T.tolist()], object)


@numba.njit(inline="always")
def two_sum(a, b):
    """a + b, and its rounding error."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


@numba.njit(inline="always")
def halves(a):
    """Two floats of 26 bits, whose products are exact."""
    scaled = a * (2.0**27 + 1)
    high = scaled - (scaled - a)
    return high, a - high


@numba.njit
def times_plus(a, a_low, b, b_low, c, c_low):
    """ab + c, with an error near 1e-32 of |ab| + |c|."""
    (a1, a2), (b1, b2), product = halves(a), halves(b), a * b
    error = (((a1 * b1 - product) + a1 * b2) + a2 * b1) + a2 * b2
    total, lost = two_sum(product, c)
    return two_sum(total, lost + (c_low + (error + (a * b_low + a_low * b))))


@numba.njit
def multiply_add(a, b, c, c_low):
    """ab + c for arrays a and b, and one number c."""
    out = np.empty_like(a)
    for i in range(a.shape[1]):
        out[0, i], out[1, i] = times_plus(a[0, i], a[1, i], b[0, i], b[1, i], c, c_low)
    return out


@numba.njit
def add_multiple(total, row, weight, weight_low):
    """Overwrites `total` with total + weight·row."""
    for i in range(total.shape[1]):
        total[0, i], total[1, i] = times_plus(
            row[0, i], row[1, i], weight, weight_low, total[0, i], total[1, i]
        )


@numba.njit
def combine_rows(matrix, weights):
    """weights @ matrix, for a matrix of plain floats."""
    high, low = np.zeros(matrix.shape[1]), np.zeros(matrix.shape[1])
    for k in range(len(matrix)):
        row, weight, weight_low = matrix[k], weights[0, k], weights[1, k]
        if weight:
            for i in range(len(row)):
                high[i], low[i] = times_plus(row[i], 0.0, weight, weight_low, high[i], low[i])
    return high, low


@numba.njit
def squared_distances(columns, point):
    """From exact differences, so that neither an offset nor near twins cost any digits."""
    high, low = np.zeros(columns.shape[1]), np.zeros(columns.shape[1])
    for k in range(len(columns)):
        column, own = columns[k], point[k]
        for i in range(len(column)):
            step, step_low = two_sum(column[i], -own)
            high[i], low[i] = times_plus(step, step_low, step, step_low, high[i], low[i])
    return high, low


def affine(x, factor, constant=0.0):
    return multiply_add(x, doubled(np.full(x.shape[1], factor)), float(constant), 0.0)


INVERSE_FACTORIALS = doubled([Fraction(1, math.factorial(k)) for k in range(TERMS)]).T.tolist()


def exp(x):
    """For x ≤ 0."""
    x = np.where(x[0] < LEAST_EXPONENT, [[LEAST_EXPONENT], [0.0]], x) / 2**SQUARINGS
    value = np.zeros_like(x)
    for coefficient in reversed(INVERSE_FACTORIALS):
        value = multiply_add(value, x, *coefficient)
    for _ in range(SQUARINGS):
        value = multiply_add(value, value, 0.0, 0.0)
    return value


def tanh(x):
    """As 2/(1 + exp(−2|x|)) − 1, with one Newton step on the reciprocal."""
    sign = np.sign(x[0])
    denominator = affine(exp(-2 * sign * x), 1.0, 1.0)
    guess = doubled(1 / denominator[0])
    return sign * multiply_add(2 * guess, multiply_add(-denominator, guess, 2.0, 0.0), -1.0, 0.0)


class Gram:
    """A kernel matrix, each of whose rows is computed when it is first needed.

    Only the kernel's name and parameters are read. Values that the user supplies count as exact.
    """

    def __init__(self, kernel, X):
        self.kernel, self.name, self.rows = kernel, type(kernel).__name__, {}
        if self.name == "Custom":
            X = kernel.fn(X, X)
        self.X = np.array(X.toarray() if sp.issparse(X) else X, float, order="C")
        self.is_supplied = self.name in ("Custom", "Precomputed")
        self.columns = self.X if self.is_supplied else self.X.T.copy()

    def row(self, j):
        kernel, point = self.kernel, self.X[j]
        if self.is_supplied:
            return doubled(point)
        if self.name == "RBF":
            return exp(affine(np.array(squared_distances(self.columns, point)), -kernel.gamma))
        products = self.features_times(doubled(point))
        if self.name == "Linear":
            return products
        value = inner = affine(products, kernel.gamma, kernel.coef0)
        if self.name == "Tanh":
            return tanh(inner)
        for _ in range(kernel.degree - 1):
            value = multiply_add(value, inner, 0.0, 0.0)
        return value

    def features_times(self, coef):
        return np.array(combine_rows(self.columns, coef))

    def times(self, c):
        if self.is_supplied:
            return np.array(combine_rows(self.X, c))
        if self.name == "Linear":
            return self.features_times(np.array(combine_rows(self.X, c)))
        total = np.zeros_like(c)
        for j in np.flatnonzero(c[0]):
            if j not in self.rows:
                self.rows[j] = self.row(j)
            add_multiple(total, self.rows[j], *c[:, j])
        return total

    def largest_term(self):
        """The size of what is summed to give a kernel value, which sets its error in float64."""
        if self.is_supplied:
            return np.abs(self.X).max()
        if self.name == "RBF":
            return 1.0
        kernel, squared = self.kernel, (self.X**2).sum(axis=1).max()
        if self.name == "Linear":
            return squared
        return (abs(kernel.gamma) * squared + abs(kernel.coef0)) ** getattr(kernel, "degree", 1)
