"""Running a CVXPY model: solver settings, limits, silence and Ctrl-C."""

import contextlib
import io
import math
import os
import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import cvxpy as cp
import numpy as np
from cvxpy.reductions.solvers.conic_solvers.clarabel_conif import CLARABEL

from convexsvm._base.limits import Stop
from convexsvm._base.process import in_child_process
from convexsvm._base.threads import interruptibly
from convexsvm._formulations.model import Model

T = TypeVar("T")

# Each solver's names for the limits on iterations and seconds, and for its tolerances.
_OPTION_NAMES = {
    "OSQP": ("max_iter", "time_limit", ("eps_abs", "eps_rel")),
    "CLARABEL": ("max_iter", "time_limit", ("tol_gap_abs", "tol_gap_rel", "tol_feas")),
    "SCS": ("max_iters", "time_limit_secs", ("eps_abs", "eps_rel")),
    "HIGHS": ("qp_iteration_limit", "time_limit", ()),
}
# OSQP's polishing needs the right active set, which takes 1e-5 or better. Below 1e-10 it stalls.
_LOOSEST, _TIGHTEST = 1e-5, 1e-10
# With its default of 50 iterations between changes of step size, OSQP can wander for good.
_OSQP = {"polishing": True, "polish_refine_iter": 20, "adaptive_rho_interval": 400}
# Solvers read a time limit of 0 as none.
_SHORTEST_TIME = 1e-6
# OSQP's set-up cannot be interrupted. Past this many entries of a model it may take over half a
# second, so the solve moves to a child process, at the price of that process's start.
_ENTRIES_IN_PROCESS = 500_000
# A child gets this many seconds past the deadline to hand back what it has.
_GRACE = 0.5

# Silencing a solver changes the whole process's output and warnings, so solves take turns.
_turn = threading.Lock()


def _start_afresh() -> None:
    global _turn
    _turn = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)


@dataclass(frozen=True)
class Settings:
    solver: str
    accuracy: float
    max_iter: int
    deadline: float  # on the wall clock, which a child process shares


@dataclass(frozen=True)
class Report:
    """How a run ended. The solver's own opinion of its answer is not worth keeping."""

    steps: int
    stop: Stop


def checked_solver(solver: Any, limited: bool) -> str:
    name = solver.upper() if isinstance(solver, str) else solver
    if name not in ("OSQP", "CLARABEL") and name not in cp.installed_solvers():
        installed = ", ".join(cp.installed_solvers())
        raise ValueError(f"solver must be one of CVXPY's {installed}, but is {solver!r}.")
    if limited and name not in _OPTION_NAMES:
        raise ValueError(
            f"max_iter and time_limit work with {', '.join(_OPTION_NAMES)}, but not with {name}."
        )
    return name


class _WithoutPowerCones(CLARABEL):
    """CVXPY warns of a rounded exponent only if the solver has power cones, and we have none."""

    SUPPORTED_CONSTRAINTS = tuple(
        cone for cone in CLARABEL.SUPPORTED_CONSTRAINTS if cone not in (cp.PowCone3D, cp.PowConeND)
    )

    def name(self) -> str:
        return "CONVEXSVM"


def conic_data(problem: cp.Problem) -> tuple[dict[str, Any], Any, list[Any]]:
    """`get_problem_data` in Clarabel's layout, asked so that CVXPY has nothing to warn of."""
    with np.errstate(all="ignore"):
        # By default CVXPY warns whenever an atom makes it fall back on this backend.
        return problem.get_problem_data(
            _WithoutPowerCones(), ignore_dpp=True, canon_backend="SCIPY", solver_opts={}
        )


@contextlib.contextmanager
def _silence() -> Iterator[None]:
    """OSQP prints even when not verbose, and CVXPY warns of what the certificate will judge."""
    with _turn, contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def run(model: Model, settings: Settings) -> Report:
    """Solve the model, which leaves values in its variables and constraints unless it fails."""
    problem = model.as_problem()
    with _silence():
        try:
            data, chain, inverse = problem.get_problem_data(settings.solver, solver_opts={})
        except cp.SolverError:
            raise ValueError(
                f'solver="{settings.solver}" cannot take this formulation. Use solver="CLARABEL".'
            ) from None

        def call() -> Any:
            return chain.solve_via_data(problem, data, solver_opts=_options(settings))

        with contextlib.suppress(cp.SolverError):
            # OSQP catches Ctrl-C itself and returns. The others would ignore it to the end.
            raw = call() if settings.solver == "OSQP" else interruptibly(call)
            if settings.solver == "OSQP" and raw.info.status == "interrupted":
                signal.raise_signal(signal.SIGINT)
            problem.unpack_results(raw, chain, inverse)

    steps = int(problem.solver_stats.num_iters or 0) if problem.solver_stats else 0
    if time.time() >= settings.deadline:
        return Report(steps, "time_limit")
    return Report(steps, "iteration_limit" if steps >= settings.max_iter else "stalled")


def guarded(
    solve: Callable[[Settings], tuple[T | None, Report]], settings: Settings, entries: int
) -> tuple[T | None, Report]:
    """Build and solve a model of this many entries where Ctrl-C and the deadline can reach it."""
    if entries <= _ENTRIES_IN_PROCESS:
        return solve(settings)
    seconds = max(settings.deadline - time.time(), 0.0) + _GRACE
    try:
        return in_child_process(solve, settings, seconds=seconds)
    except TimeoutError:
        return None, Report(0, "time_limit")


def _options(settings: Settings) -> dict[str, Any]:
    if settings.solver not in _OPTION_NAMES:
        return {}
    iterations, seconds, tolerances = _OPTION_NAMES[settings.solver]
    accuracy = min(max(settings.accuracy, _TIGHTEST), _LOOSEST)
    options: dict[str, Any] = {iterations: settings.max_iter}
    # An interior-point method gains its last digits in a step or two.
    options |= dict.fromkeys(tolerances, _TIGHTEST if settings.solver == "CLARABEL" else accuracy)
    if math.isfinite(settings.deadline):
        options[seconds] = max(settings.deadline - time.time(), _SHORTEST_TIME)
    if settings.solver == "OSQP":
        options |= _OSQP
    return options
