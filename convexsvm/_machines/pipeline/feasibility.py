"""Problems with no feasible point, or with no margin."""

import math
from typing import cast

import numpy as np

from convexsvm._base.arrays import Floats
from convexsvm._base.lazy import cached_property
from convexsvm._base.limits import Limits
from convexsvm._kernels.definiteness import rounding_allowance
from convexsvm._kernels.formulas import RBF, Polynomial
from convexsvm._machines.certificate.certifier import Certifier
from convexsvm._machines.certificate.margin import MarginCertifier
from convexsvm._machines.certificate.overlap import has_known_features, proves_overlap
from convexsvm._machines.pipeline.least_slack import heaviest_overlap, identical_rows
from convexsvm._machines.problems.margin import class_weights
from convexsvm._machines.problems.nu import NuMargin
from convexsvm._results.errors import InfeasibleError, NotSeparableError

# A budget this close to the smallest feasible one, as a share of it, is taken to be that budget:
# the linear program is no more precise.
_BUDGET_TOLERANCE = 1e-10
_ROWS_SHOWN = 8
# So few cost the linear program next to nothing, and it spares a solver a hopeless search.
_FEW_MONOMIALS = 100


class Feasibility:
    def __init__(self, certifier: MarginCertifier, limits: Limits) -> None:
        self._certifier, self._problem, self._limits = certifier, certifier.problem, limits

    @cached_property
    def _overlap(self) -> Floats | None:
        if self._certifier.convexity.semidefinite is False:
            return None
        return heaviest_overlap(
            self._problem, self._certifier.operator, self._limits.seconds_left()
        )

    @property
    def is_quick_to_check(self) -> bool:
        """With more monomials than rows the linear program can take minutes, for little gain."""
        kernel, width = self._problem.kernel, self._problem.X.shape[1]
        if not isinstance(kernel, Polynomial):
            return True
        return math.comb(width + kernel.degree, kernel.degree) <= max(
            len(self._problem._present), _FEW_MONOMIALS
        )

    def check_budget(self) -> None:
        """Raise if the budget is shown to be too small."""
        problem, budget = self._problem, self._problem._budget
        if budget is None or self._overlap is None:
            return
        least = float(self._overlap.sum())
        if budget < least * (1 - _BUDGET_TOLERANCE):
            exact = problem.kernel._psd_by_construction
            raise InfeasibleError(
                f"No classifier meets a slack budget of {budget:.12g}"
                f"{'' if exact else ', to the precision of the kernel values'}. The smallest "
                f"feasible budget is {least:.12g}. Raise the budget, or state a SoftMargin.",
                least,
            ) from None

    def check_identical_rows(self) -> None:
        """Raise if one point carries both labels. An RBF kernel has no other overlap."""
        rows = self._problem._present
        points, positive = identical_rows(self._problem.X[rows]), self._problem.signs[rows] > 0
        _, first, second = np.intersect1d(points[positive], points[~positive], return_indices=True)
        if first.size:
            witness = np.zeros(len(self._problem.y))
            witness[[rows[positive][first[0]], rows[~positive][second[0]]]] = 1.0
            self._raise_overlap(witness)

    def explain_ray(self, ray: Floats) -> None:
        """Raise what an endless ray of the hard margin's dual proves, if anything."""
        if isinstance(self._problem.kernel, RBF):
            return  # distinct points are separable, though here not within float64
        rows = np.flatnonzero(ray)
        operator = self._certifier.operator[rows]
        values, sizes = operator.product_and_size(operator, ray[rows])
        noise = rounding_allowance(operator.precision) * float(np.abs(ray[rows]) @ sizes)
        if not self._certifier.convexity.semidefinite and ray[rows] @ values < -noise:
            raise ValueError(
                "The kernel matrix is not positive semidefinite, and the dual of the hard margin "
                "is unbounded. State a SoftMargin, or choose another kernel."
            ) from None
        if proves_overlap(self._problem, self._certifier.operator, ray):
            self._raise_overlap(np.abs(ray))
        # Kernel values that are too coarse to tell leave the question to the features themselves.
        if has_known_features(self._problem) and self._overlap is not None and self._overlap.any():
            self._raise_overlap(2 * self._overlap / self._overlap.sum())

    def _raise_overlap(self, witness: Floats) -> None:
        self.check_budget()
        numbers, length = self._problem._numbering
        first, second = self._problem.classes.tolist()
        witness = np.bincount(numbers, witness, length).astype(float)
        rows = np.flatnonzero(witness)
        shown = ", ".join(map(str, rows[:_ROWS_SHOWN]))
        if rows.size > _ROWS_SHOWN:
            shown += f", ... ({rows.size} in all)"
        raise NotSeparableError(
            f"The classes {first!r} and {second!r} are not separable: to the precision of float64, "
            "a weighted mean of each is the same point. The weights are this error's `witness`, on "
            f"rows {shown}. Allow slack, with a finite C or a SlackBudget.",
            witness,
        ) from None


def check_nu(certifier: Certifier, limits: Limits, *, vanished: bool) -> None:
    """Raise if ν is shown to leave no margin, or if that has `vanished` in an exact answer.

    β = 0 is optimal exactly when the classes overlap with a weight of νΣw.
    """
    problem = cast(NuMargin, certifier.problem)
    overlap = None
    if certifier.convexity.semidefinite is not False:
        overlap = heaviest_overlap(problem, certifier.operator, limits.seconds_left())
    weights = class_weights(problem)
    least = 0.0 if overlap is None else float(overlap.sum()) / sum(weights)
    largest = 2 * min(weights) / sum(weights)
    if problem.nu > least * (1 + _BUDGET_TOLERANCE):
        if not vanished:
            return
        remedy = "That is to the precision of float64. Raise nu, or standardise X."
    elif least < largest * (1 - _BUDGET_TOLERANCE):
        remedy = f"The classes overlap, so nu must be above {least:.12g}."
    else:
        remedy = "With this kernel the classes overlap at every feasible nu."
    first, second = problem.classes.tolist()
    raise ValueError(
        f"nu={problem.nu:.12g} is too small for the classes {first!r} and {second!r}: the margin "
        f"vanishes, and f is 0 everywhere. {remedy}"
    )
