"""The steps of a hard margin, a slack budget and a soft margin."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from convexsvm._base.arrays import EPS, Floats
from convexsvm._base.inputs import as_vector
from convexsvm._machines.certificate.bounds import stretch_to_margin
from convexsvm._machines.certificate.certifier import AT_PRECISION, Assessment
from convexsvm._machines.certificate.kkt import ROUNDINGS
from convexsvm._machines.certificate.margin import MarginCertifier
from convexsvm._machines.pipeline.budget_search import search_budget
from convexsvm._machines.pipeline.feasibility import Feasibility
from convexsvm._machines.pipeline.steps import Outcome, Steps
from convexsvm._machines.problems.margin import (
    MarginProblem,
)
from convexsvm._machines.problems.solutions import KernelSolution
from convexsvm._machines.solvers.box_dual import BoxDual, Iterate, Unbounded
from convexsvm._machines.solvers.finish.windows import can_finish, finish, snap
from convexsvm._machines.solvers.interior.newton import interior_point
from convexsvm._results.options import Run

# A warm start's largest multiplier should move f by 1, give or take this factor.
_WARM_RANGE = 1e12
# A budget is met exactly if the residuals are this small: some thousands of roundings.
_EXACT = 1e-12
# Margins are moved clear of 1 if their rounding could cost this share of `tol` in the gap.
_WORTH_CLEARING = 0.01
# However coarse the rounding, a margin this far from 1 is not taken for 1.
_MOST_LIFT = 0.5
# The interior-point method needs a box. This many times the typical C does not bind a hard margin
# wider than 1e-5 of the data, and the finish sees to the rest.
_HARD = 1e10
# One source of error may use this share of `tol`, which leaves room for the others.
_SHARE_OF_TOL = 1 / 8


class MarginSteps(Steps):
    problem: MarginProblem

    def __init__(self, certifier: MarginCertifier, run: Run) -> None:
        super().__init__(certifier, run)
        self.feasibility = Feasibility(certifier, run.limits)
        self._signs = self.problem.signs

    def warm_alpha(self, warm_start: Any) -> Floats:
        problem, n_rows = self.problem, len(self._signs)
        if warm_start is None:
            return np.zeros(n_rows)
        solved = isinstance(warm_start, KernelSolution)
        given = warm_start.alpha if solved else warm_start
        alpha = np.maximum(as_vector(given, "warm_start", n_rows), 0.0)
        if problem._fixed_C in (None, math.inf):
            # With no C to clip it, a start of the wrong scale would be worse than none.
            effect = float(alpha.max()) * self.certifier.radius**2
            return alpha if 1 / _WARM_RANGE < effect < _WARM_RANGE else np.zeros(n_rows)
        if solved:
            # Under another C, multipliers that were on their bound are likely to be on the new one.
            upper, inside = self.upper_bounds(), warm_start.slack > warm_start._on_margin_within
            on_bound = inside & (warm_start.mu == 0) & (alpha > 0) & (upper > 0)
            if on_bound.any():
                return np.where(
                    on_bound, upper, alpha * np.median(upper[on_bound] / alpha[on_bound])
                )
        return alpha

    def upper_bounds(self) -> Floats:
        return self.problem._upper_bounds(self.problem._fixed_C or math.inf)

    def without_solver(self, *, check_budget: bool) -> Outcome | None:
        problem = self.problem
        if (b := problem._constant_classifier()) is not None:
            self.run.begin("closed_form")
            assessment = self.certifier.assess(np.zeros(len(problem.y)), b)
            self.run.end(assessment.certificate)
            return Outcome(assessment, "converged")
        if problem._allows_no_slack:
            self.feasibility.check_identical_rows()
        elif check_budget and self.feasibility.is_quick_to_check:
            self.feasibility.check_budget()
        return None

    def confirm(self, outcome: Outcome) -> None:
        run, certificate = self.run, outcome.assessment.certificate
        if not self.problem._allows_no_slack:
            if not certificate.satisfied and certificate.primal_feasibility > 0:
                self.feasibility.check_budget()
        elif math.isinf(certificate.primal_objective) and not run.options.finish:
            self.by_finish(outcome.assessment, rough=False)  # raises if it finds an overlap

    def _fields(self, answer: Assessment) -> tuple[Floats, dict[str, Any]]:
        return answer.alpha, {}

    def by_smo(self, alpha: Floats, *, finish_follows: bool) -> Outcome:
        if (start := self._start(alpha)) is None:
            return self._budget_by_smo(alpha, finish_follows)
        return self._smo_until_certified(*start, finish_follows)

    def _start(self, alpha: Floats) -> tuple[BoxDual, Iterate] | None:
        if (C := self.problem._fixed_C) is None:
            return None
        dual = self._dual(C)
        return dual, Iterate(dual.balanced(self._signs * alpha))

    def by_interior_point(self) -> Outcome:
        C, limits = self.problem._fixed_C, self.run.limits
        if C is None:
            return self._budget_by_interior_point()
        iterate = interior_point(
            self._dual(_HARD * self._typical_C() if math.isinf(C) else C), limits
        )
        return Outcome(self.to_return(self._assess(iterate)), iterate.stop)

    def _budget_by_interior_point(self) -> Outcome:
        limits, exact = self.run.limits, self.run.options.finish

        def solve(dual: BoxDual, _: Iterate) -> Iterate:
            iterate = interior_point(dual, limits)
            # The search needs the slack to more digits than the budget is asked for.
            return finish(dual, iterate, limits) if exact and not limits.reached() else iterate

        nothing = Iterate(np.zeros(len(self._signs)))
        return self._search(solve, nothing, 0.0, self._tol)

    def can_finish(self, start: Assessment) -> bool:
        dual = self._dual(self.problem._fixed_C or start.C)
        return can_finish(dual, int(dual.free(self._signs * start.alpha).sum()))

    def by_finish(self, start: Assessment, *, rough: bool) -> Outcome:
        C = self.problem._fixed_C
        dual = self._dual(C or start.C or self._typical_C())
        c = self._signs * start.alpha
        iterate = Iterate(c, values=start.expansion.values)
        if not dual.is_bounded and math.isinf(start.certificate.gap):
            # Multipliers that do not yet separate the classes are a worse start than none.
            iterate = Iterate(np.zeros_like(c))
        elif rough:
            iterate = Iterate(snap(dual, c, self._signs - start.fitted))

        def exactly(dual: BoxDual, iterate: Iterate) -> Iterate:
            return finish(dual, iterate, self.run.limits, at_any_size=rough)

        if C is None:
            outcome = self._search(exactly, iterate, start.C, min(self._tol, _EXACT))
        else:
            try:
                iterate = exactly(dual, iterate)
            except Unbounded as unbounded:
                self.feasibility.explain_ray(unbounded.ray)
                iterate = Iterate(unbounded.last, "precision_limit")
            outcome = Outcome(self._assess(iterate), iterate.stop)
        answer, exact = outcome.assessment, outcome.stop == "converged"
        if not dual.is_bounded:
            return replace(outcome, assessment=self.to_return(answer))
        return replace(outcome, assessment=self._clear_of_margin(answer, may_finish=exact))

    def _typical_C(self) -> float:
        """A C at which one multiplier on its bound moves f by about 1."""
        weights = self.problem._weights[self.problem._present]
        return 1 / (self.certifier.radius**2 * float(weights.mean()))

    def _dual(self, C: float) -> BoxDual:
        bounds = self.problem._upper_bounds(C)
        return BoxDual.of_classifier(self.certifier.operator, self._signs, bounds)

    def _assess(self, iterate: Iterate) -> Assessment:
        assessment = self.certifier.assess(np.abs(iterate.c), coef=iterate.coef)
        self.run.limits.show_gap(assessment.certificate.gap)
        return assessment

    def _budget_by_smo(self, alpha: Floats, finish_follows: bool) -> Outcome:
        def solve(dual: BoxDual, start: Iterate) -> Iterate:
            # The gap now counts against ½‖β‖² alone, which can be a small part of Σα.
            share = 1.0
            if start.values is not None and start.c.any():
                share = min(1.0, abs(start.c @ start.values) / np.abs(start.c).sum())
            tol = max(_SHARE_OF_TOL * self._tol * share, EPS)
            return self._smo(dual, start, tol, finish_follows)

        guess = self.problem._price_of_slack(alpha)
        start = Iterate(self._dual(guess or self._typical_C()).balanced(self._signs * alpha))
        return self._search(solve, start, guess, self._tol)

    def _search(
        self, solve: Callable[[BoxDual, Iterate], Iterate], start: Iterate, guess: float, aim: float
    ) -> Outcome:
        """Search for the C that spends the budget, from a `guess` at it, which is 0 for none."""
        problem, C = self.problem, guess or self._typical_C()
        budget = problem._budget or 0.0
        last_C, last = C, start

        def solve_at(C: float) -> Outcome:
            nonlocal last_C, last
            dual = self._dual(C)
            iterate = solve(dual, rescaled(last, self._dual(last_C), dual, C / last_C))
            assessment = self._assess(iterate)
            last_C, last = C, Iterate(iterate.c, values=assessment.expansion.values)
            return Outcome(assessment, iterate.stop)

        def overspend(assessment: Assessment) -> float:
            return float(problem._weights @ assessment.slack) - budget

        check = self.feasibility.check_budget
        found = search_budget(solve_at, overspend, check, C=C, is_good_guess=guess > 0, aim=aim)
        return replace(found, assessment=self.to_return(found.assessment))

    def to_return(self, answer: Assessment) -> Assessment:
        certificate = answer.certificate
        if not self.problem._allows_no_slack:
            return answer if certificate.satisfied else self._clear_of_margin(answer)
        # The objective of a hard margin is that of f once it is scaled to a least margin of 1.
        lowest = float((self._signs * answer.fitted)[self.problem._present].min())
        if certificate.satisfied and abs(lowest - 1) > _WORTH_CLEARING * self._tol:
            return self._stretched(answer, 1 / lowest)
        return answer

    def _clear_of_margin(self, answer: Assessment, *, may_finish: bool = False) -> Assessment:
        """Lift margins clear of 1, where a huge C would charge dearly for a rounding error."""
        problem, certificate = self.problem, answer.certificate
        upper, margins = problem._upper_bounds(answer.C), self._signs * answer.fitted
        error = answer.margin_error + EPS * (1 + abs(answer.intercept))
        within = min(max(_SHARE_OF_TOL * self._tol, AT_PRECISION * error), _MOST_LIFT)
        near = (np.abs(margins - 1) <= within) & (upper > 0)
        at_stake = float((upper - answer.alpha)[near].sum()) * ROUNDINGS * error
        if at_stake <= _WORTH_CLEARING * self._tol * abs(certificate.dual_objective):
            return answer
        stretch, best = stretch_to_margin(margins[near], within), answer

        def lifted() -> Iterator[Assessment]:
            factors = [stretch * (1 + roundings * error) for roundings in (ROUNDINGS, 2, 1)]
            yield from (self._stretched(answer, factor) for factor in factors)
            if may_finish and not self.run.limits.reached():
                # A multiplier on its bound cannot be scaled up, but one of a lower C can.
                factor = 1 + ROUNDINGS * error
                lower, start = self._dual(answer.C / factor), Iterate(self._signs * answer.alpha)
                start = rescaled(start, self._dual(answer.C), lower, 1 / factor)
                yield self._stretched(self._assess(finish(lower, start, self.run.limits)), factor)

        for other in lifted():
            if other.certificate.satisfied:
                return other
            if not best.certificate.satisfied and other.shortfall < best.shortfall:
                best = other
        return best

    def _stretched(self, answer: Assessment, factor: float) -> Assessment:
        upper = self.problem._upper_bounds(self.problem._fixed_C or math.inf)
        coef = None if answer.expansion.coef is None else factor * answer.expansion.coef
        return self.certifier.assess(
            np.minimum(factor * answer.alpha, upper), factor * answer.intercept, coef
        )


def rescaled(iterate: Iterate, old: BoxDual, new: BoxDual, ratio: float) -> Iterate:
    """A start for a C that is `ratio` times the last. Multipliers on their bound stay on it."""
    if ratio == 1:
        return iterate
    c = iterate.c
    on_bound = (c != 0) & ~old.free(c)
    moved = np.where(on_bound, np.where(c > 0, new.upper, new.lower), ratio * c)
    return Iterate(
        new.balanced(moved), values=None if iterate.values is None else ratio * iterate.values
    )
