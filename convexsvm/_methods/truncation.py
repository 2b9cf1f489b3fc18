"""What a changed model loses where its factor H leaves out directions of the kernel.

The program's certificate is about HHᵀ. The true β also has a part along what H leaves out, as
large as the multipliers pull it and the penalty on ‖β‖ lets it be.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import scipy.sparse as sp

from convexsvm._base.arrays import EPS, Floats, Indices, Mask, Matrix, squared_norms, typical
from convexsvm._certificates.verdict import ratio
from convexsvm._kernels.formulas import Polynomial
from convexsvm._problems.program import Point
from convexsvm._solvers.least_slack import identical_rows

if TYPE_CHECKING:
    from convexsvm._formulations.canonical import Reduced
    from convexsvm._formulations.features import Features

# The multipliers of "margin" are α if they pull on β as α would, to this share of the terms.
_SAME_PULL = 1e-12
_LOST = "the kernel may have directions that are lost in the rounding of its matrix"


def is_truncated(features: "Features") -> bool:
    """Whether K may have directions that were too small, beside its rounding, to be in H."""
    problem, kernel = features.problem, features.problem.kernel
    if features.linear:
        return False
    dimension = identical_rows(problem.X[problem._present]).max() + (features.origin is None)
    if isinstance(kernel, Polynomial):
        inputs = problem.X.shape[1] + (kernel.coef0 != 0)
        dimension = min(int(dimension), math.comb(inputs + kernel.degree - 1, kernel.degree))
    return bool(features.H.shape[1] < dimension)


@dataclass(frozen=True)
class Truncation:
    """`columns` are those of `coef`, or of `alpha` in the dual."""

    reduced: "Reduced"
    features: "Features"
    columns: Indices
    dual: bool

    def error(self, point: Point, b: float) -> float:
        """How far f may be from that of the whole kernel, over its typical size."""
        H, left_out, beta = self.features.H, self._left_out, point.x[self.columns]
        weights, margin_rows = self._row_weights(point.z)
        z, lengths = point.z * self._states_f, np.sqrt(squared_norms(H))
        z[margin_rows] = 0.0
        linear_term = self.reduced.program.q[self.columns]
        pull = self._block.T @ z + linear_term - weights @ H
        stiffness = float(self.reduced.program.P.diagonal()[self.columns].min())
        if not stiffness and beta.any():  # a limit or a cone holds β instead
            stiffness = abs(beta @ pull) / (beta @ beta)

        moved = np.abs(left_out @ weights) + EPS * (np.abs(H) @ (np.abs(weights) @ np.abs(H)))
        # Any other row is some mix of points, so only the worst case is known for it.
        others = np.abs(z) @ np.sqrt(squared_norms(self._block)) + np.linalg.norm(linear_term)
        if others:
            lengths = np.maximum(lengths, typical(lengths))
            share = max(float((np.abs(left_out) / np.outer(lengths, lengths)).max()), EPS)
            moved += share * others * lengths
        f = np.abs(H @ beta + b)
        return ratio(float((moved / np.maximum(f, max(typical(f), abs(b)))).max()), stiffness)

    def doubt_of_conflict(self, rows: Mask) -> str:
        """Whether these rows may be dependent in H alone.

        Two rows are so only if they are about one point, and a limit on ‖β‖ holds in any direction.
        """
        held = self.reduced.program.region.cones.shared(rows.astype(float)) > 0
        held &= np.diff(self._block.indptr) > 0
        coordinates = np.unique(self._block[held & ~self._states_f].indices)
        dependent = not self.dual and held.sum() > 2 and len(coordinates) < len(self.columns)
        return _LOST if dependent else ""

    def doubt_of_ray(self, start: Floats, direction: Floats) -> str:
        """Whether α may run away only because cᵀKc is 0 for HHᵀ and not for K."""
        return _LOST if self.dual and direction[self.columns].any() else ""

    @cached_property
    def _left_out(self) -> Floats:
        """K − HHᵀ."""
        features, problem, H = self.features, self.features.problem, self.features.H
        gram = features.kernel_values(problem.X[problem._present], np.arange(len(H)))
        if features.origin is not None:
            gram = gram - gram[features.origin]
            gram = gram - gram[:, [features.origin]]
        return gram - H @ H.T

    @cached_property
    def _block(self) -> Matrix:
        return sp.csr_array(self.reduced.program.region.A[:, self.columns])

    @cached_property
    def _states_f(self) -> Mask:
        """The rows about values of f. The others hold one coordinate of β, or none."""
        return np.diff(self._block.indptr) >= min(2, len(self.columns))

    def _row_weights(self, z: Floats) -> tuple[Floats, Indices]:
        """The weight of each training row in the pull of "margin", and the rows that it covers."""
        H, problem = self.features.H, self.features.problem
        rows = self.reduced.rows.get("margin", np.empty(0, np.intp))
        if rows.shape in ((len(H),), (len(H), 2)):
            signs = getattr(problem, "signs", np.ones(problem.X.shape[0]))[problem._present]
            weights = z[rows] @ [1, -1] if rows.ndim == 2 else z[rows] * signs
            difference = self._block[rows.ravel()].T @ z[rows.ravel()] + weights @ H
            if (np.abs(difference) <= _SAME_PULL * (np.abs(weights) @ np.abs(H))).all():
                return weights, rows
        return np.zeros(len(H)), np.empty(0, np.intp)
