"""The function f that a point of a changed model stands for."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from convexsvm._base.arrays import EPS, Floats
from convexsvm._certificates.verdict import ratio
from convexsvm._problems.margin import BinaryProblem
from convexsvm._problems.nu import OneClass
from convexsvm._problems.program import Point

if TYPE_CHECKING:
    from convexsvm._formulations.canonical import Reduced
    from convexsvm._formulations.features import Features
    from convexsvm._formulations.model import Model

# Two ways to add up the same terms may differ by this share of the sum of their sizes.
_SAME_SUM = 64 * EPS
_STILL_THERE = "Its variables and multipliers are in the solution."


@dataclass(frozen=True)
class Function:
    """f, or why there is none. `error` is its relative distance from the model's own f."""

    coef: Floats | None = None
    dual_coef: Floats | None = None
    intercept: float | None = None
    error: float = 0.0
    noise: float = 0.0  # the absolute rounding error of f on the training rows
    why_none: str = ""


def read_function(
    reduced: "Reduced", point: Point, original: "Model", form: str, features: "Features | None"
) -> Function:
    if features is None:
        return _none("the scores of a PenalizedASR follow only from its own regression")
    values = {
        name: point.x[reduced.columns[key]]
        for key, variable in reduced.model.variables.items()
        for name, made in original.variables.items()
        if variable is made
    }
    if form == "dual":
        return _from_dual(reduced, point, values, original, features)
    if "coef" not in values:
        return _none('it no longer uses the variable "coef"')
    beta, b = values["coef"], float(values.get("intercept", 0.0))
    if form == "max_margin" and (M := float(values.get("margin", 1.0))) > 0:
        beta, b = beta / M, b / M
    return _function(features, beta, None if features.linear else features.weights_of(beta), b)


def fitted_values(features: "Features", function: Function) -> Floats:
    """f on the rows of positive weight, from the data rather than from a factor of K."""
    problem = features.problem
    rows, values = problem.X[problem._present], np.full(len(problem._present), function.intercept)
    if function.coef is not None:
        return values + rows @ function.coef
    assert function.dual_coef is not None
    weights = function.dual_coef[problem._present]
    support = np.flatnonzero(weights)
    if not support.size:
        return values
    return values + features.kernel_values(rows, support) @ weights[support]


def _from_dual(
    reduced: "Reduced",
    point: Point,
    values: dict[str, Any],
    original: "Model",
    features: "Features",
) -> Function:
    model, problem, H = reduced.model, features.problem, features.H
    name = "total" if isinstance(problem, OneClass) else "balance"
    kept = [key for key, made in model.constraints.items() if made is original.constraints[name]]
    if "alpha" not in values:
        return _none('it no longer uses the variable "alpha"')
    if not kept and (name in model.constraints or features.origin is not None):
        return _none(f"the intercept is the multiplier of {name!r}, which was replaced or removed")
    if kept and not reduced.keeps_quadratic_of(original):
        return _none(
            f"the multiplier of {name!r} is the intercept only while the objective keeps its own "
            "term for ½‖β‖², unscaled. Add your terms to model.objective.expr"
        )
    b = float(point.z[reduced.rows[kept[0]]]) if kept else 0.0
    alpha = values["alpha"]
    if alpha.ndim == 2:
        weights = alpha[:, 0] - alpha[:, 1]
    elif isinstance(problem, BinaryProblem):
        weights = alpha * problem.signs[problem._present]
    else:
        weights = alpha
    # On unscaled data α cannot carry all the digits of β. Where CVXPY gave Hᵀc a variable of its
    # own, that one has them.
    beta, sizes = H.T @ weights, abs(H).T @ np.abs(weights)
    for columns in reduced.added:
        if len(columns) == len(beta) and (abs(point.x[columns] - beta) <= _SAME_SUM * sizes).all():
            return _function(features, point.x[columns], weights, b)
    function = _function(features, beta, weights, b)
    lost = ratio(EPS * float((abs(H) @ sizes).max()), _size_of_f(features, beta, b))
    return replace(function, error=max(function.error, lost))


def _function(features: "Features", beta: Floats, weights: Floats | None, b: float) -> Function:
    problem, H = features.problem, features.H
    noise = _SAME_SUM * (float((abs(H) @ np.abs(beta)).max()) + abs(b))
    if features.linear or weights is None:
        return Function(coef=np.array(beta), intercept=b, noise=noise)
    dual_coef = np.zeros(problem.X.shape[0])
    dual_coef[problem._present] = weights
    values = fitted_values(features, Function(dual_coef=dual_coef, intercept=0.0))
    intercept = b if features.origin is None else b - float(values[features.origin])
    distance = float(np.abs(values + intercept - (H @ beta + b)).max())
    error = ratio(distance, _size_of_f(features, beta, b))
    return Function(None, dual_coef, intercept, error, noise + 2 * distance)


def _size_of_f(features: "Features", beta: Floats, b: float) -> float:
    """On the training rows. The f of a single class can be 0 on all of them, so b counts there."""
    size = float(np.abs(features.H @ beta + b).max())
    return max(size, abs(b)) if isinstance(features.problem, OneClass) else size


def _none(because: str) -> Function:
    return Function(why_none=f"This model defines no function f: {because}. {_STILL_THERE}")
