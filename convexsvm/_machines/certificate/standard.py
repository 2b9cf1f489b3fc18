"""The certificate of a problem in standard form: ν margins, regression and one class."""

import math
from dataclasses import dataclass, replace

import numpy as np

from convexsvm._base.arrays import EPS, Floats, Indices, Matrix, typical
from convexsvm._base.lazy import cached_property
from convexsvm._machines.certificate.bounds import Bounds, balancing_point, repair, repair_total
from convexsvm._machines.certificate.expansion import Expansion
from convexsvm._machines.certificate.judge import (
    AT_PRECISION,
    TIDIED_SLACK,
    Assessment,
    Candidate,
    Judge,
)
from convexsvm._machines.certificate.kkt import ROUNDINGS, Equality, Multipliers
from convexsvm._machines.problems.nu import NuMargin, OneClass
from convexsvm._machines.problems.regression import NuRegression, RegressionProblem
from convexsvm._machines.problems.standard import StandardForm, StandardProblem
from convexsvm._results.verdict import Finding, ratio

# Stands in for a margin of 0, and leaves room to divide by it.
_LEAST_UNIT = 1e-200
# Rows are compared this many at a time. The first batch nearly always shows a difference.
_ROWS_COMPARED = 256


@dataclass(frozen=True)
class _Fit:
    """A candidate's f, seen from each constraint of the standard form."""

    expansion: Expansion
    intercept: float  # as the caller sees it
    b: float  # of the standard form, about the operator's centre
    rho: float  # of the standard form, so −ε for a tube
    excess: Floats  # by how much each constraint holds without slack
    errors: Floats  # the rounding error of that
    unit: float  # what is to this f as 1 is to that of a soft margin
    error: float  # the worst of `errors`, over the unit or a larger excess


class StandardJudge(Judge):
    problem: StandardProblem

    @cached_property
    def least_spread(self) -> float:
        """For one class, what a typical multiplier does to f, which may be level on every row."""
        problem = self.problem
        if not isinstance(problem, OneClass):
            return 0.0
        squared = self.radius**2
        if _is_one_point(problem.X, problem._present):  # which has no distances
            squared = typical(np.abs(self.operator[problem._present].diagonal()))
        return problem.nu * typical(problem._weights) * squared

    def _assess(self, candidate: Candidate) -> Assessment:
        problem = self.problem
        alpha, rho = candidate.alpha, candidate.rho
        if rho or not (isinstance(problem, NuRegression) and problem._leaves_unspent(alpha)):
            return self._assess_in(problem._form, candidate)
        # Only a tube of width 0 lets the sum of α fall short. Or that is the candidate's error.
        closed = self._assess_in(problem._form_without_tube, candidate)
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
        dust = np.minimum(ROUNDINGS * fit.errors, TIDIED_SLACK * tol * unit) * (form.bounds > 0)
        slack = form.by_row(np.where(bounds.slack > dust, bounds.slack, 0.0))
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
            rho=self._reported_rho(fit),
        )

    def _fit(self, form: StandardForm, candidate: Candidate, expansion: Expansion) -> _Fit:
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
        tube = isinstance(self.problem, NuRegression)
        if form.split and candidate.rho is not None:
            rho = -candidate.rho if tube else candidate.rho
        elif tube:
            rho = min(rho, 0.0)

        excess = form.signs * (values + b - form.target) - rho
        errors = expansion.errors[form.rows] + EPS * (abs(b) + abs(rho)) + form.target_error
        unit = self._unit(expansion, rho)
        error = float((errors / np.maximum(np.abs(excess), unit))[form.bounds > 0].max())
        return _Fit(expansion, intercept, b, rho, excess, errors, unit, error)

    def _reported_rho(self, fit: _Fit) -> float | None:
        if isinstance(self.problem, OneClass):
            return 0.0 - fit.intercept
        if isinstance(self.problem, NuRegression):
            return 0.0 - fit.rho
        return fit.rho if isinstance(self.problem, NuMargin) else None

    def _unit(self, expansion: Expansion, rho: float) -> float:
        problem = self.problem
        if isinstance(problem, RegressionProblem):
            return problem._spread
        if isinstance(problem, NuMargin):
            return max(abs(rho), float(expansion.errors[problem._present].max()), _LEAST_UNIT)
        # Quartiles, so that one far row does not make every other error look small.
        values = np.sort(expansion.values[problem._present])
        return max(
            float(values[-1 - len(values) // 4] - values[len(values) // 4]), self.least_spread
        )

    def _bounds(self, form: StandardForm, fit: _Fit, alpha: Floats) -> Bounds:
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
        self, form: StandardForm, fit: _Fit, kkt: Multipliers, claimed_slack: Floats | None
    ) -> Finding:
        if isinstance(self.problem, NuRegression) and fit.rho > 0:
            return math.inf, "the tube has a negative width"
        if claimed_slack is None:
            return 0.0, ""
        slack = np.maximum(-fit.excess, 0.0)
        misstated = np.abs(form.by_variable(claimed_slack) - slack) / np.maximum(slack, fit.unit)
        misstated[form.bounds == 0] = 0.0
        worst = float(misstated.max())
        return worst, "the slack is misstated" + kkt.blame(misstated, worst)

    def _advice(self, *, intercept_limits: bool) -> str:
        if isinstance(self.problem, RegressionProblem):
            return "Standardise X, centre y or lower C"
        return "Standardise X or raise nu"


def _repaired(form: StandardForm, alpha: Floats) -> Floats:
    if form.totals == (0.0,):
        return repair(alpha, form.signs, form.bounds)
    parts = zip(form.parts, form.totals, strict=True)
    return np.concatenate([repair_total(alpha[p], form.bounds[p], abs(t)) for p, t in parts])


def _is_one_point(X: Matrix, rows: Indices) -> bool:
    """Whether these rows are all equal. Neighbouring batches share a row."""
    starts = range(0, len(rows), _ROWS_COMPARED)
    batches = (X[rows[start : start + _ROWS_COMPARED + 1]] for start in starts)
    return not any((batch.max(axis=0) != batch.min(axis=0)).sum() for batch in batches)
