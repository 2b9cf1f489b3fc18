"""The certificate of a caller's answer to a kernel machine."""

from typing import Any

import numpy as np

from convexsvm._base.arrays import dense
from convexsvm._base.inputs import as_vector
from convexsvm._base.threads import thread_count
from convexsvm._kernels.formulas import Linear
from convexsvm._kernels.gpu.devices import Device
from convexsvm._machines.certificate.certifier import Certifier
from convexsvm._machines.certificate.margin import MarginCertifier
from convexsvm._machines.certificate.standard import StandardCertifier
from convexsvm._machines.problems.kernel_problem import KernelProblem, as_alpha
from convexsvm._machines.problems.solutions import KernelSolution
from convexsvm._machines.problems.standard import StandardProblem
from convexsvm._results.certificate import Certificate


def certifier_for(
    problem: KernelProblem, tol: float, n_threads: int, device: Device | None = None
) -> Certifier:
    kind = StandardCertifier if isinstance(problem, StandardProblem) else MarginCertifier
    return kind(problem, tol, n_threads, problem._operator(n_threads, device))


def verify_machine(
    problem: KernelProblem,
    alpha: Any,
    intercept: Any,
    coef: Any,
    tol: float,
    rho: float | None = None,
) -> Certificate:
    n_features, linear, slack = problem.X.shape[1], problem.kernel == Linear(), None
    if isinstance(solution := alpha, KernelSolution):
        alpha, intercept = problem._multipliers_of(solution), solution.intercept
        slack, rho, coef = solution.slack, solution.rho, solution.coef if linear else None
    else:
        alpha = as_alpha(alpha, "alpha", problem._alpha_shape)
    if intercept is not None:
        intercept = float(as_vector(np.ravel(intercept), "intercept", 1, "classifier")[0])
    if coef is not None:
        if not linear:
            raise ValueError(f"coef applies only to the linear kernel, not to {problem.kernel}.")
        coef = as_vector(np.ravel(dense(coef)), "coef", n_features, "feature")
    certifier = certifier_for(problem, tol, thread_count(None))
    return certifier.assess(
        alpha, intercept, coef, slack=slack, rho=rho, to_store=False
    ).certificate
