"""What a changed model loses where its factor H leaves out directions of the kernel.

The program's certificate is about HHᵀ. The true β also has a part along what H leaves out, as
large as the multipliers pull it and the penalty on ‖β‖ lets it be.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from convexsvm._base.arrays import EPS, Floats, Indices, Mask, Matrix, squared_norms, typical
from convexsvm._certificates.verdict import ratio
from convexsvm._formulations.canonical import Reduced
from convexsvm._formulations.features import Features, distinct
from convexsvm._kernels.definiteness import rounding_allowance
from convexsvm._problems.program import Point

# The multipliers of "margin" are α if they pull on β as α would, to this share of the terms.
_SAME_PULL = 1e-12
_LOST = "the kernel may have directions that are lost in the rounding of its matrix"


@dataclass(frozen=True)
class Truncation:
    """`columns` are those of `coef`, or of `alpha` in the dual."""

    reduced: Reduced
    features: Features
    signs: Floats  # of the training rows, which are the first points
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

        Two rows are so only if they are about one point, or about two that H cannot tell apart.
        A limit on ‖β‖ holds in any direction.
        """
        held = self.reduced.program.region.cones.shared(rows.astype(float)) > 0
        held &= np.diff(self._block.indptr) > 0
        coordinates = np.unique(self._block[held & ~self._states_f].indices)
        if self.dual or len(coordinates) == len(self.columns):
            return ""
        return _LOST if held.sum() > 2 or self._merges_points() else ""

    def doubt_of_ray(self, start: Floats, direction: Floats) -> str:
        """Whether α may run away only because cᵀKc is 0 for HHᵀ and not for K."""
        return _LOST if self.dual and direction[self.columns].any() else ""

    def _merges_points(self) -> bool:
        """Whether two different points are within rounding of each other in feature space."""
        H = self.features.H[distinct(self.features.points)[0]]
        lengths = squared_norms(H)
        sizes = lengths + lengths[:, None]
        allowed = rounding_allowance(self.features.precision) * sizes
        return bool(np.count_nonzero(sizes - 2 * H @ H.T <= allowed) > len(H))

    @cached_property
    def _left_out(self) -> Floats:
        """K − HHᵀ."""
        features, H = self.features, self.features.H
        gram = features.kernel_values(features.points, np.arange(len(H)))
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
        H, n = self.features.H, len(self.signs)
        rows = self.reduced.rows.get("margin", np.empty(0, np.intp))
        if rows.shape in ((n,), (n, 2)):
            weights = np.zeros(len(H))
            weights[:n] = z[rows] @ [1, -1] if rows.ndim == 2 else z[rows] * self.signs
            difference = self._block[rows.ravel()].T @ z[rows.ravel()] + weights @ H
            if (np.abs(difference) <= _SAME_PULL * (np.abs(weights) @ np.abs(H))).all():
                return weights, rows
        return np.zeros(len(H)), np.empty(0, np.intp)
