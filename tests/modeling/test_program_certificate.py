"""Wrong answers planted in changed models. None may pass, and the bounds must hold for all."""

import warnings
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from sample_data import blobs, signs
from test_changed_models import (
    APART,
    SOFT,
    X,
    Y,
    changed,
    restated,
    solved,
    solved_like_the_problem,
)

import convexsvm as cs
from convexsvm import variants

SCALES = {
    "plain": SOFT,
    "tiny C": cs.SoftMargin(X, Y, C=1e-10),
    "huge C": cs.SoftMargin(X, Y, C=1e8),
    "separable": cs.SoftMargin(APART, Y, C=1e10),
    "offset": cs.SoftMargin(X + 1e5, Y),
    "columns": cs.SoftMargin(X * [1e-5, 1, 1e5], Y),
}


def with_values(solution, variables=(), multipliers=()):
    return replace(
        solution,
        variables=solution.variables | dict(variables),
        multipliers=solution.multipliers | dict(multipliers),
    )


def rejected(model, wrong, optimum):
    """The residuals must find it, and not the check that `coef` matches the variables."""
    certificate = cs.verify(model, wrong)
    assert not certificate.satisfied
    assert max(certificate.gap, certificate.worst_residual, certificate.rounding_floor) > 1e-8
    slack = max(1e-12, 10 * certificate.rounding_floor) * abs(optimum)
    assert certificate.dual_objective - slack <= optimum <= certificate.primal_objective + slack
    return certificate


@pytest.mark.parametrize("problem", SCALES.values(), ids=SCALES)
def test_a_small_error_in_any_part_is_found_at_any_scale(problem):
    model = changed(problem, restated)
    right = solved_like_the_problem(model, problem)
    optimum = cs.solve(problem).certificate.primal_objective
    assert cs.verify(model, right).optimal
    coef, alpha = right.coef, right.multipliers["margin"]
    for variables in {"coef": coef * (1 + 1e-6)}, {"intercept": right.intercept + 1e-6}:
        rejected(model, with_values(right, variables), optimum)
    rejected(model, with_values(right, multipliers={"margin": alpha * (1 + 1e-6)}), optimum)


def test_a_wrong_beta_with_a_tiny_gap_is_found():
    # At a tiny C any α with the right sum is nearly optimal. This one is consistent in all else.
    y, C = np.arange(30) % 3 == 0, 1e-11
    model = changed(cs.SoftMargin(X, y, C=C), restated)
    right, sign = solved(model), 2.0 * y - 1
    alpha = np.where(y, C, C / 2)
    coef = X.T @ (alpha * sign)
    slack = np.maximum(1 - sign * (X @ coef - 1), 0)
    wrong = with_values(
        right,
        {"coef": coef, "intercept": -1.0, "slack": slack},
        {"margin": alpha, "slack": C - alpha},
    )
    assert np.linalg.norm(coef - right.coef) > 0.1 * np.linalg.norm(right.coef)
    assert rejected(model, wrong, right.objective).gap < 1e-8


@pytest.mark.parametrize("scale", ["tiny C", "huge C", "offset"])
def test_the_answer_to_a_looser_or_a_tighter_model_is_found(scale):
    problem = SCALES[scale]
    level, free = cp.Parameter(), cs.solve(problem).coef[1]
    model, answers = changed(problem, lambda _, beta: beta[1] <= level), []
    for level.value in free * np.array([0.5001, 0.4999, 0.5]):
        answers.append(solved(model))
    optimum = answers[2].objective
    assert "constraint 'mine'" in rejected(model, answers[0], optimum).reason
    assert rejected(model, answers[1], optimum).complementarity > 1e-8


def test_a_tiny_multiplier_that_moves_f_far_is_found():
    # Clarabel's own answer has a gap of 2e-11, and on this first column an f that is 0.08 off.
    A = [[1e3, 0, -0.1], [0, 0, 0.1], [2e3, -2e-4, -0.1], [1e3, 3e-4, 0.1]]
    problem = cs.SoftMargin(A, [0, 1, 0, 1], C=1e4)
    model, exact = changed(problem, restated), cs.solve(problem).decision_function(A)
    with warnings.catch_warnings(action="ignore"):
        rough = model.solve(solver="CLARABEL", finish=False)
    assert rough.certificate.optimal == (abs(rough.decision_function(A) - exact).max() < 1e-6)
    assert abs(solved(model).decision_function(A) - exact).max() < 1e-8


def test_a_multiplier_of_the_wrong_sign_is_found():
    # The answer under β₀ = 5 meets every other condition of the model with β₀ ≤ 5.
    model = changed(SOFT, lambda _, beta: beta[0] <= 5)
    pinned = solved(changed(SOFT, lambda _, beta: beta[0] == 5))
    assert rejected(model, pinned, solved(model).objective).dual_feasibility > 0.1


