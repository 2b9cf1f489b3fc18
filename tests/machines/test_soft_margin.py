"""The soft margin by every method, against each other, Clarabel and the book."""

import warnings
from itertools import product

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sample_data import METHODS, binary, blobs, esl, kernel_for, signs
from sklearn.exceptions import ConvergenceWarning

import convexsvm as cs

DATA = ["cancer_raw", "cancer", "digits", "heart", "mixture"]


def sample(data, rows=100):
    """Evenly spaced rows. With a kernel, an iteration of OSQP costs their number squared."""
    X, y = binary(data)
    kept = np.linspace(0, len(y) - 1, rows).astype(int)
    return X[kept], y[kept]


def objectives(problem, solution):
    """Both objectives, straight from the definitions."""
    c, y = solution.dual_coef, signs(problem)
    X = problem.X - problem.X.mean(axis=0)
    quadratic = c @ problem.kernel(X) @ c if solution.coef is None else np.sum((c @ X) ** 2)
    squared_norm = quadratic if solution.coef is None else solution.coef @ solution.coef
    hinge = np.maximum(1 - y * solution.decision_function(problem.X), 0).sum()
    return squared_norm / 2 + problem.C * hinge, solution.alpha.sum() - quadratic / 2


@pytest.mark.parametrize(
    ("data", "kernel", "C", "rows"),
    [
        *product(DATA, ["linear", "rbf"], [0.01, 1, 100, 1e4], [100]),
        ("cancer_raw", "linear", 1e4, 569),  # certified only because β is stored
    ],
)
def test_every_method_is_certified_and_they_agree(data, kernel, C, rows):
    X, y = sample(data, rows)
    problem = cs.SoftMargin(X, y, C=C, kernel=kernel_for(kernel, X))
    solutions = [cs.solve(problem, method) for method in METHODS]
    for solution in solutions:
        assert solution.status == "optimal"
        assert solution.certificate.tol == 1e-8
        assert cs.verify(problem, solution).optimal
        assert_allclose(
            objectives(problem, solution), solutions[0].certificate.dual_objective, 1e-8
        )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("C", [0.01, 1])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("data", DATA[1:])
def test_on_standardised_data_the_finish_hides_nothing(data, kernel, C):
    X, y = sample(data)
    X = (X - X.mean(axis=0)) / np.where(X.std(axis=0) > 0, X.std(axis=0), 1)
    problem = cs.SoftMargin(X, y, C=C, kernel=kernel_for(kernel, X))
    exact = cs.solve(problem)
    for method in METHODS:
        solution = cs.solve(problem, method, finish=False)
        assert len(solution.stages) == 1
        assert_allclose(objectives(problem, solution), exact.certificate.primal_objective, 1e-4)
        assert_allclose(solution.decision_function(X), exact.decision_function(X), atol=1e-4)


@pytest.mark.parametrize("method", METHODS)
def test_without_the_finish_a_hard_case_gets_an_honest_certificate(method):
    problem = cs.SoftMargin(*binary("cancer_raw"), C=1e4)
    with pytest.warns(ConvergenceWarning, match="short of tol"):
        solution = cs.solve(problem, method, finish=False, max_iter=1000)
    certificate, optimum = solution.certificate, cs.solve(problem).certificate.primal_objective
    assert solution.status == "iteration_limit"
    assert not certificate.satisfied
    assert certificate.dual_objective < optimum < certificate.primal_objective
    assert certificate.primal_objective == pytest.approx(objectives(problem, solution)[0])
    assert cs.verify(problem, solution) == certificate


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("kernel", "C", "train", "test"),
    [
        (cs.Linear(), 1e4, 0.270, 0.288),
        (cs.Linear(), 0.01, 0.260, 0.300),
        (cs.Polynomial(4), 1, 0.180, 0.245),
        (cs.RBF(1), 1, 0.160, 0.218),
    ],
)
def test_the_errors_of_the_book_on_the_mixture(kernel, C, train, test, method):
    (X, y), lattice = binary("mixture"), esl("mixture_lattice.csv")
    solution = cs.solve(cs.SoftMargin(X, y, C=C, kernel=kernel), method)
    wrong = np.where(solution.predict(lattice[["x1", "x2"]]) == 1, 1 - lattice.prob, lattice.prob)
    assert np.mean(solution.predict(X) != y) == pytest.approx(train)
    assert lattice.marginal @ wrong == pytest.approx(test, abs=5e-4)
    if C == 1e4:
        assert len(solution.support) == 124
        assert_allclose(
            [*solution.coef, solution.intercept], [-0.18973639, 1.20770478, -0.73142188]
        )


