"""The linear kernel's operator and its exact sums, against fractions and plain matrices."""

import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp
from sample_data import blobs

import convexsvm as cs
from convexsvm._kernels.exact import exact_row_sum, exact_sum


@pytest.mark.parametrize("decades", [0, 8, 250])
def test_a_long_sum_is_rounded_once(decades):
    rng = np.random.default_rng(decades)
    terms = rng.normal(size=1500) * 10 ** rng.uniform(-decades, decades, 1500)
    for values in terms, np.abs(terms), np.concatenate([terms, [1e-300], -terms]):
        given = values.copy()
        assert exact_sum(values) == float(sum(map(Fraction, values)))
        assert np.array_equal(values, given)


@pytest.mark.parametrize("container", [np.array, sp.csr_array])
def test_a_row_sum_survives_cancellation(container):
    rng = np.random.default_rng(0)
    X, centre = rng.normal(size=(20, 3)) * (rng.random((20, 3)) < 0.7), np.array([0.1, 0.0, 1e3])
    rows, large = np.tile(np.arange(20), 2), 1e12 * rng.normal(size=20)
    weights = np.append(large, rng.normal(size=20) - large)
    exact = [
        sum(Fraction(w) * (Fraction(x) - Fraction(c)) for w, x in zip(weights, column, strict=True))
        for column, c in zip(X[rows].T, centre, strict=True)
    ]
    found = exact_row_sum(cs.OneClass(container(X), nu=1).X, rows, weights, centre)
    np.testing.assert_allclose(found, np.array(exact, float), rtol=1e-15)


@pytest.mark.parametrize("container", [np.array, sp.csr_array])
@pytest.mark.parametrize("share", [0.05, 0.95, 0.5])
def test_products_of_parts_in_every_layout(container, share):
    rng = np.random.default_rng(0)
    X = (rng.random((11_000, 100)) < share) * rng.integers(1, 9, 100).astype(float)
    operator = cs.SoftMargin(container(X), np.arange(len(X)) % 2)._operator(1)
    assert sp.issparse(operator.table) == (share != 0.5)
    H, few, most = X - operator.centre, np.array([7, 3, 7]), rng.integers(len(X), size=9000)
    for left, right in (few, most), (most, few), (most, most):
        weights = rng.integers(-5, 5, len(right)).astype(float)
        product = operator[left].product(operator[right], weights)
        assert np.array_equal(product, H[left] @ (weights @ H[right]))
        assert np.array_equal(operator[left].diagonal(), (H[left] ** 2).sum(axis=1))
    assert np.array_equal(operator[few].block(operator[most][:50]), H[few] @ H[most[:50]].T)


@pytest.mark.parametrize("method", ["smo", "dual"])
def test_empty_columns_change_nothing(method):
    X, y = blobs(60, 8)
    X[:, 3:] *= X[:, 3:] > 1
    columns = np.arange(8) * 25_000 + 5
    narrow = sp.csr_array(X)
    wide = sp.csr_array((narrow.data, columns[narrow.indices], narrow.indptr), (60, 200_000))
    problem = cs.SoftMargin(wide, y)
    solution, expected = cs.solve(problem, method), cs.solve(cs.SoftMargin(X, y))
    assert np.array_equal(np.flatnonzero(solution.coef), columns)
    np.testing.assert_allclose(solution.coef[columns], expected.coef, atol=1e-10)
    np.testing.assert_allclose(
        solution.decision_function(wide), expected.decision_function(X), atol=1e-10
    )

    # A β that strays into an empty column has the same margins, and is not optimal.
    stray = solution.coef.copy()
    stray[1] = 2.0
    judged = cs.verify(problem, solution.alpha, solution.intercept, coef=stray)
    assert not judged.satisfied
    assert judged.primal_objective == pytest.approx(expected.certificate.primal_objective + 2.0)


def test_a_linear_solve_copies_the_data_once():
    X, y = blobs(20_000, 100, shift=0.2)
    problem = cs.EpsilonRegression(X, X[:, 0] + y)
    cs.solve(cs.SoftMargin(*blobs()), "interior_point")  # compiling allocates too
    tracemalloc.start()
    try:
        cs.solve(problem, "interior_point")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2 * X.nbytes  # the centred rows, and vectors


def test_large_data_about_the_origin_is_not_copied_and_an_offset_is_still_removed():
    X, y = blobs(45_000, 100, shift=0.2)
    problem = cs.SoftMargin(X, y)
    assert problem._operator(1).table is problem.X
    X[:, 7] += 1e6
    assert np.abs(cs.SoftMargin(X, y)._operator(1).table).max() < 10


def test_the_path_of_very_wide_data():
    X = sp.hstack([sp.csr_array((30, 50_000)), sp.csr_array(blobs(30)[0] + 2)], format="csr")
    problem = cs.SoftMargin(X, np.arange(30) % 2)
    np.testing.assert_allclose(cs.path(problem).at(1.0).coef, cs.solve(problem).coef, atol=1e-9)
