from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sample_data import WITH_LITERAL, binary, blobs

import convexsvm as cs

LINE = [[0], [1], [3], [4]], [0, 1, 0, 1]


@pytest.mark.parametrize("method", WITH_LITERAL)
@pytest.mark.parametrize(
    ("data", "kernel", "budget"),
    [
        ("cancer_raw", "linear", 7),
        ("cancer", "linear", 1e-3),
        ("digits", 1e-3, 10),
        ("heart", "linear", 33),
        ("mixture", 1.0, 20),
    ],
)
def test_a_binding_budget_is_the_soft_margin_of_its_equivalent_C(data, kernel, budget, method):
    X, y = (part[::3] for part in binary(data))
    kernel = cs.Linear() if kernel == "linear" else cs.RBF(kernel)
    solution = cs.solve(cs.SlackBudget(X, y, budget=budget, kernel=kernel), method)
    soft = cs.solve(cs.SoftMargin(X, y, C=solution.equivalent_C, kernel=kernel))
    assert solution.status == "optimal"
    assert solution.slack.sum() == pytest.approx(budget, rel=1e-7)
    assert_allclose(solution.decision_function(X), soft.decision_function(X), atol=1e-7)
    assert_allclose(solution.mu, soft.mu, atol=1e-6 * solution.equivalent_C)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("method", WITH_LITERAL)
def test_each_form_is_right_without_the_finish(method):
    (X, y), w = blobs(), 1.0 + 3 * (np.arange(60) % 3)
    soft = cs.solve(cs.SoftMargin(5 * X, y, C=1e-3, sample_weight=w))
    problem = cs.SlackBudget(5 * X, y, budget=w @ soft.slack, sample_weight=w)
    solution = cs.solve(problem, method, finish=False)
    assert solution.equivalent_C == pytest.approx(1e-3, rel=1e-3)
    # OSQP converges slowly on this primal, which is nearly a linear program.
    assert_allclose(solution.coef, soft.coef, rtol=1e-3)


@pytest.mark.parametrize("method", WITH_LITERAL)
@pytest.mark.parametrize("budget", [0, 1])
@pytest.mark.parametrize("degree", [1, 2])
def test_too_small_a_budget_raises_with_the_smallest_feasible_one(degree, budget, method):
    (X, y), w = blobs(features=2), 1.0 + np.arange(60) % 3
    H = X if degree == 1 else np.column_stack([X, X**2, X.prod(axis=1)])
    f = H @ cp.Variable(H.shape[1]) + cp.Variable()
    least = cp.Problem(cp.Minimize(w @ cp.pos(1 - cp.multiply(2 * y - 1, f)))).solve("CLARABEL")

    kernel = cs.Linear() if degree == 1 else cs.Polynomial(2)
    problem = cs.SlackBudget(X, y, budget=budget, kernel=kernel, sample_weight=w)
    with pytest.raises(
        cs.InfeasibleError, match=f"smallest feasible budget is {int(least)}"
    ) as caught:
        cs.solve(problem, method)
    smallest = caught.value.smallest_feasible_budget
    assert smallest == pytest.approx(least, rel=1e-7)
    if budget:  # the other budget would only repeat this
        assert cs.solve(replace(problem, budget=smallest), method).status == "optimal"


def test_under_rbf_only_identical_rows_need_slack():
    X, y, w = [[0], [0], [1], [2]], [0, 1, 0, 1], [3, 0.25, 1, 1]
    with pytest.raises(cs.InfeasibleError) as caught:
        cs.solve(cs.SlackBudget(X, y, budget=0.4, kernel=cs.RBF(1), sample_weight=w))
    assert caught.value.smallest_feasible_budget == 0.5


def test_a_large_problem_meets_its_budget_or_is_refused():
    X, y = blobs(3000, 5)
    solution = cs.solve(cs.SlackBudget(X, y, budget=1200))
    assert solution.slack.sum() == pytest.approx(1200, rel=1e-8)
    with pytest.raises(cs.InfeasibleError):
        cs.solve(cs.SlackBudget(X, y, budget=500))


