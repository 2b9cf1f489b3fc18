"""The methods for kernel machines: a first stage, the exact finish, and the solution."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from convexsvm._base.arrays import Floats
from convexsvm._base.limits import Stop
from convexsvm._conic.settings import solver_name, solver_settings
from convexsvm._machines.certificate.certifier import Certifier
from convexsvm._machines.certificate.margin import MarginCertifier
from convexsvm._machines.certificate.standard import StandardCertifier
from convexsvm._machines.pipeline.linear import trial_steps
from convexsvm._machines.pipeline.margin_steps import MarginSteps
from convexsvm._machines.pipeline.standard_steps import StandardSteps
from convexsvm._machines.pipeline.steps import Outcome, Steps
from convexsvm._machines.problems.solutions import KernelSolution
from convexsvm._results.options import Run

if TYPE_CHECKING:
    from convexsvm._conic.backend import Report, Settings
    from convexsvm._machines.formulations.driver import Answer

ModelSolver: TypeAlias = Callable[["Settings"], tuple["Answer | None", "Report"]]

# Up to this many rows the exact finish is cheap, and always follows SMO.
ALWAYS_FINISHED = 1000
# Polishing leaves multipliers of this share of the largest, or less, where it means 0.
_POLISHED_ZERO = 1e-13
# An answer with larger residuals is worth the further care that the separate stages take.
_EXACT_ENOUGH = 1e-10


def _steps_for(certifier: Certifier, run: Run) -> Steps:
    if isinstance(certifier, StandardCertifier):
        return StandardSteps(certifier, run)
    assert isinstance(certifier, MarginCertifier)
    return MarginSteps(certifier, run)


def solve_by_smo(certifier: Certifier, run: Run, warm_start: Any) -> KernelSolution:
    problem, steps, finish = certifier.problem, _steps_for(certifier, run), run.options.finish
    alpha = steps.warm_alpha(warm_start)
    small = len(problem._present) <= ALWAYS_FINISHED
    if (outcome := steps.without_solver(check_budget=small)) is not None:
        return steps.solution(outcome)

    if small and finish and not run.options.reports_stages:
        run.begin("smo")
        if (outcome := steps.in_one_stage(alpha)) is not None:
            run.end(outcome.assessment.certificate)
            if (
                outcome.assessment.certificate.satisfied
                and outcome.assessment.error <= _EXACT_ENOUGH
            ):
                return steps.solution(outcome)
            alpha = outcome.assessment.alpha

    def smo_stage(alpha: Floats, finish_follows: bool) -> Outcome:
        run.begin("smo")
        outcome = steps.by_smo(alpha, finish_follows=finish_follows)
        run.end(outcome.assessment.certificate)
        return outcome

    outcome = smo_stage(alpha, finish)
    unsolved = not outcome.assessment.certificate.satisfied
    if finish and (small or unsolved):
        outcome = finish_stage(steps, outcome, rough=False)
        if outcome.stop == "stalled" and not steps.can_finish(outcome.assessment):
            outcome = _better(outcome, smo_stage(outcome.assessment.alpha, False))
    return _confirmed(steps, outcome)


def solve_linear(certifier: Certifier, run: Run, warm_start: Any) -> KernelSolution:
    """By the interior-point method, or under `"auto"` by SMO if a short trial is enough."""
    steps, tries_smo = _steps_for(certifier, run), run.method == "auto"
    small = len(certifier.problem._present) <= ALWAYS_FINISHED
    alpha = steps.warm_alpha(warm_start) if tries_smo else None
    run.method = "smo" if tries_smo else "interior_point"
    if (outcome := steps.without_solver(check_budget=small)) is not None:
        return steps.solution(outcome)

    if alpha is not None:
        run.begin("smo")
        with run.limits.at_most(trial_steps(certifier)):
            outcome = steps.by_smo(alpha, finish_follows=True)
        run.end(outcome.assessment.certificate)
        if outcome.assessment.certificate.satisfied or run.limits.reached():
            return _confirmed(steps, outcome)

    run.method = "interior_point"
    run.begin("interior_point")
    found = steps.by_interior_point()
    outcome = found if outcome is None else _better(outcome, found)
    run.end(outcome.assessment.certificate)
    del found, alpha  # their arrays would add to the peak of the finish
    if run.options.finish and (small or not outcome.assessment.certificate.satisfied):
        outcome = finish_stage(steps, outcome, rough=False)
    return _confirmed(steps, outcome)


def solve_by_cvxpy(certifier: Certifier, run: Run, solve_model: ModelSolver) -> KernelSolution:
    problem, steps, limits = certifier.problem, _steps_for(certifier, run), run.limits
    if (outcome := steps.without_solver(check_budget=True)) is not None:
        return steps.solution(outcome)

    run.begin(solver_name(run).lower())
    upper = steps.upper_bounds()
    alpha, coef = np.zeros_like(upper), None
    stop: Stop | None = limits.reached()
    if stop is None:
        answer, report = solve_model(solver_settings(run))
        limits.spend(report.steps)
        stop = report.stop
        if answer is not None and all(np.isfinite(a).all() for a in answer if a is not None):
            alpha[problem._present], coef = answer
            alpha = np.where(alpha > _POLISHED_ZERO * alpha.max(), np.clip(alpha, 0.0, upper), 0.0)
    outcome = Outcome(steps.to_return(certifier.assess(alpha, coef=coef)), stop)
    run.end(outcome.assessment.certificate)
    if run.options.finish:
        outcome = finish_stage(steps, outcome, rough=True)
    return _confirmed(steps, outcome)


def finish_stage(steps: Steps, start: Outcome, *, rough: bool) -> Outcome:
    run = steps.run
    if stop := run.limits.reached():
        return Outcome(start.assessment, stop)
    run.begin("finish")
    outcome = _better(start, steps.by_finish(start.assessment, rough=rough))
    run.end(outcome.assessment.certificate)
    return outcome


def _better(earlier: Outcome, later: Outcome) -> Outcome:
    """The later answer, unless it is not certified and the earlier one came closer."""
    old, new = earlier.assessment, later.assessment
    exact = later.stop == "converged" and not old.certificate.satisfied
    keep_new = new.certificate.satisfied or exact or new.shortfall <= old.shortfall
    if keep_new:
        return later
    at_limit = new.at_precision_limit and later.stop in ("converged", "stalled")
    return Outcome(old, "precision_limit" if at_limit else later.stop)


def _confirmed(steps: Steps, outcome: Outcome) -> KernelSolution:
    if not steps.run.limits.reached():
        steps.confirm(outcome)
    return steps.solution(outcome)
