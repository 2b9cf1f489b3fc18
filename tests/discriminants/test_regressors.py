"""What MARS and AdditiveSplines both promise."""

import pickle
import pickletools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

import convexsvm as cs

REGRESSORS = [cs.MARS(degree=3, max_terms=13), cs.AdditiveSplines(max_knots=8)]


@pytest.fixture(params=REGRESSORS, ids=repr)
def model(request):
    return clone(request.param)


def data(rows=150, seed=0):
    """Two continuous features, a rounded one, a balanced binary one and one with three levels."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 5))
    X[:, 2], X[:, 3], X[:, 4] = X[:, 2].round(1), np.arange(rows) % 2, rng.integers(3, size=rows)
    Y = np.c_[np.sin(2 * X[:, 0]) + X[:, 3] * X[:, 2], X[:, 1] + X[:, 2] ** 2 + (X[:, 4] == 1)]
    return X, Y + 0.3 * rng.normal(size=Y.shape)


NEW = 1.5 * data(40, seed=99)[0]


@parametrize_with_checks([cs.MARS(degree=2, max_terms=7), cs.AdditiveSplines(max_knots=5)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("scale", [None, 1e-3, 5.0])
def test_the_fit_is_the_penalized_least_squares_fit_of_its_basis(model, scale):
    X, Y = data()
    w = np.ones(len(X)) if scale is None else scale * np.random.default_rng(1).random(len(X))
    model.fit(X, Y, sample_weight=w)
    H, penalty = np.c_[np.ones(len(X)), model.basis(X)], model._penalty()
    gram = H.T @ (w[:, None] * H)
    if isinstance(model, cs.MARS):
        assert penalty is None
    else:
        assert np.linalg.eigvalsh(penalty)[0] >= 0
        gram[1:, 1:] += penalty
    solution = np.linalg.solve(gram, H.T @ (w[:, None] * Y))
    assert_allclose(np.c_[model.intercept_, model.coef_].T, solution, atol=1e-7)
    assert_allclose(model.predict(NEW), solution[0] + model.basis(NEW) @ solution[1:], atol=1e-7)


@pytest.mark.parametrize("seed", range(2))
def test_weights_equal_repeated_rows_in_any_order(model, seed):
    X, Y = data(90, seed)
    rng = np.random.default_rng(seed)
    w = rng.integers(4, size=len(X))
    rows = rng.permutation(np.repeat(np.arange(len(X)), w))
    expected = clone(model).fit(X[rows], Y[rows]).predict(NEW)
    assert_array_equal(model.fit(X, Y, sample_weight=w).predict(NEW), expected)


@pytest.mark.parametrize("rows", [40, 80, 100])
def test_weights_that_sum_to_one_are_relative(model, rows):
    X, Y = data(rows)
    expected = clone(model).fit(X, Y).predict(NEW)
    assert_allclose(model.fit(X, Y, np.full(rows, 1 / rows)).predict(NEW), expected, atol=1e-8)


@pytest.mark.parametrize(("rows", "seed"), [(20, 0), (61, 1), (150, 0)])
def test_units_do_not_matter(model, rows, seed):
    X, Y = data(rows, seed)
    rng = np.random.default_rng(seed)
    scales = 10 ** rng.uniform(-30, 30, size=5)
    shifts = 1e4 * rng.normal(size=5)
    expected = clone(model).fit(X, Y).predict(NEW)
    model.fit((X + shifts) * scales, 1e-9 * (Y + 1e3))
    assert_allclose(1e9 * model.predict((NEW + shifts) * scales) - 1e3, expected, atol=1e-6)


def test_rotating_the_responses_rotates_the_fit(model):
    """So FDA does not depend on which orthonormal scores it starts from."""
    X, Y = data()
    rotation = np.array([[0.6, 0.8], [0.8, -0.6]])
    expected = clone(model).fit(X, Y).predict(NEW) @ rotation
    assert_allclose(model.fit(X, Y @ rotation).predict(NEW), expected, atol=1e-8)


def test_constant_and_copied_columns_change_nothing(model):
    def widened(X):
        return np.c_[np.full(len(X), 0.1), X, X[:, 0], 32 - 1.8 * X[:, 2], 1 - X[:, 3]]

    X, Y = data()
    expected = clone(model).fit(X, Y).predict(NEW)
    assert_allclose(model.fit(widened(X), Y).predict(widened(NEW)), expected, atol=1e-10)


def test_dependent_indicators_give_the_group_means(model):
    rng = np.random.default_rng(0)
    groups = rng.integers(4, size=200)
    y = 3.0 * groups**2 + rng.normal(size=200)
    model.fit(np.eye(4)[groups], y)
    assert_allclose(model.predict(np.eye(4)), [y[groups == g].mean() for g in range(4)], atol=1e-8)


def test_a_plane_is_found_exactly_and_extended_far(model):
    X = data()[0]
    slopes = np.array([2.0, -1, 0, 3, 0])
    model.fit(X, 5 + X @ slopes)
    assert len(model.coef_) <= 4  # MARS may write a line as a pair of hinges
    assert_allclose(model.predict(1e12 * NEW), 5 + 1e12 * NEW @ slopes, rtol=1e-8)


def test_far_points_are_finite_until_float64_ends(model):
    X, Y = data()
    model.fit(X, 1e3 * Y)
    assert np.isfinite(model.predict(1e60 * NEW)).all()
    with pytest.raises(ValueError, match="Row 1 of X lies so far"):
        model.predict([NEW[0], np.full(5, 1e308)])


def test_more_features_than_rows(model):
    rng = np.random.default_rng(0)
    X, new = rng.normal(size=(2, 30, 41))
    model.fit(X, 3 * X[:, 7] - 2 * X[:, 40] + 0.1 * rng.normal(size=30))
    assert model.score(new, 3 * new[:, 7] - 2 * new[:, 40]) > 0.98


@pytest.mark.parametrize("outlier", [-1e9, 1e4, 1e9])
def test_a_wild_value_in_one_feature_leaves_the_others_their_fit(model, outlier):
    X, Y = data()
    X[0, 1] = outlier
    assert model.fit(X, Y[:, 0] - X[:, 3] * X[:, 2]).score(X, np.sin(2 * X[:, 0])) > 0.85


@pytest.mark.parametrize(
    ("X", "y"),
    [
        ([[1.0, 2.0]], [0.3]),
        (np.full((9, 2), 0.1), np.arange(9.0)),
        (data()[0], np.full(150, 0.1)),
    ],
    ids=["one row", "constant X", "constant y"],
)
def test_with_nothing_to_learn_the_fit_is_the_mean(model, X, y):
    model.fit(X, y)
    assert model.basis(X).shape == (len(y), 0)
    assert_allclose(model.predict(X), np.mean(y))
    assert len(model.terms()) == 0
    assert repr(model.terms())


def test_any_container_gives_the_same_fit(model):
    X, Y = (part.astype(np.float32).astype(float) for part in data(60))
    expected = clone(model).fit(X, Y).predict(X)
    for container in pd.DataFrame, sp.csc_matrix, sp.coo_array, np.ndarray.tolist, np.float32:
        assert_array_equal(model.fit(container(X), container(Y)).predict(container(X)), expected)


def test_bad_data_is_named_and_leaves_the_last_fit(model):
    X, Y = data(60)
    expected = model.fit(X, Y).predict(NEW)
    hole = np.arange(60)[:, None] == 3
    for arguments, message in [
        ((np.where(hole, np.nan, X), Y), "X has NaN in row 3"),
        ((np.ma.masked_array(X, np.tile(hole, 5)), Y), "masked value in row 3"),
        ((X[:, :2], np.where(hole, np.inf, Y)), "y has infinity in row 3"),
        ((X, Y[1:]), "lengths of X and y"),
        ((X, ["a"] * 60), "y must be"),
        ((X, Y, -np.ones(60)), "sample_weight"),
        ((1e-200 * X, Y), "column 0 of X"),
        ((X, 1e200 * Y), "column 0 of y"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(*arguments)
        assert_array_equal(model.predict(NEW), expected)


@pytest.mark.parametrize(
    ("estimator", "name"),
    [
        (cs.MARS(degree=0), "degree"),
        (cs.MARS(max_terms=2), "max_terms"),
        (cs.MARS(max_terms=10**6), "max_terms"),
        (cs.MARS(cost=-1), "cost"),
        (cs.AdditiveSplines(cost=0.5), "cost"),
        (cs.AdditiveSplines(max_knots=1), "max_knots"),
        (cs.AdditiveSplines(max_knots=10**6), "max_knots"),
    ],
)
def test_bad_settings_are_named(estimator, name):
    with pytest.raises(ValueError, match=name):
        estimator.fit(*data(20))


def test_data_past_the_size_limit_is_refused_before_it_is_made_dense(model):
    with pytest.raises(ValueError, match="takes at most"):
        model.fit(sp.eye_array(200_000), np.arange(200_000))


def examples():
    """`stored/regressors_format_1.pickle` holds these as format 1 wrote them. Never rewrite it."""
    X = np.c_[np.arange(60.0), np.arange(60) * 7 % 11]
    frame, y = pd.DataFrame(X, columns=["a", "b"]), np.abs(X[:, 0] - 30) * (1 + X[:, 1] / 10)
    models = [cs.MARS(2).fit(frame, y), cs.AdditiveSplines(max_knots=6).fit(frame, y)]
    problems = [cs.datasets.Mixture.draw(0), cs.datasets.SkinOfOrange(6), cs.datasets.Waveform()]
    return {
        "models": [(model, X, model.predict(frame), repr(model.terms())) for model in models],
        "problems": [(problem, problem.sample(4, random_state=0)[0]) for problem in problems],
    }


@pytest.mark.parametrize("source", ["regressors_format_1.pickle", "today"])
def test_stored_regressors_and_simulations_open_whole(source):
    path = Path(__file__).parents[1] / "stored" / source
    content = pickle.dumps(examples()) if source == "today" else path.read_bytes()
    texts = {text for _, text, _ in pickletools.genops(content) if isinstance(text, str)}
    paths = {text for text in texts if text.startswith("convexsvm")}
    assert paths == {"convexsvm", "convexsvm.datasets"}
    stored = pickle.loads(content)
    for model, X, predicted, terms in stored["models"]:
        assert_allclose(model.predict(pd.DataFrame(X, columns=["a", "b"])), predicted, atol=1e-10)
        assert repr(model.terms()) == terms
    for problem, X in stored["problems"]:
        assert_allclose(problem.sample(4, random_state=0)[0], X, atol=1e-10)