@pytest.mark.parametrize("method", WITH_LITERAL)
@pytest.mark.parametrize(
    ("weights", "budget", "intercept"),
    [
        (None, 4, 0),
        (None, 9, 0),
        # Slack is 4(1 − b)₊ + 2(1 + b)₊, so b may be 1 alone, then 0.5 to 1.5, then −1.5 to 4.
        ([1, 2, 1, 2], 4, 1),
        ([1, 2, 1, 2], 5, 1),
        ([1, 2, 1, 2], 10, 1.25),
        ([1, 2, 1, 2], 8e10, 1e10),
    ],
)
def test_a_budget_that_does_not_bind_gives_a_constant(weights, budget, intercept, method):
    solution = cs.solve(cs.SlackBudget(*LINE, budget=budget, sample_weight=weights), method)
    assert solution.status == "optimal"
    assert (solution.equivalent_C, solution.coef[0], solution.margin) == (0, 0, np.inf)
    assert solution.intercept == pytest.approx(intercept)


@pytest.mark.parametrize("method", WITH_LITERAL)
def test_a_budget_of_zero_is_the_hard_margin(method):
    X, y = blobs(shift=4)
    solution, hard = cs.solve(cs.SlackBudget(X, y, budget=0), method), cs.solve(cs.HardMargin(X, y))
    assert_allclose(solution.coef, hard.coef)
    assert solution.equivalent_C == pytest.approx(hard.alpha.max())


@pytest.mark.parametrize("degree", [2, 4])
def test_the_smallest_budget_of_a_polynomial_does_not_depend_on_the_scale_of_X(degree):
    X, y = binary("cancer_raw")
    X, y, found = X[::3, [4, 8, 9]], y[::3], []
    for A in X, (X - X.mean(axis=0)) / X.std(axis=0):
        with pytest.raises(cs.InfeasibleError) as caught:
            cs.solve(cs.SlackBudget(A, y, budget=1, kernel=cs.Polynomial(degree)))
        found.append(caught.value.smallest_feasible_budget)
    assert found[0] == pytest.approx(found[1], rel=1e-8)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("outlier", [1e9, 1e16, 1e20])
def test_an_outlier_does_not_make_separable_classes_infeasible(outlier):
    X, y = blobs(shift=5)
    solution = cs.solve(cs.SlackBudget(np.vstack([X, [outlier, 0, 0]]), [*y, 1], budget=1))
    assert solution.coef == pytest.approx(cs.solve(cs.SlackBudget(X, y, budget=1)).coef)


@pytest.mark.parametrize("size", [1e-300, 1e100, 1e300])
def test_a_warm_start_of_any_size_is_harmless(size):
    problem = cs.SlackBudget(*blobs(), budget=35)
    assert cs.solve(problem, warm_start=np.full(60, size)).status == "optimal"


def test_many_monomials_do_not_wait_for_the_linear_program(monkeypatch):
    X, y = blobs(40, 8, shift=3)
    problem = cs.SlackBudget(X, y, budget=5, kernel=cs.Polynomial(3, 0.1))
    with monkeypatch.context() as patch:
        patch.setattr("scipy.optimize.linprog", None)
        assert cs.solve(problem).status == "optimal"
    twice = cs.SlackBudget(np.vstack([X, X]), np.append(y, 1 - y), budget=5, kernel=problem.kernel)
    with pytest.raises(cs.InfeasibleError) as caught:
        cs.solve(twice)
    assert caught.value.smallest_feasible_budget == pytest.approx(80)


def test_no_multipliers_bound_no_budget():
    certificate = cs.verify(cs.SlackBudget(*blobs(20), budget=15), np.zeros(20))
    assert (certificate.primal_objective, certificate.gap) == (np.inf, np.inf)
