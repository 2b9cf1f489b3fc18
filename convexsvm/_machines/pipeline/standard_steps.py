"""The steps of a problem in standard form: ν margins, regression and one class."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from convexsvm._base.arrays import Floats
from convexsvm._machines.certificate.certifier import Assessment
from convexsvm._machines.certificate.kkt import ROUNDINGS
from convexsvm._machines.certificate.standard import StandardCertifier
from convexsvm._machines.pipeline.feasibility import check_nu
from convexsvm._machines.pipeline.steps import Outcome, Steps
from convexsvm._machines.problems.kernel_problem import as_alpha
from convexsvm._machines.problems.solutions import (
    KernelSolution,
)
from convexsvm._machines.problems.standard import StandardProblem
from convexsvm._machines.solvers.box_dual import BoxDual, Iterate
from convexsvm._machines.solvers.finish.windows import can_finish, finish, snap
from convexsvm._machines.solvers.interior.newton import interior_point
from convexsvm._results.options import Run

# Multiples of this, modulo 1, put the rows in an order whose every beginning is an even sample.
_GOLDEN = (5**0.5 - 1) / 2
# A start that was rescaled misses its bounds by up to this share.
_ON_BOUND = 1e-12


class StandardSteps(Steps):
    problem: StandardProblem

    def __init__(self, certifier: StandardCertifier, run: Run) -> None:
        super().__init__(certifier, run)
        self._form = form = self.problem._form
        unit = self.problem._known_scale
        self._dual = BoxDual.of_form(certifier.operator, form, certifier.least_spread, unit)

    def warm_alpha(self, warm_start: Any) -> Floats:
        if warm_start is None:
            return np.zeros(self._form.shape)
        given = warm_start.alpha if isinstance(warm_start, KernelSolution) else warm_start
        alpha, upper = as_alpha(given, "warm_start", self._form.shape), self.upper_bounds()
        return np.where(alpha > upper * (1 - _ON_BOUND), upper, np.maximum(alpha, 0.0))

    def upper_bounds(self) -> Floats:
        return self._form.by_row(self._form.bounds)

    def by_smo(self, alpha: Floats, *, finish_follows: bool) -> Outcome:
        return self._smo_until_certified(*self._start(alpha), finish_follows)

    def _start(self, alpha: Floats) -> tuple[BoxDual, Iterate]:
        form, dual = self._form, self._dual
        c = form.signs * form.by_variable(alpha)
        # From nothing, the same rows fill both sides of a tube, and so cancel.
        c = dual.balanced(c, form.rows * _GOLDEN % 1 - dual.free(c))
        return dual, Iterate(c)

    def by_interior_point(self) -> Outcome:
        iterate = interior_point(self._dual, self.run.limits)
        return Outcome(self._assess(iterate), iterate.stop)

    def can_finish(self, start: Assessment) -> bool:
        return can_finish(self._dual, int(self._dual.free(self._c(start)).sum()))

    def by_finish(self, start: Assessment, *, rough: bool) -> Outcome:
        dual, limits = self._dual, self.run.limits
        iterate = Iterate(self._c(start), values=self._values(start))
        if rough:
            iterate = Iterate(snap(dual, iterate.c, -self._form.signs * start.relative_excess))
        iterate = finish(dual, iterate, limits, at_any_size=rough)
        exact = self._assess(iterate)
        if not exact.certificate.satisfied and not limits.reached():
            for other in self._better_rounded(exact, iterate):
                if other.certificate.satisfied:
                    return Outcome(other, "converged")
                exact = min(exact, other, key=lambda answer: answer.shortfall)
            if iterate.stop == "converged":  # so what remains is rounding
                return Outcome(exact, "precision_limit")
        return Outcome(exact, iterate.stop)

    def _better_rounded(self, exact: Assessment, iterate: Iterate) -> Iterator[Assessment]:
        """The same optimum in other numbers, for when a huge bound magnifies their rounding."""
        problem, form, dual, limits = self.problem, self._form, self._dual, self.run.limits
        clearance, coef = ROUNDINGS * exact.margin_error, exact.expansion.coef
        if problem._has_zero_optimum:  # beside which any rounding error in β is a gap of 1
            yield self.certifier.assess(np.zeros(form.shape))
        # Rows on the edge should be clear of it, rather than past it by a rounding error. What
        # moves the edge is ρ, or else an intercept that has a price, or else the targets.
        if form.split:
            assert exact.rho is not None
            rho = exact.rho - problem._rho_sign * clearance
            yield self.certifier.assess(exact.alpha, exact.intercept, coef, rho=rho)
        elif any(form.totals):
            yield self.certifier.assess(exact.alpha, exact.intercept + clearance, coef)
        elif problem._fixed_epsilon > clearance:
            narrower = replace(dual, target=dual.target + form.signs * clearance)
            yield self._assess(finish(narrower, iterate, limits))
        if problem._form_at_rho_0 is not None and exact.alpha.min(axis=1).any():
            # Where ε is 0, large multipliers on both sides of a row drown their own difference.
            closed = replace(dual, totals=(0.0,), split=0)
            c = self._form.signs * self._form.by_variable(_one_sided(exact.alpha))
            yield self._assess(finish(closed, Iterate(closed.balanced(c)), limits), one_sided=True)

    def confirm(self, outcome: Outcome) -> None:
        answer, problem = outcome.assessment, self.problem
        if problem._margin_may_vanish and not answer.certificate.satisfied:
            assert answer.rho is not None
            exact = outcome.stop in ("converged", "precision_limit") and self.run.options.finish
            vanished = exact and abs(answer.rho) <= self._zero_within(answer)
            check_nu(self.certifier, self.run.limits, vanished=vanished)

    def _fields(self, answer: Assessment) -> tuple[Floats, dict[str, Any]]:
        mu = np.maximum(self.upper_bounds() - answer.alpha, 0.0)
        return self._form.dual_coef(self._form.by_variable(answer.alpha)), {"mu": mu}

    def _c(self, assessment: Assessment) -> Floats:
        return self._form.signs * self._form.by_variable(assessment.alpha)

    def _exact_values(self, c: Floats) -> Floats:
        return self.certifier.values(self._form.dual_coef(np.abs(c)))[self._form.rows]

    def _values(self, assessment: Assessment) -> Floats:
        return assessment.expansion.values[self._form.rows]

    def _assess(self, iterate: Iterate, *, one_sided: bool = False) -> Assessment:
        alpha = self._form.by_row(np.abs(iterate.c))
        # With a second equality, what both sides of a row hold in common counts towards it.
        if one_sided or (alpha.ndim == 2 and not self._form.split):
            alpha = _one_sided(alpha)
        assessment = self.certifier.assess(alpha, coef=iterate.coef)
        self.run.limits.show_gap(assessment.certificate.gap)
        return assessment


def _one_sided(alpha: Floats) -> Floats:
    """The same f without what both sides of a row hold in common."""
    return alpha - alpha.min(axis=1, keepdims=True)
