"""The certificate of a caller's answer to a kernel machine."""

from typing import Any

import numpy as np

from convexsvm._base.arrays import Floats, dense
from convexsvm._base.inputs import as_matrix, as_vector
from convexsvm._base.threads import thread_count
from convexsvm._kernels.formulas import Linear
from convexsvm._kernels.gpu.devices import Device
from convexsvm._machines.certificate.judge import Judge
from convexsvm._machines.certificate.margin import MarginJudge
from convexsvm._machines.certificate.standard import StandardJudge
from convexsvm._machines.problems.kernel_problem import KernelProblem
from convexsvm._machines.problems.margin import BinaryProblem
from convexsvm._machines.problems.regression import RegressionProblem
from convexsvm._machines.problems.solutions import KernelSolution
from convexsvm._machines.problems.standard import StandardProblem
from convexsvm._results.certificate import Certificate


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