@pytest.mark.parametrize("finish", [True, False])
@pytest.mark.parametrize("method", METHODS)
def test_weighted_answers_and_multipliers_equal_clarabels(method, finish):
    X, y = blobs()
    w, t = np.random.default_rng(1).uniform(0.2, 30, 60), 2.0 * y - 1
    beta, b, xi = cp.Variable(3), cp.Variable(), cp.Variable(60)
    margin, slack = cp.multiply(t, 7 * X @ beta + b) + xi >= 1, xi >= 0
    oracle = cp.Problem(cp.Minimize(cp.sum_squares(beta) / 2 + 0.002 * w @ xi), [margin, slack])
    oracle.solve("CLARABEL", tol_gap_abs=1e-13, tol_gap_rel=1e-13, tol_feas=1e-13)

    problem = cs.SoftMargin(7 * X, y, C=0.002, sample_weight=w)
    with warnings.catch_warnings():
        warnings.simplefilter("error" if finish else "ignore")
        solution = cs.solve(problem, method, finish=finish)
    assert solution.certificate.primal_objective == pytest.approx(oracle.value, rel=1e-7)
    assert solution.margin == pytest.approx(1 / np.linalg.norm(beta.value))
    for ours, theirs in [
        (solution.coef, beta.value),
        (solution.intercept, b.value),
        (solution.slack, xi.value),
        (solution.alpha, margin.dual_value),
        (solution.mu, slack.dual_value),
    ]:
        assert_allclose(ours, theirs, atol=1e-6)
    assert cs.verify(problem, margin.dual_value, b.value, coef=beta.value).optimal


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kernel", [cs.Linear(), cs.RBF(0.5)])
def test_a_tiny_C_keeps_the_digits_of_beta(kernel, method):
    # Below the first breakpoint, α is proportional to C.
    X, y = blobs(61)
    small, tiny = (cs.solve(cs.SoftMargin(X, y, C=C, kernel=kernel), method) for C in (1e-5, 1e-12))
    assert_allclose(tiny.alpha / 1e-12, small.alpha / 1e-5, atol=1e-8)


@pytest.mark.parametrize("method", METHODS)
def test_at_a_huge_C_the_returned_answer_itself_has_the_objective(method):
    X, y = blobs(shift=5)
    problem, hard = cs.SoftMargin(X, y, C=1e12), cs.solve(cs.HardMargin(X, y))
    assert_allclose(objectives(problem, cs.solve(problem, method)), 0.5 / hard.margin**2, 1e-8)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kernel", [cs.Linear(), cs.RBF(0.5)])
def test_an_offset_changes_nothing(kernel, method):
    X, y = blobs()
    X = np.round(X * 1024) / 1024  # so that adding the offset is exact
    plain, moved = (cs.solve(cs.SoftMargin(X + d, y, kernel=kernel), method) for d in (0, 1e6))
    assert_allclose(moved.decision_function(X + 1e6), plain.decision_function(X), atol=1e-8)


def test_an_intercept_too_large_to_store_is_declined_with_the_remedy():
    X, y = blobs()
    with pytest.warns(ConvergenceWarning, match="Centre X"):
        assert cs.solve(cs.SoftMargin(X + 1e12, y)).status == "precision_limit"


@pytest.mark.parametrize("method", METHODS)
def test_supplied_kernels_equal_the_built_in_one(method):
    (X, y), (new, _), rbf = blobs(), blobs(seed=1), cs.RBF(0.5)
    expected = cs.solve(cs.SoftMargin(X, y, kernel=rbf)).decision_function(new)
    custom = cs.solve(cs.SoftMargin(X, y, kernel=cs.Custom(rbf)), method)
    gram = cs.solve(cs.SoftMargin(rbf(X), y, kernel=cs.Precomputed()), method)
    assert custom.status == gram.status == "optimal"
    assert_allclose(custom.decision_function(new), expected, atol=1e-10)
    assert_allclose(gram.decision_function(rbf(new, X)), expected, atol=1e-10)


@pytest.mark.parametrize("solver", ["CLARABEL", "scs"])
def test_another_cvxpy_solver_runs_under_its_own_name(solver):
    solution = cs.solve(cs.SoftMargin(*blobs()), "primal", solver=solver, time_limit=60)
    assert [stage.name for stage in solution.stages] == [solver.lower(), "finish"]
    assert solution.stages[0].gap < 1e-4
