import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sample_data import blobs

import convexsvm as cs

X, Y = blobs()
X = 3 * X + 2


def test_the_primal_is_in_the_callers_units_and_its_duals_are_the_multipliers():
    problem = cs.SoftMargin(X, Y, C=0.05)
    model, exact = cs.formulate(problem, "primal"), cs.solve(problem)
    assert model.solve().status == "optimal"
    assert model.variables.keys() == {"coef", "intercept", "slack"}
    for name, variable in model.variables.items():
        assert_allclose(variable.value, getattr(exact, name), atol=1e-6)
    assert_allclose(model.constraints["margin"].dual_value, exact.alpha, atol=1e-6)
    assert_allclose(model.constraints["slack"].dual_value, exact.mu, atol=1e-6)


@pytest.mark.parametrize("kernel", [cs.Linear(), cs.RBF(0.1)])
def test_the_dual_of_the_balance_is_the_intercept(kernel):
    model = cs.formulate(cs.SoftMargin(X, Y, C=0.5, kernel=kernel), "dual")
    solution = model.solve(solver="CLARABEL")
    assert_allclose(model.variables["alpha"].value, solution.alpha, atol=1e-5)
    assert model.constraints["balance"].dual_value == pytest.approx(solution.intercept, abs=1e-5)


@pytest.mark.parametrize("form", ["primal", "dual", "max_margin"])
@pytest.mark.parametrize("kernel", [cs.Linear(), cs.RBF(0.1)])
@pytest.mark.parametrize("budget", [None, 3])
def test_cvxpy_alone_solves_each_model_to_the_same_margin(budget, kernel, form):
    A, y = blobs(rows=24, shift=4)
    problem = cs.HardMargin(A, y, kernel=kernel)
    if budget:
        problem = cs.SlackBudget(A, y, budget=budget, kernel=kernel)
    model, margin = cs.formulate(problem, form), cs.solve(problem).margin
    value = cp.Problem(model.objective, list(model.constraints.values())).solve("CLARABEL")
    assert value == pytest.approx(margin if form == "max_margin" else 0.5 / margin**2, rel=1e-6)
    assert model.solve().margin == pytest.approx(margin)


def test_the_dual_of_the_budget_is_the_equivalent_C():
    model = cs.formulate(cs.SlackBudget(X, Y, budget=35))
    solution = model.solve(solver="CLARABEL")
    assert model.constraints["budget"].dual_value == pytest.approx(solution.equivalent_C, rel=1e-5)


def test_the_regression_of_optimal_scoring():
    problem = cs.PenalizedASR(X, np.arange(60) % 3, lam=4)
    model = cs.formulate(problem)
    solution = model.solve(finish=False)
    assert_allclose(model.variables["coef"].value @ solution.scores, cs.solve(problem).coef, 1e-7)


def test_a_changed_model_is_not_passed_off_as_the_original():
    problem = cs.SoftMargin(X, Y)
    model = cs.formulate(problem)
    model.constraints["sign"] = model.variables["coef"][0] <= 0
    solution = model.solve()
    assert isinstance(solution, cs.ModelSolution)
    assert repr(model).splitlines()[0].endswith("changed")
    with pytest.raises(ValueError, match=r"verify\(model, solution\)"):
        cs.verify(problem, solution)
    with pytest.raises(ValueError, match="with a ModelSolution"):
        cs.verify(model, cs.solve(problem))

    del model.constraints["sign"]
    assert isinstance(model.solve(), cs.KernelSolution)
    assert cs.verify(model, cs.solve(problem)).optimal


def test_a_form_that_the_problem_lacks_is_refused():
    with pytest.raises(ValueError, match='"primal" or "dual"'):
        cs.formulate(cs.SoftMargin(X, Y), "max_margin")
