"""The three margin problems. Throughout, f(x) = h(x)ᵀβ + b and y is ±1."""

from dataclasses import dataclass

import numpy as np

from convexsvm._base.arrays import Floats
from convexsvm._base.inputs import as_number
from convexsvm._base.labels import first_labels
from convexsvm._base.lazy import cached_property
from convexsvm._base.problem import LabelledProblem
from convexsvm._machines.problems.kernel_problem import KernelProblem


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


class MarginProblem(BinaryProblem):
    """A problem whose margin is fixed at yf(x) = 1."""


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

    def __post_init__(self) -> None:
        self._set(budget=as_number(self.budget, "budget", at_least=0))
        super().__post_init__()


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


def allows_no_slack(problem: MarginProblem) -> bool:
    return isinstance(problem, HardMargin) or (
        isinstance(problem, SlackBudget) and problem.budget == 0
    )


def class_weights(problem: BinaryProblem) -> tuple[float, float]:
    """The total weight of the negative class, and of the positive one."""
    weights, signs = problem._weights, problem.signs
    return float(weights[signs < 0].sum()), float(weights[signs > 0].sum())


def price_of_slack(problem: MarginProblem, alpha: Floats) -> float:
    """C, or for a budget its multiplier: the least C with α ≤ Cw, which the dual prefers."""
    if isinstance(problem, SoftMargin):
        return problem.C
    rows = problem._present
    return max(0.0, float((alpha[rows] / problem._weights[rows]).max()))


def upper_bounds(problem: MarginProblem, C: float) -> Floats:
    """Cw, where a weight of 0 gives 0 even for an infinite C."""
    bounds = np.zeros(len(problem.y))
    bounds[problem._present] = C * problem._weights[problem._present]
    return bounds
