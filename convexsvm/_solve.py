"""`solve`: choose a method, run it, and warn if its answer is not certified."""

import warnings
from functools import partial
from typing import Any, overload

from sklearn.exceptions import ConvergenceWarning

from convexsvm._base.threads import single_threaded_blas
from convexsvm._certificates.design import ScoringDesign
from convexsvm._certificates.verify import DEFAULT_TOL, SelfJudging, check_problem, judge_for
from convexsvm._cluster.shards import RemoteMatrix
from convexsvm._kernels.formulas import Linear
from convexsvm._methods.cvxpy_stage import check_size
from convexsvm._methods.linear import check_interior_point, is_tall_and_linear
from convexsvm._methods.options import DEFAULT_CACHE_SIZE, Options, Run
from convexsvm._methods.scoring import solve_scoring
from convexsvm._methods.stages import solve_by_cvxpy, solve_by_smo, solve_linear
from convexsvm._problems.data import KernelProblem
from convexsvm._problems.margin import HardMargin, SlackBudget
from convexsvm._problems.scoring import PenalizedASR
from convexsvm._problems.solutions import KernelSolution, ScoringSolution, Solution

CVXPY_METHODS = ("primal", "dual", "max_margin")
SMO_METHODS = ("smo", "auto")

_ADVICE = {
    "iteration_limit": "Raise max_iter.",
    "time_limit": "Raise time_limit.",
    "precision_limit": "float64 cannot resolve this problem any further.",
    "stalled": "Standardise X, or try another method.",
}


def methods_for(problem: KernelProblem | PenalizedASR) -> tuple[str, ...]:
    if isinstance(problem, PenalizedASR):
        return ("primal",) if problem.l1 > 0 else ("primal", "eigen")
    literal = ("max_margin",) * isinstance(problem, HardMargin | SlackBudget)
    linear = isinstance(problem.kernel, Linear) and not isinstance(problem.X, RemoteMatrix)
    interior = ("interior_point",) * linear
    return "primal", "dual", "smo", *interior, *literal


@overload
def solve(problem: KernelProblem, method: str = ..., **options: Any) -> KernelSolution: ...
@overload
def solve(problem: PenalizedASR, method: str = ..., **options: Any) -> ScoringSolution: ...
def solve(  # type: ignore[misc]
    problem: KernelProblem | PenalizedASR,
    method: str = "auto",
    *,
    tol: float = DEFAULT_TOL,
    finish: bool = True,
    solver: str = "OSQP",
    warm_start: Any = None,
    max_iter: int | None = None,
    time_limit: float | None = None,
    max_size: int | None = None,
    cache_size: float = DEFAULT_CACHE_SIZE,
    n_jobs: int | None = None,
    device: str = "cpu",
    progress: bool = False,
) -> KernelSolution | ScoringSolution:
    """Solve a problem, and certify the answer from its data.

    Parameters
    ----------
    problem : problem
        A `HardMargin`, `SlackBudget`, `SoftMargin`, `NuMargin`, `OneClass`, `EpsilonRegression`,
        `NuRegression` or `PenalizedASR`. All but the last are kernel machines.
    method : str, default="auto"
        - "auto": the fastest for this problem.
        - "smo": sequential minimal optimisation, for a kernel machine.
        - "interior_point": for a kernel machine with the linear kernel.
        - "primal": the primal in CVXPY.
        - "dual": the dual of a kernel machine in CVXPY.
        - "max_margin": max M with ‖β‖ ≤ 1 in CVXPY, for a `HardMargin` or a `SlackBudget`.
        - "eigen": the closed form of a `PenalizedASR` without `l1`.
    tol : float, default=1e-8
        The most that the relative duality gap and each KKT residual may be.
    finish : bool, default=True
        Whether the exact finish may follow. False returns the first solver's own answer.
    solver : str, default="OSQP"
        The solver of a CVXPY method, such as "CLARABEL". "max_margin" takes Clarabel in place of
        OSQP.
    warm_start : KernelSolution or array of the shape of `alpha`, default=None
        Where SMO starts: a solution or an α on the same rows, perhaps for another C.
    max_iter : int, default=None
        The most steps over all stages: iterations, pair updates and pivots.
    time_limit : float, default=None
        Seconds after which to stop. Certifying the answer so far comes on top.
    max_size : int, default=None
        The most rows to give to CVXPY, in place of the default limit.
    cache_size : float, default=1000
        The most MB of kernel rows that SMO keeps.
    n_jobs : int, default=None
        Threads for kernel values. None is every core that the process may use, up to
        `OMP_NUM_THREADS`.
    device : {"cpu", "cuda"}, default="cpu"
        Where SMO and its certificate compute kernel values.
    progress : bool, default=False
        Whether to show a bar with the current gap.

    Returns
    -------
    KernelSolution, RegressionSolution, OneClassSolution or ScoringSolution
        The best answer found, with its `status` and its `certificate`.

    Raises
    ------
    InfeasibleError
        If no point meets the constraints. For a hard margin it is a `NotSeparableError`.
    ValueError
        If the method cannot take the problem, or if ν is too small to leave a margin.

    Warns
    -----
    sklearn.exceptions.ConvergenceWarning
        If the answer does not satisfy its certificate.
    """
    if isinstance(problem, SelfJudging):
        raise ValueError("problem is a Formulation, which solves itself. Call model.solve().")
    check_problem(problem)
    options = Options.checked(
        tol=tol,
        finish=finish,
        solver=solver,
        max_iter=max_iter,
        time_limit=time_limit,
        max_size=max_size,
        cache_size=cache_size,
        n_jobs=n_jobs,
        device=device,
    )
    method = prepared_method(problem, method, options)
    if warm_start is not None and method not in SMO_METHODS:
        raise ValueError(f'warm_start applies to method="smo", not to method="{method}".')
    if method not in CVXPY_METHODS and solver != "OSQP":
        raise ValueError(
            f'solver={solver!r} applies to the CVXPY methods, such as method="primal", '
            f'not to method="{method}".'
        )

    run = Run(method, options)
    solution: KernelSolution | ScoringSolution
    with run.limits.progress_bar(progress):
        if isinstance(problem, PenalizedASR):
            solution = solve_scoring(ScoringDesign(problem), run)
        else:
            solution = solve_machine(problem, run, warm_start)
    warn_if_short(solution, options)
    return solution


