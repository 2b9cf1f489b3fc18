"""The standard form of a kernel machine, and the problems that are stated through it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from convexsvm._base.arrays import Floats, Indices
from convexsvm._base.lazy import cached_property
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
    @cached_property
    def _form(self) -> StandardForm:
        return self._reduce()

    @abstractmethod
    def _reduce(self) -> StandardForm: ...