@pytest.mark.parametrize("variant", [lambda p: changed(p, restated), variants.l1])
def test_huge_multipliers_that_cancel_hide_nothing(variant):
    def tied(shift):
        model = variant(SOFT)
        beta = model.variables["coef"]
        model.constraints["up"], model.constraints["down"] = beta[0] <= beta[1], beta[1] <= beta[0]
        model.constraints["level"] = beta[0] + beta[1] <= shift
        return model

    model, wrong = tied(100), solved(tied(0))
    wrong = with_values(wrong, multipliers={"up": 1e22, "down": 1e22, "level": 0.0})
    rejected(model, wrong, solved(model).objective)


def test_huge_variables_that_cancel_hide_nothing():
    problem = cs.HardMargin(np.column_stack([APART, np.ones(30)]), Y)
    model = changed(problem, lambda *_: cp.Minimize(0))
    wrong = with_values(solved(model), {"coef": np.array([0, 0, 0, 1e20]), "intercept": -1e20})
    assert cs.verify(model, wrong).rounding_floor > 1


def test_a_constant_in_the_objective_does_not_shrink_the_gap():
    model = changed(SOFT, lambda m, _: cp.Minimize(m.objective.expr + 1e12))
    right = solved(model)
    wrong = with_values(right, {"slack": right.variables["slack"] + 1e-3})
    assert cs.verify(model, wrong).gap == pytest.approx(0.03 / (right.objective - 1e12), rel=0.01)


@pytest.mark.parametrize(
    "build",
    [variants.binomial_deviance, lambda p: changed(p, lambda _, beta: cp.norm(beta) <= 0.5)],
    ids=["exponential", "second order"],
)
def test_the_answer_for_other_data_is_found_in_a_cone_program(build):
    model, other = build(SOFT), cs.SoftMargin(X + 1e-5 * blobs(30, seed=3)[0], Y)
    rejected(model, solved(build(other)), solved(model).objective)


def test_a_classifier_that_is_not_the_variables_is_found():
    model = changed(cs.SoftMargin(X, Y, kernel=cs.RBF(0.3)), restated)
    right = solved(model)
    for part in {"intercept": right.intercept + 1e-6}, {"dual_coef": right.dual_coef * 1.00001}:
        assert "not what its variables give" in cs.verify(model, replace(right, **part)).reason
    with pytest.raises(ValueError, match="another model"):
        cs.verify(variants.l1(SOFT), right)


def test_what_float64_cannot_resolve_is_declined():
    with pytest.warns(match="rounding floor"):
        solution = changed(cs.SoftMargin(X + 1e9, Y), restated).solve()
    assert solution.status == "precision_limit"


def own_hinge(model, beta):
    """The same model with no constraints, so that no multiplier is α by name."""
    model.constraints.clear()
    problem = model._problem
    yf = cp.multiply(signs(problem), model.decision_function(problem.X))
    return cp.Minimize(cp.sum_squares(beta) / 2 + problem.C * cp.sum(cp.pos(1 - yf)))


@pytest.mark.parametrize("change", [restated, own_hinge])
def test_what_a_kernels_factor_leaves_out_is_counted(change):
    # The first column is noise, and so large that the second, which decides, is lost in K.
    y = np.arange(30) % 3 == 0
    A = np.c_[1e10 * X[:, 0], X[:, 1] + 2 * y]
    with pytest.warns(match="rounding floor"):
        lost = changed(cs.SoftMargin(A, y, kernel=cs.Polynomial(1, coef0=0)), change).solve()
    assert lost.objective > 2 * cs.solve(cs.SoftMargin(A[:, 1:], y)).certificate.primal_objective

    gram = cs.RBF(0.05)(X[:, :2]).astype(np.float32)
    problem = cs.SoftMargin(gram, Y, C=100, kernel=cs.Precomputed())
    with pytest.warns(match="rounding floor"):
        rough = changed(problem, change).solve()
    exact = cs.solve(problem).decision_function(gram)
    error = abs(rough.decision_function(gram) - exact).max()
    assert 1e-6 < error < 100 * rough.certificate.rounding_floor
    solved(changed(cs.SoftMargin(X[:, :1], Y, C=100, kernel=cs.RBF(0.05)), change))


@pytest.mark.parametrize("seed", range(4))
def test_the_bounds_of_a_solvers_rough_answer_enclose_the_optimum(seed):
    random = np.random.default_rng(seed)
    A = X * 10.0 ** random.integers(-2, 3, 3) + 10.0 ** random.integers(-1, 3)
    problem, form = (
        cs.SoftMargin(A, Y, C=10.0 ** random.integers(-4, 4)),
        ["primal", "dual"][seed % 2],
    )
    with warnings.catch_warnings(action="ignore"):
        rough = changed(problem, restated, form).solve(finish=False, max_iter=300).certificate
    low, high = (rough.dual_objective, rough.primal_objective)[:: 1 if form == "primal" else -1]
    optimum = cs.solve(problem).certificate.primal_objective
    assert low <= optimum * (1 + 1e-10)
    assert high >= optimum * (1 - 1e-10)
