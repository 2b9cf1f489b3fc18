"""The certificate of a problem in standard form: ν margins, regression and one class."""

import math
from dataclasses import dataclass, replace

import numpy as np

from convexsvm._base.arrays import EPS, Floats
from convexsvm._base.lazy import cached_property
from convexsvm._machines.certificate.bounds import Bounds, balancing_point, repair, repair_total
from convexsvm._machines.certificate.certifier import (
    AT_PRECISION,
    TIDIED_SLACK,
    Assessment,
    Candidate,
    Certifier,
)
from convexsvm._machines.certificate.expansion import Expansion
from convexsvm._machines.certificate.kkt import ROUNDINGS, Equality, Multipliers
from convexsvm._machines.problems.standard import StandardForm, StandardProblem
from convexsvm._results.verdict import Finding, ratio


@dataclass(frozen=True)
class _Constraints:
    """A candidate's f, seen from each constraint of the standard form."""

    expansion: Expansion
    intercept: float  # as the caller sees it
    b: float  # of the standard form, about the operator's centre
    rho: float  # of the standard form, so −ε for a tube
    excess: Floats  # by how much each constraint holds without slack
    errors: Floats  # the rounding error of that
    unit: float  # what is to this f as 1 is to that of a soft margin
    error: float  # the worst of `errors`, over the unit or a larger excess


