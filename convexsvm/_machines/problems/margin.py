"""The three margin problems. Throughout, f(x) = h(x)ᵀβ + b and y is ±1."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from convexsvm._base.arrays import Floats
from convexsvm._base.inputs import as_number
from convexsvm._base.labels import first_labels
from convexsvm._base.lazy import cached_property
from convexsvm._base.problem import LabelledProblem
from convexsvm._machines.problems.kernel_problem import KernelProblem
from convexsvm._machines.problems.solutions import (
    KernelSolution,
)

# A budget that was computed from the weights may miss their sum by this share, from rounding.
_SAME_WEIGHT = 1e-14


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BinaryProblem(KernelProblem, LabelledProblem):
    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.classes) > 2:
            remedy = "Keep two of them, or use SVC, which fits every pair."
            if self.classes.dtype.kind == "f" and (self.classes % 1).any():
                remedy = "If y is a quantity, state an EpsilonRegression."
            raise ValueError(
                f"{type(self).__name__} is a binary problem and needs exactly two classes, but y "
                f"has {len(self.classes)} classes: {first_labels(self.classes)}. {remedy}"
            )

    @cached_property
    def signs(self) -> Floats:
        """The labels as ±1, the y of the formulas: +1 for `classes[1]` and −1 for `classes[0]`.

        It is 0 for a row of weight 0 whose label is neither class.
        """
        signs = (self.y == self.classes[1]).astype(np.float64) - (self.y == self.classes[0])
        signs.setflags(write=False)
        return signs

    @property
    def _y(self) -> Floats:
        return self.signs

    def _multipliers_of(self, solution: KernelSolution) -> Floats:
        # Its f is built from its own labels. Under the opposite label, that is a negative α.
        alpha = super()._multipliers_of(solution)
        return np.where(solution.dual_coef * self.signs < 0, -np.abs(alpha), alpha)


class MarginProblem(BinaryProblem):
    """A problem whose margin is fixed at yf(x) = 1. These defaults are a hard margin's."""

    @property
    def _fixed_C(self) -> float | None:
        """C, which is infinite if no slack is allowed. None if it must be found for a budget."""
        return math.inf

    @property
    def _budget(self) -> float | None:
        return None

    @property
    def _allows_no_slack(self) -> bool:
        return self._fixed_C == math.inf

    @property
    def _advice(self) -> str:
        return "The margin is very narrow for the scale of X. Standardise X or allow slack"

    def _price_of_slack(self, alpha: Floats) -> float:
        """C, or for a budget its multiplier: the least C with α ≤ Cw, which the dual prefers."""
        rows = self._present
        return max(0.0, float((alpha[rows] / self._weights[rows]).max()))

    def _upper_bounds(self, C: float) -> Floats:
        """Cw, where a weight of 0 gives 0 even for an infinite C."""
        bounds = np.zeros(len(self.y))
        bounds[self._present] = C * self._weights[self._present]
        return bounds

    def _constant_classifier(self) -> float | None:
        """The b of an optimum with β = 0, if the problem's own numbers show that there is one."""
        return None

    def _solution(self, fields: dict[str, Any], norm: float, C: float) -> KernelSolution:
        return KernelSolution(
            **fields,
            classes=self.classes,
            mu=self._mu(fields["alpha"], C),
            margin=1 / norm if norm else math.inf,
            equivalent_C=None if self._budget is None else C,
            _labels=self.y,
        )

    def _mu(self, alpha: Floats, C: float) -> Floats:
        return np.maximum(self._upper_bounds(C) - alpha, 0.0)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class HardMargin(MarginProblem):
    """The widest margin between two separable classes (ESL 12.4).

    ::

        min ½‖β‖²    with yᵢf(xᵢ) ≥ 1

    f(x) is h(x)ᵀβ + b. The margin is 1/‖β‖. If the classes overlap, `solve` raises
    `NotSeparableError`.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (rows, features)
        The data, which is copied. With `Precomputed`, the Gram matrix.
    y : array-like of shape (rows,)
        One of two labels for each row. The later one in sorted order is +1.
    kernel : kernel, default=Linear()
        `Linear`, `Polynomial`, `RBF`, `Tanh`, `Precomputed` or `Custom`. It gives ⟨h(x), h(x′)⟩.
    sample_weight : array-like of shape (rows,), default=None
        w ≥ 0. A weight of 0 leaves the row out, and no other has an effect.

    Attributes
    ----------
    classes : ndarray of shape (2,)
        The labels that stand for −1 and +1.
    """

    _other_forms = ("max_margin",)

    def _mu(self, alpha: Floats, C: float) -> Floats:
        return np.zeros(len(alpha))  # there is no constraint ξ ≥ 0


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SlackBudget(MarginProblem):
    """The widest margin for a given total of slack (ESL 12.7).

    ::

        min ½‖β‖²    with yᵢf(xᵢ) ≥ 1 − ξᵢ, ξ ≥ 0 and Σwᵢξᵢ ≤ budget

    f(x) is h(x)ᵀβ + b. If no classifier meets the budget, `solve` raises `InfeasibleError`.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (rows, features)
        The data, which is copied. With `Precomputed`, the Gram matrix.
    y : array-like of shape (rows,)
        One of two labels for each row. The later one in sorted order is +1.
    budget : float
        At least 0, which is the hard margin. A larger budget is like a smaller C.
    kernel : kernel, default=Linear()
        `Linear`, `Polynomial`, `RBF`, `Tanh`, `Precomputed` or `Custom`. It gives ⟨h(x), h(x′)⟩.
    sample_weight : array-like of shape (rows,), default=None
        w ≥ 0, by default 1. A whole number equals repeating the row, and 0 leaves it out.

    Attributes
    ----------
    classes : ndarray of shape (2,)
        The labels that stand for −1 and +1.
    """

    budget: float

    _other_forms = ("max_margin",)

    def __post_init__(self) -> None:
        self._set(budget=as_number(self.budget, "budget", at_least=0))
        super().__post_init__()

    @property
    def _fixed_C(self) -> float | None:
        return None if self.budget else math.inf

    @property
    def _budget(self) -> float:
        return self.budget

    @property
    def _advice(self) -> str:
        if not self.budget:
            return super()._advice
        return "Standardise X or move the budget away from the ends of its range"

    def _constant_classifier(self) -> float | None:
        """The midpoint of the b for which β = 0 meets the budget, or None if there is no such b."""
        negative, positive = class_weights(self)
        budget = self.budget
        if budget < 2 * min(negative, positive) * (1 - _SAME_WEIGHT):
            return None

        def furthest(own: float, other: float) -> float:
            # Towards the class `own`: its slack is own·(1 − b)₊ and the other's is other·(1 + b)₊.
            if budget >= 2 * other or own == other:
                return budget / other - 1
            return (budget - own - other) / (other - own)

        return (furthest(positive, negative) - furthest(negative, positive)) / 2


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SoftMargin(MarginProblem):
    """The support vector classifier, with a price on slack (ESL 12.8).

    ::

        min ½‖β‖² + CΣwᵢξᵢ    with yᵢf(xᵢ) ≥ 1 − ξᵢ and ξ ≥ 0

    f(x) is h(x)ᵀβ + b.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (rows, features)
        The data, which is copied. With `Precomputed`, the Gram matrix.
    y : array-like of shape (rows,)
        One of two labels for each row. The later one in sorted order is +1.
    C : float, default=1.0
        The price of slack, finite and above 0.
    kernel : kernel, default=Linear()
        `Linear`, `Polynomial`, `RBF`, `Tanh`, `Precomputed` or `Custom`. It gives ⟨h(x), h(x′)⟩.
    sample_weight : array-like of shape (rows,), default=None
        w ≥ 0, by default 1. A whole number equals repeating the row, and 0 leaves it out.

    Attributes
    ----------
    classes : ndarray of shape (2,)
        The labels that stand for −1 and +1.
    """

    C: float = 1.0

    def __post_init__(self) -> None:
        if isinstance(self.C, float) and np.isposinf(self.C):
            raise ValueError("C must be finite. For C = infinity, state a HardMargin.")
        super().__post_init__()
        self._check_C(self.C)

    @property
    def _fixed_C(self) -> float:
        return self.C

    @property
    def _advice(self) -> str:
        return "Standardise X or lower C"

    def _price_of_slack(self, alpha: Floats) -> float:
        return self.C


def class_weights(problem: BinaryProblem) -> tuple[float, float]:
    """The total weight of the negative class, and of the positive one."""
    weights, signs = problem._weights, problem.signs
    return float(weights[signs < 0].sum()), float(weights[signs > 0].sum())
