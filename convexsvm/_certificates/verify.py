"""`verify`: the certificate of any answer."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from convexsvm._base.arrays import Floats, dense
from convexsvm._base.inputs import as_matrix, as_number, as_vector
from convexsvm._base.threads import single_threaded_blas, thread_count
from convexsvm._certificates.design import ScoringDesign
from convexsvm._certificates.judge import Judge
from convexsvm._certificates.margin import MarginJudge
from convexsvm._certificates.scoring import Scoring, certify_scoring
from convexsvm._certificates.standard import StandardJudge
from convexsvm._kernels.devices import Device
from convexsvm._kernels.formulas import Linear
from convexsvm._problems.certificate import Certificate
from convexsvm._problems.data import KernelProblem
from convexsvm._problems.margin import BinaryProblem
from convexsvm._problems.model_solution import ModelSolution
from convexsvm._problems.nu import OneClass
from convexsvm._problems.regression import RegressionProblem
from convexsvm._problems.scoring import PenalizedASR
from convexsvm._problems.solutions import (
    KernelSolution,
    OneClassSolution,
    RegressionSolution,
    ScoringSolution,
    Solution,
)
from convexsvm._problems.standard import StandardProblem

DEFAULT_TOL = 1e-8


class SelfJudging(ABC):
    """A `Formulation`, as this layer knows it."""

    @abstractmethod
    def _verify(self, alpha: Any, intercept: Any, coef: Any, tol: float | None) -> Certificate: ...


def verify(
    problem: KernelProblem | PenalizedASR | SelfJudging,
    alpha: Any,
    intercept: float | None = None,
    *,
    coef: Any = None,
    tol: float | None = None,
) -> Certificate:
    """Judge any answer from the problem's data alone, in float64.

    Parameters
    ----------
    problem : problem or Formulation
        Any problem, or a model as it now stands.
    alpha : solution or array-like
        A solution, or one multiplier ≥ 0 per row. For a regression, two per row, or their
        difference `dual_coef`. For a `PenalizedASR`, the scores, of shape (classes, L).
    intercept : float, default=None
        The constant b. By default, the best one for this α.
    coef : array-like of shape (features,) or (features, L), default=None
        β, for the linear kernel or a `PenalizedASR`. By default it is built from α, which on
        unscaled data can lose too many digits to certify, or is the regression of the scores. With
        `l1` it must be given.
    tol : float, default=None
        In (0, 1). By default the solution's own, or else 1e-8.

    Returns
    -------
    Certificate
        A wrong answer raises nothing: its certificate is not `satisfied`, and `reason` says why.

    Raises
    ------
    ValueError
        If the answer is of the wrong kind or shape for the problem, or is not finite.
    """
    if isinstance(problem, SelfJudging):
        return problem._verify(alpha, intercept, coef, tol)
    check_problem(problem)
    if isinstance(alpha, ModelSolution):
        raise ValueError("This is the solution of a changed model. Call verify(model, solution).")
    if hasattr(alpha, "fit"):
        raise ValueError(
            f"verify takes a solution or multipliers, but got the estimator {type(alpha).__name__}."
            " For a fitted SVM, call audit(estimator, X, y)."
        )
    if isinstance(alpha, Solution):
        if intercept is not None or coef is not None:
            raise ValueError(
                "A solution has its own intercept and coef. To change one, pass solution.alpha."
            )
        kinds = (
            (ScoringSolution, PenalizedASR),
            (RegressionSolution, RegressionProblem),
            (OneClassSolution, OneClass),
        )
        if any(isinstance(alpha, answer) != isinstance(problem, kind) for answer, kind in kinds):
            name = type(problem).__name__
            article = "an" if name.startswith("E") else "a"
            raise ValueError(f"A {type(alpha).__name__} cannot answer {article} {name}.")
        tol = alpha.certificate.tol if tol is None else tol
    tol = as_tolerance(DEFAULT_TOL if tol is None else tol)
    if isinstance(problem, PenalizedASR):
        if intercept is not None:
            raise ValueError("A PenalizedASR has no intercept. Pass the scores, and coef by name.")
        return _verify_scoring(problem, alpha, coef, tol)
    with single_threaded_blas():
        return verify_machine(problem, alpha, intercept, coef, tol)


def check_problem(problem: Any) -> None:
    if isinstance(problem, KernelProblem | PenalizedASR):
        return
    remedy = "State one from the data first, such as SoftMargin(X, y)."
    if isinstance(problem, Solution):
        remedy = "Pass the problem that this is the answer to."
    elif hasattr(problem, "fit"):
        remedy = "An estimator is solved by its fit(X, y), and judged by audit(estimator, X, y)."
    raise ValueError(
        "problem must be a HardMargin, SlackBudget, SoftMargin, NuMargin, EpsilonRegression, "
        f"NuRegression, OneClass or PenalizedASR, but is of type {type(problem).__name__}. {remedy}"
    )


def as_tolerance(tol: Any) -> float:
    # The relative gap of α = 0 is 1, so a tolerance of 1 or more could pass anything.
    if as_number(tol, "tol", above=0) >= 1:
        raise ValueError(f"tol is relative and must be below 1, but is {tol!r}.")
    return float(tol)


def judge_for(
    problem: KernelProblem, tol: float, n_threads: int, device: Device | None = None
) -> Judge:
    kind = StandardJudge if isinstance(problem, StandardProblem) else MarginJudge
    return kind(problem, tol, n_threads, problem._operator(n_threads, device))


def as_alpha(values: Any, name: str, shape: tuple[int, ...]) -> Floats:
    """Multipliers of the given shape. Two per row may come as their difference."""
    if len(shape) == 1:
        return as_vector(values, name, shape[0])
    if np.ndim(values) != 2:
        signed = as_vector(values, name, shape[0])
        return np.maximum(np.column_stack([signed, -signed]), 0.0)
    if np.shape(values) != shape:
        raise ValueError(f"{name} must have shape {shape}, but has shape {np.shape(values)}.")
    return dense(as_matrix(values, name))


def verify_machine(
    problem: KernelProblem,
    alpha: Any,
    intercept: Any,
    coef: Any,
    tol: float,
    rho: float | None = None,
) -> Certificate:
    (n_rows, n_features), linear, slack = problem.X.shape, problem.kernel == Linear(), None
    shape = (n_rows, 2) if isinstance(problem, RegressionProblem) else (n_rows,)
    solution = alpha if isinstance(alpha, KernelSolution) else None
    alpha = as_alpha(alpha if solution is None else solution.alpha, "alpha", shape)
    if solution is not None:
        intercept, slack, rho = solution.intercept, solution.slack, solution.rho
        coef = solution.coef if linear else None
        if isinstance(problem, BinaryProblem):
            # Its f is built from its own labels. Under the opposite label, that is a negative α.
            alpha = np.where(solution.dual_coef * problem.signs < 0, -np.abs(alpha), alpha)
    if intercept is not None:
        intercept = float(as_vector(np.ravel(intercept), "intercept", 1, "classifier")[0])
    if coef is not None:
        if not linear:
            raise ValueError(f"coef applies only to the linear kernel, not to {problem.kernel}.")
        coef = as_vector(np.ravel(dense(coef)), "coef", n_features, "feature")
    judge = judge_for(problem, tol, thread_count(None))
    return judge.assess(alpha, intercept, coef, slack=slack, rho=rho, to_store=False).certificate


def _verify_scoring(problem: PenalizedASR, scores: Any, coef: Any, tol: float) -> Certificate:
    n_scores, eigenvalues = problem._n_scores, None
    if isinstance(scores, ScoringSolution):
        scores, coef, eigenvalues = scores.scores, scores.coef, scores.eigenvalues
    scores = _of_shape(scores, "scores", len(problem.classes), "class", n_scores)
    if eigenvalues is not None:
        eigenvalues = as_vector(eigenvalues, "eigenvalues", n_scores, "score")
    if coef is None and problem.l1 > 0:
        raise ValueError("With l1 the scores alone do not give the answer. Pass coef as well.")
    design = ScoringDesign(problem)
    if coef is None:
        coef = design.solve(design.R @ scores)
    else:
        coef = _of_shape(coef, "coef", problem.X.shape[1], "feature", n_scores)
    return certify_scoring(design, Scoring(scores, coef, eigenvalues), tol)


def _of_shape(values: Any, name: str, n_rows: int, one_per: str, n_scores: int) -> Floats:
    if np.shape(values) != (n_rows, n_scores):
        raise ValueError(
            f"{name} must have a row per {one_per} and a column per score, so shape "
            f"{(n_rows, n_scores)}, but has shape {np.shape(values)}."
        )
    return dense(as_matrix(values, name))
