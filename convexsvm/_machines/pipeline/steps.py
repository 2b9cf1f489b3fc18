"""What the stages of a solve ask of each kind of kernel machine."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from convexsvm._base.arrays import Floats
from convexsvm._base.limits import Stop
from convexsvm._kernels.cpu.inner_product import LinearOperator
from convexsvm._kernels.dask.shards import fetched
from convexsvm._kernels.formulas import Precomputed
from convexsvm._machines.certificate.certifier import AT_PRECISION, Assessment, Certifier
from convexsvm._machines.problems.solutions import KernelSolution
from convexsvm._machines.solvers.box_dual import BoxDual, Iterate
from convexsvm._machines.solvers.finish.windows import can_finish, finish
from convexsvm._machines.solvers.smo.rounds import smo
from convexsvm._results.options import Run, status_of

# SMO has stalled after this many steps without halving its error: (per row, at least). It gives up
# early where the exact finish can take over.
_PATIENCE_BEFORE_FINISH = (10, 2000)
_PATIENCE_ALONE = (200, 1_000_000)
# If the certificate disagrees with SMO's own estimate, SMO goes on at a tenth of its tolerance.
_SMO_ATTEMPTS = 4
# A pivot of the finish costs as much as a hundred steps of SMO. From here it seldom needs one.
_BEFORE_FINISH = 1e-5


@dataclass(frozen=True)
class Outcome:
    assessment: Assessment
    stop: Stop


class Steps(ABC):
    """The solvers and the exact finish on one problem, each ending in an assessed answer."""

    def __init__(self, certifier: Certifier, run: Run) -> None:
        self.certifier, self.problem, self.run = certifier, certifier.problem, run
        self._tol = run.options.tol

    @abstractmethod
    def warm_alpha(self, warm_start: Any) -> Floats:
        """The α to start from, which need not be feasible."""

    @abstractmethod
    def upper_bounds(self) -> Floats:
        """The known bounds on α, in its own shape."""

    def without_solver(self, *, check_budget: bool) -> Outcome | None:
        """Raise the errors that are quick to find, and answer what has a closed form."""
        return None

    @abstractmethod
    def by_smo(self, alpha: Floats, *, finish_follows: bool) -> Outcome: ...

    @abstractmethod
    def by_interior_point(self) -> Outcome: ...

    @abstractmethod
    def _start(self, alpha: Floats) -> tuple[BoxDual, Iterate] | None:
        """The dual and a feasible point near α, if one dual states the whole problem."""

    def in_one_stage(self, alpha: Floats) -> Outcome | None:
        """SMO and the finish with no certificate between them, for a quicker small solve."""
        start = self._start(alpha)
        if start is None or not start[0].is_bounded:
            return None
        iterate = self._smo(*start, min(self._tol, _BEFORE_FINISH), True)
        if not self.run.limits.reached():
            iterate = finish(start[0], iterate, self.run.limits)
        return Outcome(self._assess(iterate), iterate.stop)

    @abstractmethod
    def can_finish(self, start: Assessment) -> bool: ...

    @abstractmethod
    def by_finish(self, start: Assessment, *, rough: bool) -> Outcome:
        """The exact finish. A `rough` start has multipliers near their bounds but not on them."""

    @abstractmethod
    def confirm(self, outcome: Outcome) -> None:
        """Raise if an answer falls short because the problem has no good one."""

    def solution(self, outcome: Outcome) -> KernelSolution:
        answer = outcome.assessment
        dual_coef, fields = self._fields(answer)
        fields |= self._shared_fields(outcome, dual_coef)
        solution = self.problem._solution(fields, answer.expansion.norm, answer.C)
        solution._set(_zero_within=self._zero_within(answer))
        return solution

    @abstractmethod
    def _fields(self, answer: Assessment) -> tuple[Floats, dict[str, Any]]:
        """What is not 0 for each support vector, and the fields that only these steps know."""

    def _zero_within(self, answer: Assessment) -> float:
        """The most that rounding makes of an f that is 0.

        A linear f is exact for its own β, unless that β is itself a rounding error.
        """
        expansion = answer.expansion
        noise = expansion.alpha_noise
        level = np.abs(expansion.values[self.problem._present]).max() <= AT_PRECISION * noise
        return AT_PRECISION * max(answer.margin_error, noise * level)

    @abstractmethod
    def _assess(self, iterate: Iterate) -> Assessment: ...

    def to_return(self, answer: Assessment) -> Assessment:
        """A solver's answer, or the multiple of it that is better to return."""
        return answer

    def _values(self, assessment: Assessment) -> Floats:
        """Kc for each variable of the dual."""
        return assessment.expansion.values

    def _exact_values(self, c: Floats) -> Floats:
        return self.certifier.values(c)

    def _smo_until_certified(
        self, dual: BoxDual, iterate: Iterate, finish_follows: bool
    ) -> Outcome:
        tol = self._tol
        for _ in range(_SMO_ATTEMPTS):
            iterate = self._smo(dual, iterate, tol, finish_follows)
            found = self._assess(iterate)
            assessment = self.to_return(found)
            done = assessment.certificate.satisfied or assessment.at_precision_limit
            if done or iterate.stop != "converged":
                break
            iterate, tol = replace(iterate, values=self._values(found)), tol / 10
        return Outcome(assessment, iterate.stop)

    def _smo(self, dual: BoxDual, start: Iterate, tol: float, finish_follows: bool) -> Iterate:
        def patience(free_rows: int) -> int:
            # For a hard margin the finish can start afresh, and will show any overlap.
            relieved = finish_follows and (can_finish(dual, free_rows) or not dual.is_bounded)
            per_row, least = _PATIENCE_BEFORE_FINISH if relieved else _PATIENCE_ALONE
            return max(per_row * len(dual), least)

        options = self.run.options
        return smo(
            dual,
            start,
            exact_values=self._exact_values,
            radius=self.certifier.radius,
            tol=tol,
            patience=patience,
            cache_size=options.cache_size,
            limits=self.run.limits,
            shrinking=options.shrinking,
        )

    def _shared_fields(self, outcome: Outcome, dual_coef: Floats) -> dict[str, Any]:
        """The fields of a solution that every kind of problem fills alike."""
        problem, operator, answer = self.problem, self.certifier.operator, outcome.assessment
        centre, vectors = np.zeros(problem.X.shape[1]), None
        if isinstance(operator, LinearOperator):
            centre = operator.centre
        elif not isinstance(problem.kernel, Precomputed):
            vectors = fetched(problem.X[np.flatnonzero(dual_coef)])
        return {
            "status": status_of(answer.certificate, outcome.stop, answer.at_precision_limit),
            "certificate": answer.certificate,
            "method": self.run.method,
            "stages": tuple(self.run.stages),
            "alpha": answer.alpha,
            "slack": answer.slack,
            "intercept": answer.intercept,
            "coef": answer.expansion.coef,
            "rho": answer.rho,
            "kernel": problem.kernel,
            "_column_names": problem._column_names,
            "_fitted": answer.fitted,
            "_residuals": answer.residuals,
            "_on_margin_within": answer.on_margin_within,
            "_centre": centre,
            "_support_vectors": vectors,
        }
