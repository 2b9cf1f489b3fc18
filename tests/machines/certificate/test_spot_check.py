"""The certificate must not believe the kernel code that it shares with the solvers."""

import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from exact import exact_gram, fractions
from kernel_faults import scale_gamma
from numpy.testing import assert_allclose
from sample_data import blobs
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel

import convexsvm as cs
from convexsvm._kernels import formulas, supplied
from convexsvm._kernels.cpu import inner_product
from convexsvm._machines.certificate import plain_kernel

X, y = blobs(60)
REAL = np.sin(X[:, 0]) + X[:, 1]
PROBLEMS = {
    "soft": lambda kernel: cs.SoftMargin(X, y, kernel=kernel),
    "hard": lambda kernel: cs.HardMargin(*blobs(60, shift=6), kernel=kernel),
    "budget": lambda kernel: cs.SlackBudget(X, y, budget=40, kernel=kernel),
    "nu": lambda kernel: cs.NuMargin(X, y, nu=0.7, kernel=kernel),
    "one class": lambda kernel: cs.OneClass(X + 3, nu=0.3, kernel=kernel),
    "tube": lambda kernel: cs.EpsilonRegression(sp.csr_array(X), REAL, kernel=kernel),
    "nu tube": lambda kernel: cs.NuRegression(X, REAL, nu=0.5, kernel=kernel),
}


def assert_refused_for_its_kernel(problem, method="auto", tol=1e-8):
    with pytest.warns(ConvergenceWarning, match="plain formula"):
        solution = cs.solve(problem, method, tol=tol)
    assert solution.status == "precision_limit"
    assert "plain formula" in cs.verify(problem, solution).reason


@pytest.mark.parametrize("method", ["smo", "primal", "dual"])
@pytest.mark.parametrize("name", PROBLEMS)
def test_a_doubled_gamma_inside_the_operator_is_caught(monkeypatch, name, method):
    problem = PROBLEMS[name](cs.RBF(0.5))
    scale_gamma(monkeypatch, 2)
    assert_refused_for_its_kernel(problem, method, tol=1e-3)


def test_a_small_fault_counts_against_tol(monkeypatch):
    problem = PROBLEMS["soft"](cs.RBF(0.5))
    scale_gamma(monkeypatch, 1 + 1e-6)
    assert_refused_for_its_kernel(problem)
    loose = cs.solve(problem, tol=1e-3)
    monkeypatch.undo()
    assert loose.status == "optimal"
    true_error = abs(loose.decision_function(X) - loose.points()["yf"] * problem.signs).max()
    assert true_error / 10 < loose.certificate.rounding_floor < 1e-3
    assert cs.verify(problem, loose).optimal


def test_estimators_audits_and_paths_are_checked_too(monkeypatch):
    scale_gamma(monkeypatch, 2)
    for kind in cs.SVC, cs.NuSVC, cs.SVR, cs.NuSVR, cs.OneClassSVM:
        with pytest.warns(ConvergenceWarning, match="plain formula"):
            model = kind().fit(X, y)
        assert not cs.audit(model, X, y).satisfied
    with pytest.warns(ConvergenceWarning, match="plain formula"):
        cs.SVCCV(cv=2).fit(X, y)
    with pytest.warns(ConvergenceWarning, match="cannot certify"):
        assert cs.path(PROBLEMS["soft"](cs.RBF(0.5))).status == "precision_limit"


@pytest.mark.parametrize(
    ("kernel", "owner"),
    [
        (cs.Polynomial(2), inner_product.PolynomialOperator),
        (cs.Tanh(0.1, -1), inner_product.TanhOperator),
    ],
)
def test_a_faulty_function_of_the_inner_product_is_caught(monkeypatch, kernel, owner):
    transform = owner._transform
    monkeypatch.setattr(owner, "_transform", lambda own, tile: transform(own, tile.__imul__(1.01)))
    assert_refused_for_its_kernel(PROBLEMS["soft"](kernel))


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_a_linear_operator_on_other_rows_is_caught(monkeypatch, container):
    def faulty(X, centre, n_threads):
        return inner_product.LinearOperator(1.01 * X, centre, n_threads)

    monkeypatch.setattr(formulas, "LinearOperator", faulty)
    assert_refused_for_its_kernel(cs.SoftMargin(container(X), y))


def test_a_faulty_sum_for_coef_is_caught(monkeypatch):
    # The optimum at 2C has twice this α as its own, if the sum that builds β doubles it.
    other = cs.solve(cs.SoftMargin(X, y, C=2))
    exact_row_sum = inner_product.exact_row_sum
    monkeypatch.setattr(inner_product, "exact_row_sum", lambda *a: 2 * exact_row_sum(*a))
    problem = cs.SoftMargin(X, y, C=1)
    certificate = cs.verify(problem, other.alpha / 2, other.intercept, coef=other.coef, tol=0.5)
    assert not certificate.satisfied
    assert "plain formula, coef differs" in certificate.reason


