"""The regression inside optimal scoring, straight from the formulas and the problem's own fields.

The solvers work on a `ScoringDesign`, so a certificate that trusted it would share its faults.
Nothing is factored here, and H is made a few rows at a time.
"""

from collections.abc import Iterator

import numpy as np

from convexsvm._base.arrays import Floats, dense, spans
from convexsvm._discriminants.problem import PenalizedASR

# Entries of H at a time: 512 kB, which stay in the cache. Wide data gets enough rows for BLAS.
_BLOCK_ENTRIES, _FEWEST_ROWS = 65_536, 256


class PlainRegression:
    """With W the rows' shares of the weight: G = HᵀWH + (lam/N)·Ω and R = HᵀWY."""

    def __init__(self, problem: PenalizedASR) -> None:
        self.problem = problem
        n_rows, n_features = problem.X.shape
        weights = np.ones(n_rows) if problem.sample_weight is None else problem.sample_weight
        self._rows = np.flatnonzero(weights)
        self.total_weight = float(weights.sum())
        self.penalty = problem.lam / self.total_weight
        self.row_shares: Floats = weights[self._rows] / self.total_weight
        self._codes = np.searchsorted(problem.classes, problem.y[self._rows])
        self.class_shares: Floats = np.bincount(self._codes, self.row_shares).astype(float)

        # From a row of the data, so that a large offset costs no digits.
        self._origin = dense(problem.X[[weights.argmax()]])[0]
        self.shift = np.zeros(n_features)
        self.shift = sum((self.row_shares[rows] @ H for rows, H in self._blocks()), self.shift)
        self.mean: Floats = self._origin + self.shift

        indicators = np.eye(len(self.class_shares))
        self.R, variances = np.zeros((n_features, len(indicators))), np.zeros(n_features)
        for rows, H in self._blocks():
            self.R += H.T @ (
                self.row_shares[rows, None] * indicators.take(self._codes[rows], axis=0)
            )
            variances += self.row_shares[rows] @ np.square(H, out=H)
        diagonal = 1.0 if problem.omega is None else np.abs(problem.omega.diagonal(), dtype=float)
        self.varies = variances > 0
        sizes = np.sqrt(variances + self.penalty * diagonal)
        # The square roots of G's diagonal, with 1 in place of 0, as a column.
        self.sizes: Floats = np.where(sizes > 0, sizes, 1.0)[:, None]

    def penalty_times(self, coef: Floats) -> Floats:
        return self.penalty * (coef if self.problem.omega is None else self.problem.omega @ coef)

    def G_times(self, coef: Floats) -> Floats:
        blocks = (H.T @ (self.row_shares[rows, None] * (H @ coef)) for rows, H in self._blocks())
        return sum(blocks, self.penalty_times(coef))

    def evaluate(self, scores: Floats, coef: Floats) -> tuple[Floats, Floats]:
        """Each score's objective without l1, and the residual RΘ − Gβ of the normal equations."""
        normal = -self.penalty_times(coef)
        objectives = -(coef * normal).sum(axis=0)
        for rows, H in self._blocks():
            errors = scores.take(self._codes[rows], axis=0) - H @ coef
            objectives += self.row_shares[rows] @ errors**2
            normal += H.T @ (self.row_shares[rows, None] * errors)
        return objectives, normal

    def _blocks(self) -> Iterator[tuple[slice, Floats]]:
        X = self.problem.X
        for rows in spans(len(self._rows), max(_BLOCK_ENTRIES // X.shape[1], _FEWEST_ROWS)):
            # A slice needs no copy.
            H = dense(X[rows if len(self._rows) == X.shape[0] else self._rows[rows]]) - self._origin
            H -= self.shift
            yield rows, H
