"""A run's settings for a CVXPY solver. Importing this does not load CVXPY."""

import time
from typing import TYPE_CHECKING

from convexsvm._results.options import Run

if TYPE_CHECKING:
    from convexsvm._conic.backend import Settings

# Iterations when `max_iter` is not given. The exact finish needs only a rough start.
_ITERATIONS_BEFORE_FINISH = 4000
_ITERATIONS_ALONE = 20_000
_MOST_ITERATIONS = 2**31 - 1  # solvers count in 32 bits
# A solver is asked for this many times `tol`, since polishing ends far below its tolerance.
_POLISHING_GAIN = 10


def solver_name(run: Run) -> str:
    from convexsvm._conic.backend import checked_solver

    options = run.options
    limited = options.max_iter is not None or options.time_limit is not None
    solver = checked_solver(options.solver, limited)
    # ‖β‖ ≤ 1 is a cone, which OSQP cannot take.
    return "CLARABEL" if run.method == "max_margin" and solver == "OSQP" else solver


def solver_settings(run: Run, accuracy: float | None = None) -> "Settings":
    """`accuracy` is the tolerance to ask of the solver, by default what `tol` needs."""
    from convexsvm._conic.backend import Settings

    options, limits = run.options, run.limits
    if accuracy is None:
        accuracy = _POLISHING_GAIN * options.tol
    alone = _ITERATIONS_ALONE if options.max_iter is None else _MOST_ITERATIONS
    iterations = limits.steps_left(_ITERATIONS_BEFORE_FINISH if options.finish else alone)
    return Settings(solver_name(run), accuracy, iterations, time.time() + limits.seconds_left())
