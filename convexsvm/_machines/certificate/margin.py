"""The certificate of a margin problem."""

import math
from dataclasses import replace

import numpy as np

from convexsvm._base.arrays import EPS, Floats
from convexsvm._kernels.cpu.inner_product import LinearOperator
from convexsvm._machines.certificate.bounds import (
    Bounds,
    balancing_point,
    repair,
    stretch_to_margin,
)
from convexsvm._machines.certificate.certifier import (
    AT_PRECISION,
    TIDIED_SLACK,
    Assessment,
    Candidate,
    Certifier,
)
from convexsvm._machines.certificate.expansion import Expansion
from convexsvm._machines.certificate.kkt import ROUNDINGS, Equality, Multipliers
from convexsvm._machines.problems.margin import (
    MarginProblem,
)
from convexsvm._results.verdict import Finding, ratio, worst_rows

# A weighted sum of slacks is off by up to this share of itself.
_BUDGET_ROUNDING = 256 * EPS
# Scaling (β, b) up may move the margins by this share of `tol`, which leaves the rest to α.
_MOST_STRETCH = 0.5


class MarginCertifier(Certifier):
    problem: MarginProblem

    @property
    def _budget(self) -> float:
        return self.problem._budget or 0.0

    def _assess(self, candidate: Candidate) -> Assessment:
        problem, tol, alpha = self.problem, self.tol, candidate.alpha
        signs, present = problem.signs, problem._present
        C = problem._price_of_slack(alpha)
        upper = problem._upper_bounds(math.inf if problem._allows_no_slack else C)
        repaired = repair(alpha, signs, upper)
        expansion = self._expand(candidate, signs * alpha, signs * repaired, alpha != upper)
        intercept, centred = self._intercepts(candidate, expansion)
        fitted = expansion.values + centred
        margins = signs * fitted
        # A row far from its margin needs only relative precision, so an outlier raises no floor.
        errors = (expansion.errors + EPS * abs(centred)) / np.maximum(np.abs(margins), 1.0)
        error_of_f = float(errors[present].max())
        error = error_of_f + EPS  # of a margin less 1
        tried = (
            self._bounds(expansion, margins, error, repaired, C, stretch)
            for stretch in self._stretches(candidate, margins[present], error)
        )
        bounds = min(tried, key=lambda each: each.gap)
        if candidate.is_solution and not problem._allows_no_slack:
            # A margin that is 1 to within its rounding error may fall short, at the full price.
            unsure = np.clip(1 - margins, -errors, 0.0) + errors
            at_stake = float((upper - repaired) @ (unsure * (margins > 1 - errors)))
            floor = ratio(at_stake, max(abs(bounds.primal), abs(bounds.dual)))
            bounds = replace(bounds, floor=max(bounds.floor, floor))
        only_rounding = min(ROUNDINGS * error, TIDIED_SLACK * tol)
        slack = np.where(bounds.slack > only_rounding, bounds.slack, 0.0)
        claimed = slack if candidate.to_store else candidate.slack

        kkt = Multipliers(
            alpha=alpha,
            upper=upper,
            signs=signs,
            target=signs,
            equalities=[Equality(slice(None), 0.0, centred)],
            present=present,
            expansion=expansion,
            lengths=self.lengths,
            tol=tol,
            may_be_level=not candidate.is_solution,
            rows=problem._numbering[0],
        )
        certificate, at_limit = self._verdict(
            candidate,
            kkt,
            bounds,
            self._primal_feasibility(bounds, margins, C, claimed),
            dual_coef=signs * alpha,
            expansion=expansion,
            feasible=repaired,
            intercept_error=EPS * abs(intercept),
        )
        return Assessment(
            certificate=certificate,
            alpha=alpha,
            C=C,
            expansion=expansion,
            intercept=intercept,
            fitted=fitted,
            slack=slack,
            residuals=kkt.residuals,
            margin_error=error_of_f,
            on_margin_within=tol * kkt.spread + ROUNDINGS * error,
            at_precision_limit=at_limit,
            relative_excess=margins - 1,
        )

    def _intercepts(self, candidate: Candidate, expansion: Expansion) -> tuple[float, float]:
        """b as the caller sees it, and b about the operator's centre."""
        given = candidate.intercept
        if given is None:
            best = self._best_intercept(expansion.values)
            given = self._moved(best, expansion, -1)
            if not candidate.to_store:
                return given, best
        return given, self._moved(given, expansion, 1)

    def _best_intercept(self, values: Floats) -> float:
        """The b that is best for the primal given f − b. The midpoint, if there is an interval."""
        problem, rows = self.problem, self.problem._present
        signs = problem.signs[rows]
        kinks = signs - values[rows]  # the b that puts each row on its margin
        if problem._allows_no_slack:
            return float(kinks[signs > 0].max() + kinks[signs < 0].min()) / 2
        return balancing_point(kinks, problem._weights[rows], signs, 0.0)

    def _stretches(self, candidate: Candidate, margins: Floats, error: float) -> list[float]:
        """The factors on (β, b) that may give the best primal objective."""
        if self.problem._allows_no_slack:
            # Any β that separates the classes is feasible once it is scaled.
            return [(1 + 2 * EPS) / float(margins.min()) if margins.min() > 0 else 1.0]
        if candidate.is_solution:  # whose objective must be that of its own f
            return [1.0]
        # At a huge C, margins that are 1 less a rounding error would dominate the gap.
        within = min(AT_PRECISION * error, _MOST_STRETCH * self.tol)
        return sorted({1.0, stretch_to_margin(margins, within)})

    def _bounds(
        self,
        expansion: Expansion,
        margins: Floats,
        error: float,
        alpha: Floats,
        C: float,
        stretch: float,
    ) -> Bounds:
        """The primal objective of stretch·(β, b), and the dual objective of the feasible `alpha`.

        The gap is a sum of terms that are each ≥ 0, so it cannot cancel:

            Σ α(m − 1)₊ + Σ (Cw − α)(1 − m)₊ + ½‖β − Σαᵢyᵢh(xᵢ)‖²
        """
        problem, weights, budget = self.problem, self.problem._weights, self._budget
        stretched = stretch * margins
        slack = np.maximum(1 - stretched, 0.0)
        shares = alpha * np.maximum(stretched - 1, 0.0)
        primal = stretch * stretch * expansion.squared_norm / 2
        dual = float(alpha.sum()) - expansion.repaired_squared / 2
        gap = expansion.distance_squared(stretch) / 2

        if problem._allows_no_slack:
            if slack[problem._present].any():
                return Bounds(math.inf, dual, math.inf, slack * (weights > 0), slack, error)
            slack = np.maximum(1 - margins, 0.0)
        else:
            shares += np.maximum(C * weights - alpha, 0.0) * slack
            spent = float(weights @ slack)
            # An overspent budget is charged at its multiplier, and is a failure of feasibility too.
            primal += C * max(spent - budget, 0.0)
            gap += C * max(budget - spent, 0.0)
            dual -= C * budget
            if C == 0 and spent > budget * (1 + _BUDGET_ROUNDING):  # with no price to charge
                return Bounds(math.inf, dual, math.inf, slack * weights, slack, error)

        gap += float(shares.sum())
        if gap < abs(primal) / 2:
            dual = primal - gap  # the same number, with less cancellation
        size = max(abs(primal), abs(dual))
        # An error in the margins costs Σα, which under a budget can dwarf the objective ½‖β‖².
        floor = error * max(1.0, ratio(alpha.sum(), size)) if budget else error
        return Bounds(primal, dual, ratio(gap, size), shares, slack, floor)

    def _primal_feasibility(
        self, bounds: Bounds, margins: Floats, C: float, claimed_slack: Floats | None
    ) -> Finding:
        problem, weights, budget = self.problem, self.problem._weights, self._budget
        slack = 0.0 if problem._allows_no_slack else bounds.slack
        short = np.maximum(1 - slack - margins, 0.0)
        if claimed_slack is not None:
            misstated = np.abs(claimed_slack - bounds.slack) / np.maximum(bounds.slack, 1)
            short = np.maximum(short, misstated)
        short[weights == 0] = 0.0
        where = worst_rows(short * (short > self.tol), problem._numbering[0])
        worst = float(short.max()), "y * f(x) and the slack do not reach 1" + where
        if budget:
            spent = float(weights @ bounds.slack)
            excess = max(spent - budget, 0.0)
            # As a share of the budget, and by what it saves in the objective.
            share = excess / max(budget, weights[problem._present].min())
            if C == 0:  # nothing prices the excess, and β = 0 either meets the budget or does not
                share = float(excess > _BUDGET_ROUNDING * budget)
            overspent = max(share, ratio(C * excess, abs(bounds.primal)))
            if overspent > worst[0]:
                return overspent, f"the slacks sum to {spent:.10g}, which is over the budget"
        return worst

    def _advice(self, *, intercept_limits: bool) -> str:
        if intercept_limits and isinstance(self.operator, LinearOperator):
            return "Centre X, whose offset makes the intercept too large to store that precisely"
        return self.problem._advice
