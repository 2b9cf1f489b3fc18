"""What the CVXPY methods share and can decide without loading CVXPY: sizes and settings."""

import time
from typing import TYPE_CHECKING

from convexsvm._cluster.shards import RemoteMatrix, not_by_blocks
from convexsvm._kernels.formulas import Linear
from convexsvm._methods.options import Run
from convexsvm._problems.data import KernelProblem
from convexsvm._problems.scoring import PenalizedASR

if TYPE_CHECKING:
    from convexsvm._formulations.backend import Settings

# A dense model of 2,000 × 2,000 takes OSQP about a minute and a gigabyte.
_MACHINE_ENTRIES = 2000 * 2000
# Each row is a constraint as well, so few features do not make up for any number of rows.
_MACHINE_ROWS = 10_000
# The regression has no inequalities, so OSQP needs few iterations and can take more.
_REGRESSION_ENTRIES = 10_000_000
# Iterations when `max_iter` is not given. The exact finish needs only a rough start.
_ITERATIONS_BEFORE_FINISH = 4000
_ITERATIONS_ALONE = 20_000
_MOST_ITERATIONS = 2**31 - 1  # solvers count in 32 bits
# A solver is asked for this many times `tol`, since polishing ends far below its tolerance.
_POLISHING_GAIN = 10


def default_max_size(problem: KernelProblem | PenalizedASR) -> int:
    """The most rows that CVXPY is given by default, for a problem of this kind and width."""
    n_features = problem.X.shape[1]
    if isinstance(problem, PenalizedASR):
        penalty_rows = n_features * (problem.omega is not None)
        return max(_REGRESSION_ENTRIES // (n_features * len(problem.classes)) - penalty_rows, 0)
    square = int(_MACHINE_ENTRIES**0.5)
    if problem.kernel != Linear():
        return square
    return max(square, min(_MACHINE_ROWS, _MACHINE_ENTRIES // n_features))


def check_size(
    problem: KernelProblem | PenalizedASR, max_size: int | None, *, as_given: bool = False
) -> None:
    """Refuse what is too large for CVXPY. A model `as_given` does not have its rows condensed."""
    if isinstance(problem.X, RemoteMatrix):
        raise not_by_blocks('CVXPY, unlike method="smo",')
    rows = len(problem._present)
    limit = default_max_size(problem) if max_size is None else max_size
    remedy = 'Use SMO (method="smo"), which is much faster'
    if isinstance(problem, PenalizedASR):
        if not as_given and problem.X.shape[1] + len(problem.classes) <= limit:
            return
        remedy = "Use fewer features" if problem.l1 else 'Use method="eigen", which is much faster'
    if rows > limit:
        raise ValueError(
            f"This problem is too large for CVXPY: it has {rows} rows, and the limit is {limit}. "
            f"{remedy}, or raise the limit with max_size={rows}."
        )


def solver_name(run: Run) -> str:
    from convexsvm._formulations.backend import checked_solver

    options = run.options
    limited = options.max_iter is not None or options.time_limit is not None
    solver = checked_solver(options.solver, limited)
    # ‖β‖ ≤ 1 is a cone, which OSQP cannot take.
    return "CLARABEL" if run.method == "max_margin" and solver == "OSQP" else solver


def solver_settings(run: Run, accuracy: float | None = None) -> "Settings":
    """`accuracy` is the tolerance to ask of the solver, by default what `tol` needs."""
    from convexsvm._formulations.backend import Settings

    options, limits = run.options, run.limits
    if accuracy is None:
        accuracy = _POLISHING_GAIN * options.tol
    alone = _ITERATIONS_ALONE if options.max_iter is None else _MOST_ITERATIONS
    iterations = limits.steps_left(_ITERATIONS_BEFORE_FINISH if options.finish else alone)
    return Settings(solver_name(run), accuracy, iterations, time.time() + limits.seconds_left())
