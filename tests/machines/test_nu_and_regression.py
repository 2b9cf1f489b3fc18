"""NuMargin, OneClass, EpsilonRegression and NuRegression."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse as sp
from exact import exact_standard_gap
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sample_data import METHODS, blobs
from sklearn.exceptions import ConvergenceWarning

import convexsvm as cs
from convexsvm import testing

KINDS = ["NuMargin", "OneClass", "EpsilonRegression", "NuRegression"]
KERNELS = [cs.Linear(), cs.RBF(0.3)]


def example(kind, kernel, rows=50, **changes):
    X, labels = blobs(rows, shift=2)
    y = 3 * np.sin(X[:, 0]) + X[:, 1] + np.random.default_rng(1).normal(size=rows)
    arguments = {
        "NuMargin": {"y": labels, "nu": 0.41},
        "OneClass": {"nu": 0.31},
        "EpsilonRegression": {"y": y, "C": 2.0, "epsilon": 0.5},
        "NuRegression": {"y": y, "C": 2.0, "nu": 0.41},
    }[kind]
    return getattr(cs, kind)(**{"X": X + 1, "kernel": kernel} | arguments | changes)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("kernel", KERNELS, ids=str)
@pytest.mark.parametrize("kind", KINDS)
def test_the_methods_agree_with_and_without_the_finish(kind, kernel):
    problem = example(kind, kernel, sample_weight=np.arange(50) % 3 * 2.5)
    exact = cs.solve(problem)
    assert 0 <= exact_standard_gap(problem, exact)[0] < 1e-12
    for method in METHODS:
        solver = {} if method == "smo" else {"solver": "CLARABEL"}
        finished, alone = (
            cs.solve(problem, method),
            cs.solve(problem, method, finish=False, **solver),
        )
        assert finished.status == "optimal"
        assert cs.verify(problem, finished).optimal
        for solution, atol in (finished, 1e-9), (alone, 1e-4):
            assert_allclose(solution.alpha, exact.alpha, atol=100 * atol)
            assert_allclose(
                solution.decision_function(problem.X), exact.decision_function(problem.X), atol=atol
            )


@pytest.mark.parametrize("form", ["primal", "dual"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_model_is_in_the_callers_units(kind, form):
    problem = example(kind, cs.Linear())
    model, exact = cs.formulate(problem, form), cs.solve(problem)
    assert model.solve(solver="CLARABEL").status == "optimal"
    assert model.objective.value == pytest.approx(exact.certificate.primal_objective)
    for name, variable in model.variables.items():
        assert_allclose(variable.value, getattr(exact, name), atol=1e-5)


def test_three_points_by_hand():
    X, y = [[0], [1], [2]], [0, 1, 2]
    solution = cs.solve(cs.EpsilonRegression(X, y, C=10, epsilon=0.5))
    assert (*solution.coef, solution.intercept) == pytest.approx((0.5, 0.5))
    assert_allclose(solution.alpha, [[0, 0.25], [0, 0], [0.25, 0]])
    assert list(solution.points()["place"]) == ["on", "inside", "on"]
    # ½β² + 3Cνε with ε = 1 − β is least at β = 3Cν.
    solution = cs.solve(cs.NuRegression(X, y, C=0.5, nu=0.5))
    assert (*solution.coef, solution.epsilon, solution.rho) == pytest.approx((0.75, 0.25, 0.25))
    solution = cs.solve(cs.OneClass([[1], [2], [3]], nu=0.5))
    assert (*solution.alpha, solution.rho) == pytest.approx((1, 0.5, 0, 4))
    assert list(solution.predict([[1], [2], [3]])) == [-1, 1, 1]
    assert list(solution.points()["place"]) == ["outlier", "on", "inlier"]


@pytest.mark.parametrize("kernel", KERNELS, ids=str)
def test_each_nu_form_is_its_plain_form_at_one_setting(kernel):
    problem = example("NuMargin", kernel)
    nu, X = cs.solve(problem), problem.X
    plain = cs.solve(cs.SoftMargin(X, problem.y, C=nu.equivalent_C, kernel=kernel))
    assert_allclose(nu.decision_function(X) / nu.rho, plain.decision_function(X), atol=1e-9)
    assert nu.margin == pytest.approx(plain.margin)
    assert list(nu.points()["place"]) == list(plain.points()["place"])
    nu = cs.solve(example("NuRegression", kernel))
    plain = cs.solve(example("EpsilonRegression", kernel, epsilon=nu.epsilon))
    assert_allclose(nu.predict(X), plain.predict(X), atol=1e-9)


@pytest.mark.parametrize("kind", ["NuMargin", "OneClass", "NuRegression"])
def test_nu_lies_between_the_shares_of_errors_and_of_support_vectors(kind):
    problem = example(kind, cs.RBF(0.3))
    solution = cs.solve(problem)
    assert 0 < np.count_nonzero(solution.slack) <= problem.nu * 50 <= len(solution.support) < 50


def test_an_infeasible_nu_names_the_largest_feasible_one():
    X, y = blobs(10, shift=5)[0], [0] * 7 + [1] * 3
    with pytest.raises(cs.InfeasibleError, match=r"largest feasible nu is 0\.6") as caught:
        cs.NuMargin(X, y, nu=0.61)
    largest = caught.value.largest_feasible_nu
    assert cs.solve(cs.NuMargin(X, y, nu=largest, kernel=cs.RBF(1))).status == "optimal"


@pytest.mark.parametrize("method", METHODS)
def test_a_nu_that_leaves_no_margin_names_the_least_that_does(method):
    X, y = [[0], [1], [3], [4]], [0, 1, 0, 1]  # the least total slack is 3, over 4 rows
    with pytest.raises(ValueError, match=r"margin vanishes.*above 0\.75"):
        cs.solve(cs.NuMargin(X, y, nu=0.7), method)
    assert cs.solve(cs.NuMargin(X, y, nu=0.76), method).status == "optimal"
    with pytest.raises(ValueError, match="margin vanishes"):
        cs.solve(cs.NuMargin([[0], [0], [1], [2]], y, nu=0.5, kernel=cs.RBF(1)), method)


@pytest.mark.parametrize(
    "problem",
    [
        cs.EpsilonRegression([[0], [1], [2]], [1, 1.1, 1.2], epsilon=0.1),
        cs.EpsilonRegression([[0], [1], [2]], [1e9] * 3, epsilon=0, kernel=cs.RBF(1)),
        cs.NuRegression([[0], [1], [2]], [0.1] * 3, nu=0.5),
        cs.OneClass(blobs(40, shift=0)[0], nu=0.5),
        cs.OneClass([[1e6, 3]] * 4, nu=0.5),
        cs.OneClass(np.eye(5) * 100, nu=0.3, kernel=cs.RBF(1)),
    ],
    ids=str,
)
def test_an_f_that_is_level_on_the_data_is_certified(problem):
    solution = cs.solve(problem)
    assert solution.status == "optimal"
    expected = np.mean(getattr(problem, "y", 0))
    assert_allclose(solution.decision_function(problem.X), expected, rtol=1e-14, atol=0)


def test_least_absolute_deviations_at_a_huge_C_equal_a_linear_program():
    problem = example("EpsilonRegression", cs.Linear(), C=1e6, epsilon=0)
    design = np.column_stack([problem.X, np.ones(50)])
    program = scipy.optimize.linprog(-problem.y, A_eq=design.T, b_eq=np.zeros(4), bounds=(-1, 1))
    solution = cs.solve(problem, tol=1e-6)
    assert_allclose([*solution.coef, solution.intercept], -program.eqlin.marginals, atol=1e-8)


@pytest.mark.parametrize("kind", ["EpsilonRegression", "NuRegression"])
def test_a_huge_C_on_data_that_can_be_fitted_is_certified_exactly(kind):
    problem = example(kind, cs.RBF(3), rows=12, C=1e12 if kind == "EpsilonRegression" else 1e5)
    solution = cs.solve(problem)
    assert solution.status == "optimal"
    assert exact_standard_gap(problem, solution)[0] <= 1e-8
    assert cs.verify(problem, solution.dual_coef, solution.intercept).optimal


@pytest.mark.parametrize("unit", [1e-9, 1e9])
@pytest.mark.parametrize("kind", ["EpsilonRegression", "NuRegression"])
def test_the_unit_of_y_changes_neither_answer_nor_verdict(kind, unit):
    problem = example(kind, cs.RBF(0.3))
    tube = {"epsilon": unit * problem.epsilon} if kind == "EpsilonRegression" else {}
    scaled = replace(problem, y=unit * (problem.y + 1e4), C=unit * problem.C, **tube)
    solution, X = cs.solve(scaled), problem.X
    assert_allclose(solution.predict(X) / unit - 1e4, cs.solve(problem).predict(X), atol=1e-9)
    assert not cs.verify(scaled, solution.alpha, solution.intercept + 1e-6 * unit).satisfied


@pytest.mark.parametrize("kernel", KERNELS, ids=str)
@pytest.mark.parametrize("kind", KINDS)
def test_wrong_answers_are_rejected(kind, kernel):
    problem = example(kind, kernel)
    solution, other = cs.solve(problem), cs.solve(replace(problem, X=problem.X * [1.001, 1, 1]))
    alpha, b = solution.alpha, solution.intercept
    assert cs.verify(problem, alpha).optimal
    assert cs.verify(problem, alpha, b, coef=solution.coef).optimal
    for wrong in 0 * alpha, 0.999 * alpha, np.roll(alpha, 2, axis=0), other.alpha:
        certificate = cs.verify(problem, wrong)
        assert certificate.satisfied == np.allclose(wrong, alpha, 1e-12)  # a vertex may stay put
        assert certificate.dual_objective <= solution.certificate.primal_objective
        assert certificate.primal_objective >= solution.certificate.dual_objective
    assert cs.verify(problem, 1.001 * alpha).dual_feasibility > 1e-4
    assert cs.verify(problem, alpha, b + 1e-3).complementarity > 1e-6
    assert cs.verify(problem, replace(solution, slack=2 * solution.slack)).primal_feasibility > 0.01
    if kind in ("NuMargin", "NuRegression"):
        assert not cs.verify(problem, replace(solution, rho=1.001 * solution.rho)).satisfied
    if "nu" in vars(problem):
        assert not cs.verify(replace(problem, nu=0.99 * problem.nu), solution).satisfied
        assert not cs.verify(replace(problem, nu=1.01 * problem.nu), solution).satisfied


@pytest.mark.parametrize("kind", KINDS)
def test_an_indefinite_kernel_is_never_optimal(kind):
    problem = example(kind, cs.Tanh(0.02, 0.1))
    assert cs.solve(problem).status == "stationary"
    with pytest.raises(ValueError, match="not positive semidefinite"):
        cs.solve(problem, "dual")


@pytest.mark.parametrize("kernel", KERNELS, ids=str)
@pytest.mark.parametrize("kind", KINDS)
def test_working_sets_shrinking_and_warm_starts(kind, kernel):
    problem = example(kind, kernel, rows=2500)
    solution = cs.solve(problem)
    assert solution.status == "optimal"
    again = cs.solve(replace(problem, X=sp.csr_array(problem.X)), warm_start=solution, tol=1e-6)
    assert again.stages[0].steps == 0
    with pytest.warns(ConvergenceWarning):
        early = cs.solve(problem, max_iter=20)
    assert early.certificate.dual_objective < solution.certificate.primal_objective
    assert early.certificate.primal_objective > solution.certificate.dual_objective


@pytest.mark.parametrize("kind", ["NuMargin", "NuRegression"])
def test_the_finish_takes_two_equalities_window_by_window(kind):
    problem = example(kind, cs.Linear(), rows=1500)
    solution = cs.solve(problem, "primal", solver="CLARABEL")
    assert solution.status == "optimal"
    assert_allclose(solution.coef, cs.solve(problem).coef, rtol=1e-6)


@pytest.mark.parametrize("kind", ["EpsilonRegression", "NuRegression"])
def test_wild_responses_do_not_excuse_a_wrong_intercept(kind):
    problem = example(kind, cs.RBF(0.3))
    problem = replace(problem, y=np.where(np.arange(50) < 8, 999_999, problem.y))
    solution = cs.solve(problem)
    assert not cs.verify(problem, solution.alpha, solution.intercept + 0.1, tol=1e-3).satisfied


SMALL_PROBLEMS = st.one_of(
    testing.nu_margin_problems(max_rows=10),
    testing.one_class_problems(max_rows=10),
    testing.epsilon_regression_problems(max_rows=10),
    testing.nu_regression_problems(max_rows=10),
)


@given(SMALL_PROBLEMS, st.sampled_from(METHODS))
def test_any_small_problem_is_solved_exactly_and_weights_equal_repeats(problem, method):
    rows = np.repeat(np.arange(len(problem.X)), problem.sample_weight.astype(int))[::-1]
    labels = {"y": problem.y[rows]} if hasattr(problem, "y") else {}
    repeated = replace(problem, X=problem.X[rows], **labels, sample_weight=None)
    try:
        solution = cs.solve(problem, method)
    except ValueError:
        with pytest.raises(ValueError, match="margin vanishes"):
            cs.solve(repeated)
        return
    assert solution.status == "optimal"
    relative, absolute = exact_standard_gap(problem, solution)
    assert relative <= 1e-8 or absolute <= 1e-12  # the optimum may be 0
    expected = cs.solve(repeated).decision_function(problem.X)
    assert_allclose(solution.decision_function(problem.X), expected, atol=1e-7)


@pytest.mark.parametrize(
    ("kind", "changes", "message"),
    [
        ("NuMargin", {"nu": 0}, "nu must be greater than 0"),
        ("OneClass", {"nu": 1.5}, "at most 1"),
        ("NuRegression", {"C": np.inf}, "C must be a finite"),
        ("EpsilonRegression", {"epsilon": -1}, "epsilon must be at least 0"),
        ("EpsilonRegression", {"y": [np.nan] * 50}, "y has NaN in row 0"),
        ("EpsilonRegression", {"y": ["a"] * 50}, "y must hold numbers"),
        ("NuRegression", {"y": [1, 2]}, "y must have length 50"),
        ("OneClass", {"X": np.ones((3, 2)), "kernel": cs.Precomputed()}, "must be square"),
    ],
)
def test_bad_input(kind, changes, message):
    with pytest.raises(ValueError, match=message):
        example(kind, **{"kernel": cs.Linear()} | changes)
