"""A changed model predicts with the f that it fitted, or says that it has none."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sample_data import blobs
from test_changed_models import solved

import convexsvm as cs
from convexsvm import variants

X, LABELS = blobs(rows=14)
X, y = 2 * X + 3, 2.0 * LABELS - 1
Z, NEW = blobs(14, 2, seed=5)[0], blobs(rows=5, seed=1)[0] + 3
SOFT, ONE = cs.SoftMargin(X, y), cs.OneClass(X, nu=0.33)
TUBE = cs.EpsilonRegression(X, Z[:, 0] + 5)
SIGNED = y[:, None] * X
UP, DOWN = y > 0, y < 0


def primal(problem=SOFT):
    model = cs.formulate(problem)
    return model, *(model.variables[name] for name in ("coef", "intercept", "slack"))


def assert_has_no_f(model, words):
    solution = solved(model)
    assert cs.verify(model, solution).optimal
    with pytest.raises(ValueError, match=words):
        solution.predict(X)


def assert_predicts_as(model, other):
    assert_allclose(solved(model).decision_function(NEW), other.decision_function(NEW), atol=1e-8)


def in_the_margin(f):
    model, beta, b, slack = primal()
    model.constraints["margin"] = cp.multiply(y, f(beta, b)) >= 1 - slack
    return model


def in_the_objective(f):
    model, beta, b, _ = primal()
    model.constraints.clear()
    hinges = cp.pos(1 - cp.multiply(y, f(beta, b)))
    model.objective = cp.Minimize(cp.sum_squares(beta) / 2 + cp.sum(hinges))
    return model


def test_variables_that_were_replaced_by_name_give_f():
    model, _, _, slack = primal()
    w, b = model.variables["coef"], model.variables["intercept"] = cp.Variable(3), cp.Variable(1)
    model.constraints["margin"] = cp.multiply(y, X @ w + b) >= 1 - slack
    model.objective = cp.Minimize(cp.sum_squares(w) / 2 + cp.sum(slack))
    assert_predicts_as(model, cs.solve(SOFT))


@pytest.mark.parametrize("place", [in_the_margin, in_the_objective])
@pytest.mark.parametrize(
    ("f", "words"),
    [
        (lambda beta, _: X @ beta + cp.Variable(name="b"), "'b' acts as a part of f"),
        (lambda beta, b: X @ beta + Z @ cp.Variable(2, name="g") + b, "'g'.* acts as a part"),
        (lambda _, b: X @ cp.Variable(3, name="w") + b, "'w'.* acts as a part"),
        (lambda beta, b: X @ beta - b, "subtracts the intercept"),
        (lambda beta, b: X @ beta + 10 * b, "a multiple of it"),
        (lambda beta, b: X @ beta + b + 3, "adds a constant"),
        (lambda beta, b: X @ (beta + 1) + b, "adds a constant"),
    ],
)
def test_a_loss_on_another_function_gives_no_f(place, f, words):
    assert_has_no_f(place(f), words)


@pytest.mark.parametrize("place", [in_the_margin, in_the_objective])
@pytest.mark.parametrize("rescaled", [lambda A: A / 0.9, lambda A: (A - 3) * [1, 2, 1]])
def test_a_loss_on_a_rescaled_X_predicts_at_rescaled_rows(place, rescaled):
    model = place(lambda beta, b: rescaled(X) @ beta + b)
    assert_predicts_as(model, cs.solve(cs.SoftMargin(rescaled(X), y)))


def test_an_offset_for_each_row_is_left_out_of_f():
    offsets = 3 * Z[:, 0]
    model, *_, slack = primal()
    f = model.decision_function(X)
    model.constraints["margin"] = cp.multiply(y, f) >= 1 - y * offsets - slack
    expected = solved(model)
    assert_predicts_as(in_the_objective(lambda beta, b: X @ beta + b + offsets), expected)
    assert_predicts_as(dual(SOFT, lambda alpha: -(y * offsets) @ alpha), expected)


def test_a_model_with_an_intercept_of_its_own_still_gives_its_coef():
    model = in_the_margin(lambda beta, _: X @ beta + cp.Variable())
    solution = solved(model)
    assert solution.intercept is None
    assert_allclose(solution.coef, cs.solve(SOFT).coef)
    assert not cs.verify(model, replace(solution, coef=2 * solution.coef)).satisfied


def test_an_intercept_of_ones_own_is_noticed_in_any_problem():
    b = cp.Variable(name="b")
    model, beta, _, slack = primal()
    del model.constraints["margin"]
    model.constraints["up"] = X[UP] @ beta + b >= 1 - slack[UP]
    model.constraints["down"] = X[DOWN] @ beta + b <= slack[DOWN] - 1
    assert_has_no_f(model, "'b' acts")

    model, beta, _, _ = primal(TUBE)
    model.constraints.clear()
    model.objective = cp.Minimize(cp.sum_squares(beta) + cp.sum_squares(X @ beta + b - TUBE.y))
    assert_has_no_f(model, "'b' acts")
    model.variables["intercept"] = 2 * b
    assert_has_no_f(model, "not a CVXPY variable")

    model, beta, _, slack = primal(ONE)
    model.constraints["margin"] = X @ beta >= b - slack
    model.objective = cp.Minimize(cp.sum_squares(beta) / 2 + cp.sum(slack) - 5 * b)
    assert_has_no_f(model, "'b' acts")

    model, *_, slack = primal(cs.SoftMargin(X, y, kernel=cs.RBF(0.3)))
    model.constraints["margin"] = cp.multiply(y, model.decision_function(X) + b) >= 1 - slack
    assert_has_no_f(model, "'b' acts")


def test_a_loss_may_be_written_one_row_at_a_time():
    def by_rows(intercept):
        model, beta, b, _ = primal()
        slacks = [cp.Variable(nonneg=True) for _ in y]
        model.constraints = {
            str(i): y[i] * (X[i] @ beta + intercept(b)) >= 1 - slacks[i] for i in range(len(y))
        }
        model.objective = cp.Minimize(cp.sum_squares(beta) / 2 + sum(slacks))
        return model

    assert_predicts_as(by_rows(lambda b: b), cs.solve(SOFT))
    own = cp.Variable(name="b")
    assert_has_no_f(by_rows(lambda _: own), "'b' acts")


def test_an_intercept_or_a_threshold_that_the_loss_does_not_share_gives_no_f():
    model = in_the_margin(lambda beta, _: X @ beta)
    model.constraints["b"] = model.variables["intercept"] == 1
    assert_has_no_f(model, "leaves out the intercept")
    model, *_, slack = primal(ONE)
    model.constraints["margin"] = model.decision_function(X) >= (X**2).sum(axis=1) - slack
    assert_has_no_f(model, "threshold")


@pytest.mark.parametrize("place", [in_the_margin, in_the_objective])
def test_the_same_loss_in_other_words_keeps_its_f(place):
    assert_predicts_as(place(lambda beta, b: b + beta @ X.T), cs.solve(SOFT))
    assert_predicts_as(place(lambda beta, _: X @ beta), variants.no_intercept(SOFT).solve())
    noisy = X + 0.1 * blobs(14, seed=7)[0]
    assert_predicts_as(place(lambda beta, b: noisy @ beta + b), cs.solve(cs.SoftMargin(noisy, y)))


def test_f_as_the_model_gives_it_may_be_read_at_any_rows():
    model, *_, slack = primal()
    model.constraints["margin"] = cp.multiply(y, model.decision_function(X - 3)) >= 1 - slack
    assert_predicts_as(model, cs.solve(cs.SoftMargin(X - 3, y)))


def test_margins_slacks_and_penalties_of_ones_own_are_no_part_of_f():
    model, beta, b, _ = primal()
    rho, xi = cp.Variable(nonneg=True), cp.Variable(14, nonneg=True)
    model.constraints = {"own": SIGNED @ beta + y * b >= rho - xi}
    model.objective = cp.Minimize(cp.sum_squares(beta) / 2 + cp.sum(xi) - 14 * 0.77 * rho)
    assert_predicts_as(model, cs.solve(cs.NuMargin(X, y, nu=0.77)))

    robust, beta, b, slack = primal()
    robust.constraints["margin"] = SIGNED @ beta + y * b >= 1.5 + y / 2 - slack + cp.norm(beta) / 9
    spread = in_the_objective(lambda beta, b: X @ beta + b)
    spread.objective += cp.Minimize(cp.sum_squares(Z @ spread.variables["coef"][:2] - rho))
    for model in robust, spread:
        solution = solved(model)
        f = NEW @ solution.variables["coef"] + solution.variables["intercept"]
        assert_allclose(solution.decision_function(NEW), f)


def dual(problem, term=None, constraint=None, without=None):
    model = cs.formulate(problem, "dual")
    alpha = model.variables["alpha"]
    model.constraints.pop(without, None)
    if term:
        model.objective = cp.Maximize(model.objective.expr + term(alpha))
    if constraint:
        model.constraints["mine"] = constraint(alpha)
    return model


SECOND = np.outer(y, y) * (Z @ Z.T)


@pytest.mark.parametrize(
    ("problem", "change", "words"),
    [
        (ONE, {"term": lambda a: (X**2).sum(axis=1) @ a}, "linear term"),
        (ONE, {"term": lambda a: -cp.sum_squares(a - 1)}, "linear term"),
        (ONE, {"term": cp.sum, "without": "total"}, "multiplier of 'total'"),
        (SOFT, {"term": lambda a: -cp.quad_form(a, cp.psd_wrap(SECOND))}, "second quadratic"),
        (SOFT, {"term": lambda a: -cp.sum_squares(Z.T @ cp.multiply(y, a))}, "ties the α"),
        (SOFT, {"term": lambda a: -cp.square(y @ a), "without": "balance"}, "ties the α"),
        (SOFT, {"constraint": lambda a: (y * Z[:, 0]) @ a == 0}, "'mine' ties"),
        (SOFT, {"constraint": lambda a: y @ a == 0, "without": "balance"}, "'mine' ties"),
        (SOFT, {"constraint": lambda a: cp.abs(y @ a) <= 0.01, "without": "balance"}, "ties"),
        (TUBE, {"constraint": lambda a: Z[:, 0] @ (a[:, 0] - a[:, 1]) == 0}, "'mine' ties"),
    ],
)
def test_the_dual_of_a_model_with_another_function_gives_no_f(problem, change, words):
    assert_has_no_f(dual(problem, **change), words)


def test_a_dual_in_other_words_or_at_another_scale_keeps_its_f():
    model = dual(SOFT)
    alpha = model.variables["alpha"]
    model.objective = 3 * model.objective
    assert_predicts_as(model, cs.solve(SOFT))
    model.objective = cp.Minimize(cp.sum_squares(SIGNED.T @ alpha) / 2 - cp.sum(alpha))
    assert_predicts_as(model, cs.solve(SOFT))
    model.objective = cp.Minimize(cp.sum_squares(SIGNED.T @ alpha + 1) / 2 - cp.sum(alpha))
    assert_has_no_f(model, "no term for")
    model.objective = cp.Minimize(cp.sum_squares(SIGNED.T @ alpha) - cp.sum(alpha))
    assert_has_no_f(model, "in proportion")

    # LIBLINEAR's dual of the squared hinge, with the ridge inside its matrix.
    Q = SIGNED @ SIGNED.T + np.eye(14) / 2
    model.objective = cp.Minimize(cp.quad_form(alpha, Q) / 2 - cp.sum(alpha))
    model.constraints = {"sign": alpha >= 0}
    squared = variants.squared_hinge(SOFT)
    squared.constraints["b"] = squared.variables["intercept"] == 0
    assert_predicts_as(model, solved(squared))


def test_the_dual_of_another_loss_has_the_f_of_its_primal():
    margins = 1 + np.arange(14) / 20
    model, *_, slack = primal()
    model.constraints["margin"] = cp.multiply(y, model.decision_function(X)) >= margins - slack
    assert_predicts_as(dual(SOFT, lambda alpha: (margins - 1) @ alpha), solved(model))

    shared, plain = cp.Variable(nonneg=True), model.objective
    model.constraints["margin"] = cp.multiply(y, model.decision_function(X)) >= 1 - slack - shared
    model.objective += cp.Minimize(2.3 * shared)
    assert_predicts_as(dual(SOFT, constraint=lambda alpha: cp.sum(alpha) <= 2.3), solved(model))
    shared = cp.Variable()
    f = model.decision_function(X)
    model.constraints["margin"] = cp.multiply(y, f) >= 1 - slack - shared * UP
    model.objective = plain + cp.Minimize(1.3 * shared)
    assert_predicts_as(dual(SOFT, constraint=lambda alpha: UP @ alpha == 1.3), solved(model))
    idle = dual(SOFT, constraint=lambda alpha: (y * Z[:, 0]) @ alpha <= 99)
    assert_predicts_as(idle, cs.solve(SOFT))

    model, beta, b, slack = primal(ONE)
    loss = cp.sum_squares(slack) / 4 + 14 * 0.33 * b
    model.objective = cp.Minimize(cp.sum_squares(beta) / 2 + loss)
    assert_predicts_as(dual(ONE, lambda a: -cp.sum_squares(a), without="upper"), solved(model))