def test_a_misread_gram_matrix_is_caught(monkeypatch):
    monkeypatch.setattr(formulas, "GramOperator", lambda K, n: supplied.GramOperator(K**2, n))
    assert_refused_for_its_kernel(cs.SoftMargin(cs.RBF(0.5)(X), y, kernel=cs.Precomputed()))


def test_a_fault_cannot_prove_an_overlap(monkeypatch):
    problem = cs.HardMargin(cs.RBF(0.5)(X), y, kernel=cs.Precomputed())
    assert cs.solve(problem, tol=1e-3).status == "optimal"
    monkeypatch.setattr(formulas, "GramOperator", lambda K, n: supplied.GramOperator(X @ X.T, n))
    with pytest.warns(ConvergenceWarning):
        assert cs.solve(problem).status != "optimal"


@pytest.mark.parametrize("kernel", [cs.Linear(), cs.Polynomial(3, 0.3, 2), cs.RBF(0.3)], ids=repr)
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_the_plain_formulas_agree_with_fractions(monkeypatch, kernel, container):
    for name in "_TERMS", "_ENTRIES", "_FEWEST_ROWS":  # so that there are several batches
        monkeypatch.setattr(plain_kernel, name, 3)
    rng = np.random.default_rng(0)
    rows = rng.random((20, 9)) * (rng.random((20, 9)) < 0.3)
    rows[[3, 19]] = 0
    sample, columns, weights = np.array([0, 3, 7]), np.arange(2, 20), rng.random(18)
    expected = exact_gram(kernel, rows)[sample][:, columns] @ fractions(weights)
    found = plain_kernel.plain_product(kernel, container(rows), sample, columns, weights)
    assert_allclose(found, expected.astype(float), rtol=2e-15)


def median_width(A, B):
    distances = cdist(A, B, "sqeuclidean")
    return np.exp(-distances / (np.median(distances) or 1))


def standardised_in_each_call(A, B):
    mean = np.vstack([A, B]).mean(axis=0)
    return (A - mean) @ (B - mean).T


def over_its_largest(A, B):
    values = (A @ B.T + 1) ** 2
    return values / values.max()


@pytest.mark.parametrize("function", [median_width, standardised_in_each_call, over_its_largest])
def test_a_kernel_that_depends_on_its_batch_is_refused_with_the_remedy(function):
    with pytest.raises(ValueError, match=r"depend on the batch.*once from all of X"):
        cs.SoftMargin(X, y, kernel=cs.Custom(function))
    with pytest.raises(ValueError, match="depend on the batch"):
        cs.SVR(kernel=function).fit(X, REAL)


def test_a_dependence_that_the_first_rows_hide_is_left_to_the_certificate():
    def narrower_in_large_calls(A, B):
        return np.exp(-cdist(A, B, "sqeuclidean") * (1 + (min(len(A), len(B)) > 64)))

    problem = cs.SoftMargin(*blobs(200), kernel=cs.Custom(narrower_in_large_calls))
    with pytest.warns(ConvergenceWarning, match="once from all of X"):
        assert not cs.solve(problem).certificate.satisfied


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_function_whose_rounding_depends_on_the_batch_is_taken(dtype):
    def rounded(A, B):
        return rbf_kernel(A.astype(dtype), B.astype(dtype), 0.2)

    assert cs.SVC(kernel=rounded).fit(X + 5, y).certificate_.optimal


@pytest.mark.parametrize("features", [784, 20_000])
@pytest.mark.parametrize("width", [None, 10**6])
def test_the_floor_covers_the_rounding_of_wide_twin_rows(features, width):
    # Equal entries make rounding errors of one sign, and twins need huge multipliers.
    A = (np.random.default_rng(0).random((6, features)) < 0.5) * 0.1
    gamma, B = 3 / A.var() / features, A * (1 + 1e-7)
    B[:, 0] = A[:, 0] + (1e-5 / gamma) ** 0.5
    rows, signs = np.vstack([A, B]), np.repeat([1, -1], 6)
    # Differences lose nothing for twins, and other pairs' errors cancel between twins' weights.
    gram = np.exp(-gamma * ((rows[:, None] - rows) ** 2).sum(axis=2))
    if width:
        rows = sp.csr_array(rows)
        rows.resize(12, width)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        problem = cs.HardMargin(rows, signs, kernel=cs.RBF(gamma))
        solutions = [cs.solve(problem, tol=tol) for tol in (1e-4, 1e-7, 1e-8, 1e-9)]
    assert solutions[0].status == "optimal"
    for solution in solutions:
        error = abs(signs * (gram @ solution.dual_coef + solution.intercept) - 1).max()
        assert solution.status != "optimal" or error <= 2 * solution.certificate.tol
