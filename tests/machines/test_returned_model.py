"""The figures of a certificate are those of the model that is returned, and so are predictions."""

import warnings
from fractions import Fraction

import numpy as np
import pytest
from exact import fractions, signs_and_weights, values_and_squared_norm
from numpy.testing import assert_array_equal
from sample_data import blobs
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.exceptions import ConvergenceWarning

import convexsvm as cs


def solve(*arguments, **options):
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return cs.solve(*arguments, **options)


def exact_objective(problem, solution):
    """Of the stored numbers, with their least margin."""
    signs, weights = signs_and_weights(problem)
    values, squared = values_and_squared_norm(problem, fractions(solution.dual_coef), solution.coef)
    margins = signs * (values + Fraction(solution.intercept))
    loss = Fraction(getattr(problem, "C", 0)) * (weights @ np.maximum(1 - margins, 0))
    return float(squared / 2 + loss), float(margins.min())


@pytest.mark.parametrize("kernel", [cs.Linear(), cs.Polynomial(2), cs.RBF(0.2)], ids=repr)
@pytest.mark.parametrize("method", ["smo", "dual"])
@pytest.mark.parametrize("finish", [True, False])
@pytest.mark.parametrize("tol", [1e-3, 1e-8])
def test_the_objective_at_a_huge_C_is_that_of_the_stored_model(kernel, method, finish, tol):
    problem = cs.SoftMargin(*blobs(30, shift=5), C=1e14, kernel=kernel)
    solution = solve(problem, method, tol=tol, finish=finish)
    assert solution.status == "optimal" or not finish
    certificate = solution.certificate
    allowed = tol if certificate.optimal else 4 * certificate.rounding_floor
    assert exact_objective(problem, solution)[0] == pytest.approx(solution.objective, rel=allowed)
    assert cs.verify(problem, solution).primal_objective == pytest.approx(solution.objective)


def test_margins_are_cleared_even_where_a_multiplier_is_on_its_bound():
    X, y = np.array([[0.0], [0.1], [1.0], [3.0]]), [-1, -1, 1, 1]
    weights = [1, 1, 1e-13, 1]  # the third row is cheap enough to be given up
    problem = cs.SoftMargin(X, y, C=1e12, kernel=cs.RBF(0.3), sample_weight=weights)
    solution = cs.solve(problem)
    assert solution.mu[2] == pytest.approx(0, abs=1e-16)
    assert exact_objective(problem, solution)[0] == pytest.approx(solution.objective, rel=1e-8)


def test_a_certified_hard_margin_is_stored_with_a_least_margin_of_1():
    problem = cs.HardMargin(*blobs(60, shift=3), kernel=cs.RBF(0.5))
    solution = cs.solve(problem, tol=1e-2, finish=False)
    objective, least = exact_objective(problem, solution)
    assert solution.certificate.gap > 1e-4  # or there would be nothing to scale
    assert (objective, least) == pytest.approx((solution.objective, 1), rel=1e-12)


def test_a_tighter_tol_than_float64_can_meet_gives_no_worse_an_answer():
    problem = cs.SoftMargin(*load_breast_cancer(return_X_y=True), kernel=cs.Polynomial(3))
    loose, tight = cs.solve(problem, tol=1e-3), solve(problem, tol=1e-8)
    assert tight.status == "precision_limit"
    assert tight.objective <= 1.001 * loose.objective
    assert (problem.signs * tight.decision_function(problem.X)).min() >= 1


@pytest.mark.parametrize("C", [1e9, 2e12, 1e15])
@pytest.mark.parametrize("kernel", [cs.RBF(1e-7), cs.Polynomial(2, 1e-4)], ids=repr)
@pytest.mark.parametrize("tol", [1e-3, 1e-8])
def test_the_gap_of_a_regression_is_never_less_than_its_objectives_show(C, kernel, tol):
    X = np.array([[0.0], [0], [1], [1], [2], [3]])
    problem = cs.EpsilonRegression(X, [0, 1e-3, 1, 1, 4, 2], C=C, epsilon=0, kernel=kernel)
    found = solve(problem, tol=tol).certificate
    objectives = np.array([found.primal_objective, found.dual_objective])
    assert np.ptp(objectives) / abs(objectives).max() <= found.gap + tol


def test_the_rounding_of_a_huge_alpha_does_not_pass_for_an_optimum_of_zero():
    # Both rows are 1e-6 outside the tube of f = 0, so the optimum is 2000, and α = C attains it.
    X, y = [[1.0], [1.0], [0], [2]], [1 + 1e-6, -1 - 1e-6, 0, 0]
    problem = cs.EpsilonRegression(X, y, C=1e9, epsilon=1, kernel=cs.RBF(1))
    half = cs.verify(problem, [5e8, -5e8, 0, 0], 0, tol=1e-3)
    assert (half.primal_objective, half.dual_objective) == pytest.approx((2000, 1000))
    assert half.gap == pytest.approx(0.5)


@pytest.mark.parametrize("scale", [1e-6, 1e-9, 1e-30])
def test_an_estimator_keeps_an_f_that_is_small(scale):
    X, y = load_iris(return_X_y=True)
    X, y = X[50:] * scale, y[50:]
    expected = cs.solve(cs.SoftMargin(X, y))
    model = cs.SVC(kernel="linear").fit(X, y)
    assert_array_equal(model.predict(X), expected.predict(X))
    assert model.score(X, y) > 0.85


def test_an_estimator_keeps_the_f_of_a_tiny_C():
    X, y = blobs(40, shift=4)
    assert cs.SVC(C=1e-20).fit(X, y).score(X, y) > 0.9


def test_an_f_that_is_only_rounding_is_still_a_draw():
    X = np.array([[0.1, 0.1], [0.7, 0.7], [0.1, 0.7], [0.7, 0.1]]) * np.pi
    assert not cs.SVC(kernel="linear", C=0.3).fit(X, [0, 0, 1, 1]).decision_function(X).any()
