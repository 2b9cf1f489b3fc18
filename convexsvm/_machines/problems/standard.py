"""The standard form of a kernel machine, and the problems that are stated through it."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from convexsvm._base.arrays import Floats, Indices
from convexsvm._base.lazy import cached_property
from convexsvm._kernels.operator import KernelOperator
from convexsvm._machines.problems.kernel_problem import KernelProblem


def parts_of(split: int, size: int) -> list[slice]:
    """The variables of each equality: all of them, or those before and after `split`."""
    return [slice(0, split), slice(split, size)] if 0 < split < size else [slice(0, size)]


@dataclass(frozen=True)
class StandardForm:
    """A constraint for each variable k, on its row x and with the intercept b of its part:

        min ½‖β‖² + Σ bounds[k]·ξₖ + Σ total·b    with signs[k]·(h(x)ᵀβ + b − target[k]) ≥ −ξₖ

    The dual, in c = signs·α, is max targetᵀc − ½cᵀKc with 0 ≤ α ≤ bounds and Σc = total in each
    part. With two parts the negative variables come first, and the intercepts are b + ρ and b − ρ.
    """

    shape: tuple[int, ...]  # of α as the caller sees it
    places: Indices  # each variable's position in that α, flattened
    signs: Floats
    target: Floats
    bounds: Floats
    totals: tuple[float, ...]
    offset: float = 0.0  # what was taken off the targets, and so belongs to the intercept
    target_error: Floats | float = 0.0  # from rounding

    @cached_property
    def rows(self) -> Indices:
        return self.places // (len(self.places) // self.shape[0])

    @cached_property
    def split(self) -> int:
        return int((self.signs < 0).sum()) if len(self.totals) == 2 else 0

    @property
    def parts(self) -> list[slice]:
        return parts_of(self.split, len(self.places))

    def by_variable(self, values: Floats) -> Floats:
        return values.ravel()[self.places]

    def by_row(self, values: Floats) -> Floats:
        """The inverse of `by_variable`."""
        arranged = np.empty(len(values))
        arranged[self.places] = values
        return arranged.reshape(self.shape)

    def dual_coef(self, alpha: Floats) -> Floats:
        """The weight of each row in β, from an α for each variable."""
        return np.bincount(self.rows, self.signs * alpha, self.shape[0]).astype(float, copy=False)


class StandardProblem(KernelProblem, ABC):
    """A problem that is its standard form. Only `_reduce` and `_solution` have no default."""

    # A form of two parts has a ρ. The caller's `rho` is this times it: −1 for a tube's half-width,
    # which must not be negative.
    _rho_sign = 1.0
    # Whether ρ = 0 means that the problem has no useful answer.
    _margin_may_vanish = False

    @cached_property
    def _form(self) -> StandardForm:
        return self._reduce()

    @abstractmethod
    def _reduce(self) -> StandardForm: ...

    @property
    def _form_at_rho_0(self) -> StandardForm | None:
        """The form with ρ held at 0, if ρ has that bound."""
        return None

    def _implies_rho_0(self, alpha: Floats) -> bool:
        """Whether α can be optimal only with ρ on its bound."""
        return False

    def _reported_rho(self, intercept: float, rho: float) -> float | None:
        return 0.0 + self._rho_sign * rho if self._form.split else None

    @property
    def _known_scale(self) -> float:
        """The scale of f, if the data give it, and otherwise infinity."""
        return math.inf

    def _scale_of_f(self, values: Floats, errors: Floats, rho: float, least_spread: float) -> float:
        """What stands for a soft margin's 1, given f − b and its rounding errors on the rows."""
        return self._known_scale

    def _least_spread(self, operator: KernelOperator, radius: float) -> float:
        """What stands for the range of f, if f may be level on every row."""
        return 0.0

    @property
    def _fixed_epsilon(self) -> float:
        """The half-width of a tube of f in which there is no loss, if the problem fixes it."""
        return 0.0

    @property
    def _has_zero_optimum(self) -> bool:
        """Whether the data show that α = 0 is optimal."""
        return False
