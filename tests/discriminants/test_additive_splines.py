"""Additive splines against SciPy's smoothing spline, and on data with a known answer."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import make_smoothing_spline
from scipy.optimize import brentq

import convexsvm as cs
from convexsvm._discriminants.splines import bruto


def additive(rows=400, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, size=(rows, 4))
    return X, np.sin(2 * X[:, 0]) + X[:, 2] + 0.3 * rng.normal(size=rows)


@pytest.mark.parametrize("cost", [1, 2])
def test_one_feature_gives_the_smoothing_spline_of_lowest_gcv(cost):
    pytest.importorskip("scipy", "1.16", reason="an older peer smooths only one y at a time")
    rng = np.random.default_rng(0)
    x, w = np.sort(rng.uniform(0, 6, size=30)), rng.uniform(0.2, 1, size=30)
    y = np.sin(x) + 0.2 * rng.normal(size=30)
    model = cs.AdditiveSplines(cost=cost, max_knots=30).fit(x[:, None], y, w)

    def hat(log_lambda):
        return make_smoothing_spline(x, np.eye(30), w, np.exp(log_lambda))(x)

    def gcv(log_lambda):
        S = hat(log_lambda)
        room = 1 - (1 + cost * (np.trace(S) - 1)) / 30
        return np.average((y - S @ y) ** 2, weights=w) / room**2

    chosen = brentq(lambda log_lambda: np.trace(hat(log_lambda)) - 1 - model.df_[0], -12, 8)
    spline, grid = make_smoothing_spline(x, y, w, np.exp(chosen)), np.linspace(x[0], x[-1], 99)
    assert_allclose(model.predict(grid[:, None]), spline(grid), atol=1e-7)
    assert_allclose(model.predict([[x[0] - 50]]), spline(x[0]) - 50 * spline(x[0], 1), atol=1e-5)
    assert_allclose(model.predict([[x[-1] + 50]]), spline(x[-1]) + 50 * spline(x[-1], 1), atol=1e-5)
    assert model.gcv_ == pytest.approx(gcv(chosen))
    # λ comes from a grid, so GCV is a little above its minimum.
    assert model.gcv_ < 1.005 * min(map(gcv, np.linspace(-4, 2, 19)))


def test_features_are_smooth_linear_or_left_out():
    # With one response, noise bends a line about one time in six. With five it rarely does.
    X, y = additive()
    Y = y[:, None] + np.random.default_rng(1).normal(size=(len(y), 5))
    model = cs.AdditiveSplines().fit(pd.DataFrame(X, columns=list("abcd")), Y)
    terms = model.terms()
    assert_array_equal(terms["feature"], ["a", "c"])
    assert_array_equal(terms["form"], ["smooth", "linear"])
    assert_array_equal(np.c_[terms["start"], terms["stop"]], [[0, 19], [19, 20]])
    assert 4 < model.df_[0] < 10
    assert_array_equal(model.df_[1:], [0, 1, 0])


def test_features_that_matter_only_together_are_found():
    rng = np.random.default_rng(0)
    shared, y = rng.normal(size=(2, 200))
    X = np.c_[shared, shared + 1e-3 * y]
    assert cs.AdditiveSplines().fit(X, y + 0.1 * rng.normal(size=200)).score(X, y) > 0.99


def test_the_order_and_direction_of_the_features_do_not_matter():
    X, y = additive()
    X[:, 1] += 2 * X[:, 0]
    expected = cs.AdditiveSplines().fit(X, y).predict(2 * X)
    assert_allclose(cs.AdditiveSplines().fit(-X[:, ::-1], y).predict(-2 * X[:, ::-1]), expected)


def test_values_that_differ_by_rounding_share_a_knot():
    x = np.arange(200) % 8 / 10
    y = np.sin(8 * x) + 0.1 * np.random.default_rng(0).normal(size=200)
    rounded = np.where(np.arange(200) < 104, x, np.nextafter(x, 1))
    expected = cs.AdditiveSplines().fit(x[:, None], y).predict(x[:, None])
    assert_allclose(cs.AdditiveSplines().fit(rounded[:, None], y).predict(x[:, None]), expected)


@pytest.mark.parametrize("outlier", [-1e9, 1e5, 1e9])
def test_a_wild_value_leaves_the_rest_of_its_feature_smooth(outlier):
    X, y = additive()
    X[0, 0] = outlier
    truth = np.sin(2 * X[1:, 0]) + X[1:, 2]
    assert cs.AdditiveSplines().fit(X, y).score(X[1:], truth) > 0.99


def test_the_fit_is_the_same_without_stored_products(monkeypatch):
    X, y = additive()
    expected = cs.AdditiveSplines().fit(X, y).predict(X)
    monkeypatch.setattr(bruto, "MOST_COLUMNS", 0)
    assert_allclose(cs.AdditiveSplines().fit(X, y).predict(X), expected, atol=1e-10)


def test_noise_features_hardly_hurt_on_the_skin_of_the_orange():
    problem, errors = cs.datasets.SkinOfOrange(n_noise=6), []
    new, labels = problem.sample(2000, random_state=100)
    for seed in range(5):
        model = cs.AdditiveSplines().fit(*problem.sample(100, random_state=seed))
        errors.append(np.mean((model.predict(new) > 0.5) != labels))
    # Table 12.2 has 0.090 for BRUTO, and 0.152 for the best SVM.
    assert np.mean(errors) < 0.12
