"""What the certificates of all kernel machines share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from convexsvm._base.arrays import Floats, Mask, typical
from convexsvm._base.lazy import cached_property
from convexsvm._kernels.cpu.inner_product import LinearOperator
from convexsvm._kernels.exact import exact_dot
from convexsvm._kernels.operator import KernelOperator
from convexsvm._machines.certificate.bounds import Bounds
from convexsvm._machines.certificate.convexity import Convexity
from convexsvm._machines.certificate.expansion import (
    Expansion,
    RunningProduct,
    expand_kernel,
    expand_linear,
)
from convexsvm._machines.certificate.kkt import Multipliers
from convexsvm._machines.certificate.spot_check import Discrepancy, check_linear, check_product
from convexsvm._machines.problems.kernel_problem import KernelProblem
from convexsvm._results.certificate import Certificate
from convexsvm._results.verdict import Finding, Findings, certify

# Residuals within this many rounding estimates are as small as a solver can be expected to get.
AT_PRECISION = 16
# A slack that is only rounding is stored as 0, if that misstates it by under this share of `tol`.
TIDIED_SLACK = 0.25
_UNTIDY = (
    "Only alpha is untidy: it is near what the margins require but not there, as is usual after "
    "an interior-point method. solve(problem, warm_start=alpha) tidies it."
)


@dataclass(frozen=True)
class Candidate:
    """An answer to be judged. A missing β is built from α, and a missing b or ρ is the best one."""

    alpha: Floats
    intercept: float | None
    coef: Floats | None
    slack: Floats | None
    rho: float | None
    to_store: bool  # whether to judge what is filled in as the numbers that the caller will get

    @property
    def is_solution(self) -> bool:
        """Whether the caller holds this very f, or will. Only a solution states its slack."""
        return self.to_store or self.slack is not None


@dataclass(frozen=True)
class Assessment:
    """A certificate, with what was computed on the way to it."""

    certificate: Certificate
    alpha: Floats
    C: float  # for a budget, its multiplier
    expansion: Expansion
    intercept: float
    fitted: Floats
    slack: Floats
    residuals: Floats
    margin_error: float  # the rounding error of f near the margin
    on_margin_within: float
    at_precision_limit: bool  # whether more work by a solver would gain nothing
    relative_excess: Floats  # by how much each variable's constraint holds, over the scale of f
    rho: float | None = None

    @property
    def error(self) -> float:
        return max(self.certificate.gap, self.certificate.worst_residual)

    @property
    def shortfall(self) -> float:
        """The least `tol` at which the answer would be certified."""
        return max(self.error, self.certificate.rounding_floor)


class Certifier(ABC):
    """Makes the certificates of candidates for one problem, from its data alone."""

    def __init__(
        self,
        problem: KernelProblem,
        tol: float,
        n_threads: int,
        operator: KernelOperator | None = None,
    ) -> None:
        self.problem, self.tol = problem, tol
        self.operator = problem._operator(n_threads) if operator is None else operator
        self.convexity = Convexity(problem, self.operator)
        self._product = RunningProduct(self.operator)

    def values(self, dual_coef: Floats) -> Floats:
        """K @ dual_coef, as the certificate will compute it."""
        if isinstance(self.operator, LinearOperator):
            return self.operator.expand(dual_coef)
        return self._product(dual_coef)[0]

    # Absurd candidates overflow, and `certify` counts that as a failure.
    @np.errstate(over="ignore", invalid="ignore", divide="ignore")
    def assess(
        self,
        alpha: Floats,
        intercept: float | None = None,
        coef: Floats | None = None,
        *,
        slack: Floats | None = None,
        rho: float | None = None,
        to_store: bool = True,
    ) -> Assessment:
        return self._assess(Candidate(alpha, intercept, coef, slack, rho, to_store))

    @abstractmethod
    def _assess(self, candidate: Candidate) -> Assessment: ...

    def _advice(self, *, intercept_limits: bool) -> str:
        """What the caller can do about rounding, which may be mostly that of the stored b."""
        return self.problem._advice

    @cached_property
    def lengths(self) -> Floats:
        """How far a unit of each row's α moves β: its distance from the midst of the data."""
        lengths, present = np.zeros(len(self.operator)), self.problem._present
        lengths[present] = self.operator[present].distances()
        return np.maximum(lengths, typical(lengths))

    @cached_property
    def radius(self) -> float:
        """The typical distance between rows in feature space."""
        return float(self.lengths.min())

    def _expand(
        self, candidate: Candidate, dual_coef: Floats, repaired: Floats, free: Mask
    ) -> Expansion:
        operator, present, coef = self.operator, self.problem._present, candidate.coef
        if not isinstance(operator, LinearOperator):
            return expand_kernel(self._product, present, dual_coef, repaired)
        if candidate.to_store and coef is None:
            coef = operator.coef(dual_coef)
        return expand_linear(operator, present, dual_coef, repaired, free, coef)

    def _spot_check(self, dual_coef: Floats, expansion: Expansion) -> Discrepancy:
        problem, operator = self.problem, self.operator
        data = problem.X, problem._present, dual_coef
        if isinstance(operator, LinearOperator):
            return check_linear(*data, expansion, operator.centre)
        return check_product(problem.kernel, *data, expansion.values, expansion.errors)

    def _moved(
        self, intercept: float, expansion: Expansion, direction: int, offset: float = 0.0
    ) -> float:
        """b about the operator's centre from the caller's b (direction 1), or back (−1).

        The first also has `offset` taken off it.
        """
        if not isinstance(self.operator, LinearOperator) or expansion.coef is None:
            return intercept - direction * offset
        columns = self.operator.columns
        point = direction * np.append(self.operator.centre[columns], -1.0)
        return exact_dot(point, np.append(expansion.coef[columns], offset), plus=intercept)

    def _verdict(
        self,
        candidate: Candidate,
        kkt: Multipliers,
        bounds: Bounds,
        primal_feasibility: Finding,
        *,
        dual_coef: Floats,
        expansion: Expansion,
        feasible: Floats,
        intercept_error: float,
    ) -> tuple[Certificate, bool]:
        """The certificate, and whether it is at the limit of float64.

        `dual_coef` has each row's weight in β, and `feasible` that in the repaired β.
        `intercept_error` is what storing b loses, over the scale of f.
        """
        measured: Findings = {
            "dual_feasibility": kkt.dual_feasibility(),
            "stationarity": kkt.stationarity(),
            "primal_feasibility": primal_feasibility,
            "complementarity": kkt.complementarity(),
            "gap": (bounds.gap, "the objectives differ" + kkt.blame(bounds.shares, bounds.gap)),
        }
        resolution = max(bounds.floor, kkt.resolution(), intercept_error)
        coarse = max(bounds.floor, AT_PRECISION * intercept_error) > self.tol
        at_limit = coarse or all(v <= AT_PRECISION * resolution for v, _ in measured.values())
        advice = self._advice(intercept_limits=resolution == intercept_error)
        has_coef = candidate.to_store or candidate.coef is not None
        if isinstance(self.operator, LinearOperator) and not has_coef:
            advice = "Pass coef as well, since a coef built from alpha magnifies alpha's rounding"
        note = f"Rounding alone can leave residuals near {resolution:.0e}. {advice}, or raise tol."
        note *= at_limit
        # The floor rests on an estimate of the errors in f. Larger ones raise it as much.
        found = self._spot_check(dual_coef, expansion)
        floor = bounds.floor * found.factor
        if bounds.floor <= self.tol < floor:
            at_limit, note = True, found.words
        doubt = self.convexity.doubt(feasible, bounds.dual)
        certificate = certify(
            objectives=(bounds.primal, bounds.dual),
            measured=measured,
            rounding_floor=floor,
            tol=self.tol,
            claim="stationary" if doubt else "global",
            claim_note=doubt,
            precision_note=note,
            untidy_note=_UNTIDY if kkt.is_untidy() else "",
        )
        return certificate, at_limit
