"""The function f that a point of a changed model stands for."""

from dataclasses import dataclass, replace

import numpy as np

from convexsvm._base.arrays import EPS, Floats, evenly
from convexsvm._machines.certificate.plain_kernel import plain_product
from convexsvm._modeling.features import Features
from convexsvm._results.verdict import ratio

# Two ways to add up the same terms may differ by this share of the sum of their sizes.
_SAME_SUM = 64 * EPS
_STILL_THERE = "Its variables and multipliers are in the solution."
# f is computed again from the kernel's plain formula at this many points.
_CHECKED_POINTS = 8


@dataclass(frozen=True)
class Function:
    """f, or why there is none. `error` is its relative distance from the model's own f."""

    coef: Floats | None = None
    dual_coef: Floats | None = None
    intercept: float | None = None
    error: float = 0.0
    noise: float = 0.0  # the absolute rounding error of f at the points
    why_none: str = ""
    drift: float = 0.0  # its absolute distance from the model's own f, as measured


@dataclass(frozen=True)
class Readout:
    features: Features
    one_class: bool

    def from_beta(self, beta: Floats, b: float) -> Function:
        features = self.features
        return self._function(beta, None if features.linear else features.weights_of(beta), b)

    def from_weights(self, weights: Floats, b: float, candidates: list[Floats]) -> Function:
        """On unscaled data α cannot carry all the digits of β.

        If CVXPY gave Hᵀc a variable of its own, that one among the `candidates` has them.
        """
        H = self.features.H
        beta, sizes = H.T @ weights, abs(H).T @ np.abs(weights)
        for other in candidates:
            if len(other) == len(beta) and (abs(other - beta) <= _SAME_SUM * sizes).all():
                return self._function(other, weights, b)
        function = self._function(beta, weights, b)
        lost = ratio(EPS * float((abs(H) @ sizes).max()), self._size_of_f(beta, b))
        return replace(function, error=max(function.error, lost))

    def values(self, function: Function) -> Floats:
        """f at the points, from the data rather than from a factor of K."""
        features = self.features
        values = np.full(len(features.places), function.intercept or 0.0)
        if function.coef is not None:
            return values + features.points @ function.coef
        assert function.dual_coef is not None
        weights = function.dual_coef[features.places]
        support = np.flatnonzero(weights)
        if not support.size:
            return values
        return values + features.kernel_values(features.points, support) @ weights[support]

    def _function(self, beta: Floats, weights: Floats | None, b: float) -> Function:
        features, H = self.features, self.features.H
        noise = _SAME_SUM * (float((abs(H) @ np.abs(beta)).max()) + abs(b))
        if features.linear or weights is None:
            return Function(coef=np.array(beta), intercept=b, noise=noise)
        dual_coef = np.zeros(features.table.shape[0])
        dual_coef[features.places] = weights
        values = self.values(Function(dual_coef=dual_coef, intercept=0.0))
        intercept = b if features.origin is None else b - float(values[features.origin])
        # H and these values come from one operator, so a fault in that would be in both.
        sample, support = evenly(np.arange(len(H)), _CHECKED_POINTS), np.flatnonzero(dual_coef)
        plain = plain_product(
            features.kernel, features.table, features.places[sample], support, dual_coef[support]
        )
        errors = np.append(values + intercept - (H @ beta + b), values[sample] - plain)
        distance = float(np.abs(errors).max())
        error = ratio(distance, self._size_of_f(beta, b))
        return Function(None, dual_coef, intercept, error, noise + 2 * distance, drift=distance)

    def _size_of_f(self, beta: Floats, b: float) -> float:
        """At the points. The f of a single class can be 0 at all of them, so b counts there."""
        size = float(np.abs(self.features.H @ beta + b).max())
        return max(size, abs(b)) if self.one_class else size


def no_function(because: str, part: Function | None = None) -> Function:
    """`part` has a β that the model did fit, though it is not the whole of f."""
    why = f"This model defines no function f: {because}. {_STILL_THERE}"
    return replace(part or Function(), intercept=None, why_none=why)
