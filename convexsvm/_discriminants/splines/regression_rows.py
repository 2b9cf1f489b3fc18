"""What the searches of MARS and additive splines start from, and what they give back."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from convexsvm._base.arrays import Floats, Indices

# Criteria this close, relative to their size, are tied, and a fixed order decides between them.
# Otherwise rounding would, and a change of units could change the model.
TIE = 1e-7
# A residual sum of squares below this share of the total is an exact fit.
EXACT_FIT = 1e-14
# Columns that agree this well, once both run from 0 to 1, are one feature in different units.
_SAME_COLUMN = 1e-9


@dataclass(frozen=True, kw_only=True)
class BasisFit:
    """The regression on the chosen terms, in the caller's columns and units."""

    coef: Floats  # terms × responses
    intercept: Floats
    gcv: float


@dataclass(frozen=True)
class RegressionRows:
    """Distinct rows of positive weight, sorted, so that order and repetition leave no trace."""

    X: Floats  # without constant columns and copies of earlier ones
    columns: Indices  # where the caller's X has these columns
    counts: Floats  # the observations that each row stands for
    weight_of_one: float  # the caller's weight of one observation
    responses: Floats  # √counts · (y − y_mean) / y_scale, whose squares sum to 1 unless y is flat
    y_mean: Floats
    y_scale: float

    @classmethod
    def of(cls, X: Floats, Y: Floats, weights: Floats) -> "RegressionRows":
        """The weights must be positive."""
        rows, position = np.unique(np.hstack([X, Y]), axis=0, return_inverse=True)
        # Weights count observations. Where they average less than 1 they can only be relative.
        weight_of_one = min(float(weights.mean()), 1.0)
        counts = np.bincount(position.ravel(), weights) / weight_of_one
        X, Y = np.hsplit(rows, [X.shape[1]])
        # From the first row, so that a constant response centres to exact zeros.
        offset = np.average(Y - Y[0], axis=0, weights=counts)
        responses = np.sqrt(counts)[:, None] * (Y - Y[0] - offset)
        y_scale = float(np.linalg.norm(responses)) or 1.0
        columns = _distinct_columns(X)
        return cls(
            X=X[:, columns],
            columns=columns,
            counts=counts,
            weight_of_one=weight_of_one,
            responses=np.ascontiguousarray(responses / y_scale),
            y_mean=Y[0] + offset,
            y_scale=y_scale,
        )

    @cached_property
    def total(self) -> float:
        """N, the number of observations."""
        return float(self.counts.sum())

    def gcv(self, rss: Floats | float, parameters: Floats | float) -> Floats:
        """RSS/N over (1 − parameters/N)², which is infinite from N parameters on."""
        room = 1 - np.asarray(parameters) / self.total
        # The allowance keeps the rounding of Σw from admitting N parameters.
        possible = room > TIE
        mean_square = np.maximum(rss, EXACT_FIT) / self.total
        return np.where(possible, mean_square / np.where(possible, room, 1) ** 2, np.inf)


def first_lowest(values: Floats) -> int:
    """The first position that ties with the lowest of some non-negative values."""
    return int(np.argmax(values <= values.min() * (1 + TIE)))


def _distinct_columns(X: Floats) -> Indices:
    """The columns that vary and are not a shifted or rescaled copy of an earlier one."""
    kept: list[int] = []
    by_ranks: dict[int, list[Floats]] = {}
    for position, column in enumerate(X.T):
        moved = column - column[0]
        if not moved.any():
            continue
        shape = moved / np.ptp(column) * np.sign(moved[np.flatnonzero(moved)[0]])
        alike = by_ranks.setdefault(hash(np.argsort(shape, kind="stable").tobytes()), [])
        if not alike or np.abs(np.array(alike) - shape).max(axis=1).min() > _SAME_COLUMN:
            alike.append(shape)
            kept.append(position)
    return np.array(kept, dtype=np.intp)