class StandardCertifier(Certifier):
    problem: StandardProblem

    @cached_property
    def least_spread(self) -> float:
        return self.problem._least_spread(self.operator, self.radius)

    def _assess(self, candidate: Candidate) -> Assessment:
        problem = self.problem
        alpha, rho = candidate.alpha, candidate.rho
        if rho or not problem._implies_rho_0(alpha):
            return self._assess_in(problem._form, candidate)
        # Only a tube of width 0 lets the sum of α fall short. Or that is the candidate's error.
        assert problem._form_at_rho_0 is not None
        closed = self._assess_in(problem._form_at_rho_0, candidate)
        if closed.certificate.satisfied:
            return closed
        return min(closed, self._assess_in(problem._form, candidate), key=lambda a: a.shortfall)

    def _assess_in(self, form: StandardForm, candidate: Candidate) -> Assessment:
        problem, tol, given = self.problem, self.tol, form.by_variable(candidate.alpha)
        repaired = _repaired(form, given)
        free = form.dual_coef(form.signs * ((given != 0) & (given != form.bounds))) > 0
        dual_coef, feasible = form.dual_coef(given), form.dual_coef(repaired)
        expansion = self._expand(candidate, dual_coef, feasible, free)
        # Σα itself is known only to a rounding error, which any row could be asked to carry.
        balance_noise = EPS * float(np.abs(dual_coef).max()) * self.radius**2
        expansion = replace(expansion, alpha_noise=max(expansion.alpha_noise, balance_noise))
        fit = self._fit(form, candidate, expansion)
        bounds, unit = self._bounds(form, fit, repaired), fit.unit
        only_rounding = np.minimum(ROUNDINGS * fit.errors, TIDIED_SLACK * tol * unit) * (
            form.bounds > 0
        )
        slack = form.by_row(np.where(bounds.slack > only_rounding, bounds.slack, 0.0))
        intercept_error = EPS * abs(fit.intercept) / unit

        kkt = Multipliers(
            alpha=given,
            upper=form.bounds,
            signs=form.signs,
            target=form.target,
            equalities=[
                Equality(part, total, fit.b - form.signs[part.start] * fit.rho)
                for part, total in zip(form.parts, form.totals, strict=True)
            ],
            present=np.flatnonzero(form.bounds),
            expansion=replace(expansion, values=expansion.values[form.rows]),
            lengths=self.lengths[form.rows],
            tol=tol,
            unit=unit,
            least_spread=self.least_spread,
            intercept_noise=AT_PRECISION * (intercept_error + fit.error) * unit,
            may_be_level=not candidate.is_solution,
            rows=problem._numbering[0][form.rows],
        )
        claimed = slack if candidate.to_store else candidate.slack
        certificate, at_limit = self._verdict(
            candidate,
            kkt,
            bounds,
            self._primal_feasibility(form, fit, kkt, claimed),
            dual_coef=dual_coef,
            expansion=expansion,
            feasible=feasible,
            intercept_error=intercept_error,
        )
        return Assessment(
            certificate=certificate,
            alpha=candidate.alpha,
            C=getattr(problem, "C", 1.0),
            expansion=expansion,
            intercept=fit.intercept,
            fitted=expansion.values + fit.b + form.offset,
            slack=slack,
            residuals=form.by_row(kkt.residuals),
            margin_error=(fit.error + intercept_error) * unit,
            on_margin_within=tol * kkt.spread + ROUNDINGS * max(fit.error, intercept_error) * unit,
            at_precision_limit=at_limit,
            relative_excess=fit.excess / unit,
            rho=problem._reported_rho(fit.intercept, fit.rho),
        )

    def _fit(self, form: StandardForm, candidate: Candidate, expansion: Expansion) -> _Constraints:
        values, intercept = expansion.values[form.rows], candidate.intercept
        kinks = form.target - values
        if intercept is None:
            ends = [
                balancing_point(kinks[part], form.bounds[part], form.signs[part], total)
                for part, total in zip(form.parts, form.totals, strict=True)
            ]
            b, rho = (ends[0] + ends[-1]) / 2, (ends[0] - ends[-1]) / 2
            intercept = self._moved(b, expansion, -1, form.offset)
            if candidate.to_store:
                b = self._moved(intercept, expansion, 1, form.offset)
        else:
            b, rho = self._moved(intercept, expansion, 1, form.offset), 0.0
            if form.split:  # −ρ acts as the intercept of one class, whose values are the margins
                ones = np.ones(len(kinks))
                rho = -balancing_point(
                    form.signs * (kinks - b), form.bounds, ones, 2 * form.totals[1]
                )
        problem, present = self.problem, self.problem._present
        if form.split and candidate.rho is not None:
            rho = problem._rho_sign * candidate.rho
        elif problem._rho_sign < 0:
            rho = min(rho, 0.0)

        excess = form.signs * (values + b - form.target) - rho
        errors = expansion.errors[form.rows] + EPS * (abs(b) + abs(rho)) + form.target_error
        unit = problem._scale_of_f(
            expansion.values[present], expansion.errors[present], rho, self.least_spread
        )
        error = float((errors / np.maximum(np.abs(excess), unit))[form.bounds > 0].max())
        return _Constraints(expansion, intercept, b, rho, excess, errors, unit, error)

    def _bounds(self, form: StandardForm, fit: _Constraints, alpha: Floats) -> Bounds:
        """The objectives, and their gap as Σ α·excess₊ + Σ (bounds − α)·ξ + ½‖β − β̂‖²."""
        expansion, excess, errors = fit.expansion, fit.excess, fit.errors
        slack = np.maximum(-excess, 0.0)
        shares = alpha * np.maximum(excess, 0.0) + (form.bounds - alpha) * slack
        prices = sum(form.totals) * fit.b - (form.totals[-1] - form.totals[0]) * fit.rho
        primal = expansion.squared_norm / 2 + float(form.bounds @ slack) + prices
        dual = float((form.signs * alpha) @ form.target) - expansion.repaired_squared / 2
        distance = expansion.distance_squared(1.0) / 2

        # With targets, an optimum of 0 has α = 0, so the rounding of a huge α excuses nothing.
        of_alpha = 0.0 if form.target.any() else errors + expansion.alpha_noise
        of_data = form.target_error + EPS * (abs(form.offset) + abs(fit.b) + abs(fit.rho))
        coarse = ROUNDINGS * (np.zeros(len(alpha)) + of_alpha + of_data)
        unexplained = shares * (np.abs(excess) > coarse)
        height = np.abs(expansion.values[self.problem._present]).max()
        level = height <= ROUNDINGS * expansion.alpha_noise
        size = max(abs(primal), abs(dual))
        if level and max(abs(dual), float(unexplained.sum()) + distance) <= alpha @ coarse:
            # β and the optimum are 0 to rounding, and a ratio of two errors would say nothing.
            gap, floor = 0.0, expansion.alpha_noise / fit.unit
        else:
            # A constraint that holds by less than its rounding error may be broken, at full price.
            unsure = np.clip(errors - excess, 0.0, errors)
            noise = float(alpha @ errors + (form.bounds - alpha) @ (unsure * (excess > -errors)))
            gap, floor = ratio(float(shares.sum()) + distance, size), ratio(noise, size)
        floor = max(fit.error, floor) + EPS
        if floor > self.tol:  # then rounding excuses no difference between the objectives
            gap = max(gap, ratio(abs(primal - dual), size))
        return Bounds(primal, dual, gap, shares, slack, floor)

    def _primal_feasibility(
        self, form: StandardForm, fit: _Constraints, kkt: Multipliers, claimed_slack: Floats | None
    ) -> Finding:
        if self.problem._rho_sign < 0 and fit.rho > 0:
            return math.inf, "the tube has a negative width"
        if claimed_slack is None:
            return 0.0, ""
        slack = np.maximum(-fit.excess, 0.0)
        misstated = np.abs(form.by_variable(claimed_slack) - slack) / np.maximum(slack, fit.unit)
        misstated[form.bounds == 0] = 0.0
        worst = float(misstated.max())
        return worst, "the slack is misstated" + kkt.blame(misstated, worst)


def _repaired(form: StandardForm, alpha: Floats) -> Floats:
    if form.totals == (0.0,):
        return repair(alpha, form.signs, form.bounds)
    parts = zip(form.parts, form.totals, strict=True)
    return np.concatenate([repair_total(alpha[p], form.bounds[p], abs(t)) for p, t in parts])