def solve_quietly(problem: KernelProblem, method: str = "auto", **given: Any) -> KernelSolution:
    """`solve` without its warning, for a caller that reads the certificate itself."""
    options = Options.checked(tol=DEFAULT_TOL, **given)
    return solve_machine(problem, Run(prepared_method(problem, method, options), options), None)


def advice_for(status: str) -> str:
    return _ADVICE.get(status, "")


def warn_if_short(solution: Solution, options: Options) -> None:
    if solution.certificate.satisfied:
        return
    advice = advice_for(solution.status)
    if not options.finish and solution.status != "time_limit" and options.max_iter is None:
        advice = "finish=True would add the exact finish."
    warnings.warn(
        f'method="{solution.method}" stopped with status "{solution.status}", short of '
        f"tol={options.tol:g}. {solution.certificate.reason} {advice}".rstrip(),
        ConvergenceWarning,
        stacklevel=3,
    )


def checked_method(problem: KernelProblem | PenalizedASR, method: Any) -> str:
    """The method's name. It stays "auto" where only a trial can choose."""
    if method == "auto":
        if isinstance(problem, PenalizedASR):
            return methods_for(problem)[-1]
        return "auto" if is_tall_and_linear(problem) else "smo"
    if method == "eigen" and isinstance(problem, PenalizedASR) and problem.l1 > 0:
        raise ValueError('With l1 there is no closed form, so method must be "primal" or "auto".')
    if method == "interior_point" and not isinstance(problem, PenalizedASR):
        check_interior_point(problem)
    if method not in methods_for(problem):
        known = ", ".join(f'"{name}"' for name in methods_for(problem))
        raise ValueError(
            f'method for a {type(problem).__name__} must be {known} or "auto", but is {method!r}.'
        )
    return method


def prepared_method(problem: KernelProblem | PenalizedASR, method: Any, options: Options) -> str:
    """The checked method, once it is known to take this problem with these options."""
    method = checked_method(problem, method)
    if options.device is not None and method not in SMO_METHODS:
        raise ValueError(
            f'device="cuda" applies to method="smo", not to method="{method}", which runs on the '
            "CPU alone."
        )
    if method in CVXPY_METHODS:
        check_size(problem, options.max_size)
        # Before the clock starts, so that the stage's time is the solver's.
        from convexsvm._formulations import driver  # noqa: F401
    return method


@single_threaded_blas()
def solve_machine(problem: KernelProblem, run: Run, warm_start: Any) -> KernelSolution:
    judge = judge_for(problem, run.options.tol, run.options.n_threads, run.options.device)
    if run.method == "smo":
        return solve_by_smo(judge, run, warm_start)
    if run.method in ("interior_point", "auto"):
        return solve_linear(judge, run, warm_start)
    from convexsvm._formulations import driver

    driver.require_semidefinite(judge)
    return solve_by_cvxpy(judge, run, partial(driver.solve_scaled, judge, run.method))
