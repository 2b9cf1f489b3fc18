"""Linear FDA and PDA against the Gaussian formulas, and what all three estimators share."""

import json
import pickle
import pickletools
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.ndimage
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

import convexsvm as cs

X, Y = load_wine(return_X_y=True)
W = 1.0 + np.arange(len(Y)) % 3
HERE = Path(__file__).parents[1]
CASES = json.loads((HERE / "hard_discriminant_cases.json").read_text())
MODELS = [cs.FDA(), cs.PDA(), cs.MDA(2, n_init=1, random_state=0)]
each_model = pytest.mark.parametrize("model", MODELS, ids=["FDA", "PDA", "MDA"])
few = settings(max_examples=settings().max_examples // 8)


def classes(seed, rows=40, features=4, n_classes=3):
    rng, y = np.random.default_rng(seed), np.arange(rows) % n_classes
    return rng.normal(size=(rows, features)) + rng.normal(size=(n_classes, features))[y], y


def gaussian_posterior(X, y, w, penalty, priors=None):
    means = np.array([np.average(X[y == k], 0, w[y == k]) for k in np.unique(y)])
    covariance = ((X - means[y]).T * w @ (X - means[y]) + penalty) / w.sum()
    offsets = X[:, None] - means
    distances = np.einsum("ikp,pq,ikq->ik", offsets, np.linalg.inv(covariance), offsets)
    return softmax(np.log(priors or np.bincount(y, w)) - distances / 2, axis=1)


def hat_matrix(X, w, penalty):
    H = (X - np.average(X, 0, w)) * np.sqrt(w)[:, None]
    return H @ np.linalg.solve(H.T @ H + penalty, H.T)


# The conventions do not depend on how long EM runs.
@parametrize_with_checks([cs.FDA(), cs.PDA(), cs.MDA(2, n_init=1, max_iter=2)])
@pytest.mark.filterwarnings("ignore:MDA stopped short")
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_linear_fda_is_scikit_learns_lda(n_classes):
    A, y = X[n_classes > Y], Y[n_classes > Y]
    ours, theirs = cs.FDA().fit(A, y), LinearDiscriminantAnalysis(solver="eigen").fit(A, y)
    assert_allclose(ours.predict_proba(A), theirs.predict_proba(A), atol=1e-9)
    assert_allclose(ours.explained_variance_ratio_, theirs.explained_variance_ratio_)
    assert ours.coef_.shape == theirs.coef_.shape
    assert_allclose(np.squeeze(A @ ours.coef_.T + ours.intercept_), ours.decision_function(A))
    # With more than two classes, a function common to all of them is arbitrary.
    for name in ("coef_", "intercept_"):
        a, b = (getattr(m, name) for m in (ours, theirs))
        assert_allclose(*((a, b) if n_classes == 2 else (a[1:] - a[0], b[1:] - b[0])))


@pytest.mark.parametrize("method", ["eigen", "primal"])
@pytest.mark.parametrize("priors", [None, [0.7, 0.2, 0.1]])
def test_pda_is_lda_with_the_penalty_in_its_covariance(priors, method):
    omega = cs.penalties.difference(13)
    model = cs.PDA(omega, lam=30, priors=priors, method=method).fit(X, Y, W)
    expected = gaussian_posterior(X, Y, W, 30 * omega, priors)
    assert_allclose(model.predict_log_proba(X), np.log(expected), atol=1e-8)
    problem = cs.PenalizedASR(X, Y, lam=30, omega=omega, sample_weight=W)
    assert cs.verify(problem, model.solution_).optimal


@pytest.mark.parametrize("shape", ["tall", "wide"])
@pytest.mark.parametrize("order", [None, 2])
class TestChoosingLam:
    def data(self, shape, order):
        A, y = classes(0, rows=60, features=12) if shape == "tall" else classes(0, 12, 30)
        omega = np.eye(A.shape[1]) if order is None else cs.penalties.difference(A.shape[1])
        return A, y, W[: len(y)], omega

    @pytest.mark.parametrize("df", [2.001, 5, 10.99])
    def test_df_is_the_trace_of_the_hat_matrix(self, shape, order, df):
        A, y, w, omega = self.data(shape, order)
        model = cs.PDA(order and omega, lam=7, df=df).fit(A, y, w)
        assert_allclose([hat_matrix(A, w, model.lam_ * omega).trace(), model.df_], df, rtol=1e-8)

    def test_an_impossible_df_names_the_range(self, shape, order):
        A, y, _, omega = self.data(shape, order)
        least, most = order or 0, 12 if shape == "tall" else 11
        for df in (-1, least, most + 0.01):
            with pytest.raises(ValueError, match=f"above {least} and at most {most}"):
                cs.PDA(order and omega, df=df).fit(A, y)
        assert cs.PDA(order and omega, df=most).fit(A, y).lam_ == 0


@pytest.mark.parametrize("omega", [None, cs.penalties.difference(20)], ids=["I", "smooth"])
def test_gcv_finds_the_least_of_its_definition(omega):
    A, y = classes(1, rows=45, features=20)
    w = W[:45]
    scores = cs.solve(cs.PenalizedASR(A, y, sample_weight=w)).scores[y] * np.sqrt(w)[:, None]

    def gcv(lam):
        hat = hat_matrix(A, w, lam * (np.eye(20) if omega is None else omega))
        return ((scores - hat @ scores) ** 2).sum() / (1 - (hat.trace() + 1) / w.sum()) ** 2

    lam = cs.PDA(omega).fit(A, y, w).lam_
    assert gcv(lam) < min(gcv(lam * factor) for factor in (1e-3, 0.1, 0.9, 1.1, 10, 1e3))


def test_gcv_counts_rows_when_the_weights_sum_to_one():
    plain, scaled = (cs.PDA().fit(X, Y, np.full(len(Y), w)) for w in (1, 1 / len(Y)))
    assert_allclose(scaled.predict_proba(X), plain.predict_proba(X), atol=1e-9)


@few
@given(st.integers(0, 10**6), st.integers(1, 6), st.integers(2, 5))
def test_lda_is_unchanged_by_an_invertible_map(seed, features, n_classes):
    (A, y), rng = classes(seed, 40, features, n_classes), np.random.default_rng(seed + 1)
    rotation = np.linalg.qr(rng.normal(size=(features, features)))[0]
    scales = 10 ** rng.uniform(-1, 1, (features, 1)) * 10 ** rng.uniform(-8, 8, features)
    B = (A + 100 * rng.normal(size=features)) @ (rotation * scales)
    assert_allclose(cs.FDA().fit(B, y).transform(B), cs.FDA().fit(A, y).transform(A), atol=1e-7)


@few
@given(
    st.integers(0, 10**6),
    st.sampled_from([*MODELS, cs.PDA(df=2), cs.PDA(lam=1, l1=3), cs.FDA(cs.AdditiveSplines())]),
)
def test_weights_equal_repeated_rows(seed, model):
    (A, y), rng = classes(seed), np.random.default_rng(seed + 1)
    counts = rng.permutation(np.arange(40) % 4)
    rows = rng.permutation(np.repeat(np.arange(40), counts))
    weighted, repeated = clone(model).fit(A, y, counts), clone(model).fit(A[rows], y[rows])
    assert_allclose(weighted.predict_proba(A), repeated.predict_proba(A), atol=1e-6)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_hard_cases(case):
    expected, rows = case["expected"], case.get("X_test", case["X"])
    linear = [cs.FDA(), cs.PDA(lam=0), cs.PDA(lam=0, method="primal"), cs.MDA(1)]
    for model in [cs.MDA(**case["params"])] if case["params"] else linear:
        model.fit(case["X"], case["y"])
        assert model.certificate_.satisfied
        assert model.predict(rows).tolist() == expected["predictions"]
        assert np.isfinite(model.predict_log_proba(rows)).all()
        if "subclasses" in expected:
            assert model.n_subclasses_.tolist() == expected["subclasses"]
        if "decision" in expected:
            assert_allclose(model.decision_function(rows), expected["decision"], rtol=1e-12)
        if "coef" in expected and not isinstance(model, cs.MDA):
            assert_allclose(model.coef_, [expected["coef"]], rtol=1e-12)
            assert_allclose(model.intercept_, [expected["intercept"]], rtol=1e-12)


@pytest.mark.parametrize(
    "model", [cs.FDA(), cs.MDA(init=np.arange(len(Y)) % 2)], ids=["FDA", "MDA"]
)
def test_constant_and_duplicate_columns_change_nothing(model):
    A = np.column_stack([X, np.full(len(Y), 0.1), X[:, 3], 2 * X[:, 0] - X[:, 1]])
    expected = clone(model).fit(X, Y).predict_proba(X)
    assert_allclose(clone(model).fit(A, Y).predict_proba(A), expected, atol=1e-7)


@pytest.mark.parametrize("case", ["separating column", "wide"])
@pytest.mark.parametrize(("lam", "order"), [(0, None), (1e-20, None), (2, 1)])
def test_separated_classes_get_the_documented_ridge(case, lam, order):
    A, y = classes(0, rows=12, features=30 if case == "wide" else 3)
    A *= 10.0 ** (np.arange(A.shape[1]) % 3)
    if case != "wide":
        A[:, 0] = 1e-3 * y
    omega = None if order is None else np.diag(np.arange(A.shape[1]) == A.shape[1] - 1) * 1.0
    model = cs.PDA(omega, lam=lam).fit(A, y)
    means = np.array([A[y == k].mean(axis=0) for k in range(3)])
    variances = (A - means[y]).var(axis=0)
    if case != "wide":
        variances[0] = A[:, 0].var()
    penalty = lam * (np.eye(A.shape[1]) if omega is None else omega) + 12e-6 * np.diag(variances)
    assert model.ridge_ == 1e-6
    assert model.certificate_.optimal
    assert cs.verify(cs.PenalizedASR(A, y, lam=1, omega=penalty), model.solution_).optimal
    covariance = ((A - means[y]).T @ (A - means[y]) + penalty) / 12
    expected = np.linalg.solve(covariance, (means - A.mean(axis=0)).T).T
    expected *= A.std(axis=0)
    assert_allclose(model.coef_ * A.std(axis=0), expected, atol=1e-6 * abs(expected).max())


@pytest.mark.parametrize("model", [cs.FDA(), cs.PDA(lam=0), cs.MDA(1)], ids=["FDA", "PDA", "MDA"])
@pytest.mark.parametrize(("code", "atol"), [(-9999, 1e-5), (-999_999, 1e-2)])
def test_a_far_class_does_not_blur_the_near_ones(model, code, atol):
    """As when a code stands for a value that one class lacks. Rounding grows as its square."""
    A, y = classes(0, rows=60, features=2)
    A[:, 0] = np.where(y == 0, code, A[:, 0] / 3 + y)
    model = clone(model).fit(A, y)
    assert model.certificate_.satisfied
    assert model.ridge_ > 0
    assert_allclose(model.predict_proba(A), gaussian_posterior(A, y, np.ones(60), 0), atol=atol)


@each_model
def test_wide_data_needs_no_square_matrix_of_the_features(model):
    A, y = classes(0, rows=9, features=1500)
    model = clone(model).fit(A[:, :20], y)  # loads what a fit imports
    tracemalloc.start()
    model.fit(A, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * 1500**2  # a quarter of such a matrix
    assert model.score(A, y) == 1


@each_model
def test_a_class_of_one_row(model):
    A, y = np.vstack([X, X[0] * 3]), np.append(Y, 3)
    assert clone(model).fit(A, y).predict(A[-1:]) == [3]


@each_model
def test_features_that_say_nothing_leave_the_priors(model):
    model = clone(model).fit(np.ones((4, 2)), list("abbb"))
    assert model.transform([[5, 0]]).shape == (1, 0)
    assert_allclose(model.predict_proba([[5, 0]]), [[0.25, 0.75]])


@each_model
def test_far_points_go_to_the_class_on_their_side(model):
    A = np.c_[[0.0, 0.1, 0.2, 0.4, 0.5, 1.0, 1.1, 1.3, 1.4, 1.5]]
    model = clone(model).fit(A, [0] * 5 + [1] * 5)
    far = np.c_[[-1e300, -1e20, 1e20, 1e300]]
    assert_array_equal(model.predict_proba(far), [[1, 0], [1, 0], [0, 1], [0, 1]])
    assert np.isfinite(model.predict_log_proba(far)).all()
    with pytest.raises(ValueError, match="Row 1 of X lies so far"):
        model.predict([[0], [1e308]])


@pytest.mark.parametrize("model", MODELS[:2], ids=["FDA", "PDA"])
def test_fewer_dimensions_need_no_new_fit(model):
    full, first = clone(model).fit(X, Y), clone(model).set_params(n_components=1).fit(X, Y)
    assert_allclose(full.predict_proba(X, n_components=1), first.predict_proba(X))
    assert_allclose(first.explained_variance_ratio_, full.explained_variance_ratio_[:1])
    with pytest.raises(ValueError, match="this fit has only 1"):
        first.predict(X, n_components=2)


@each_model
def test_data_as_users_hold_it(model):
    A = np.round(X[:, :5] * 4)
    model = clone(model).set_params(tol=1e-2) if isinstance(model, cs.MDA) else model  # for speed
    expected, names = clone(model).fit(A, Y).predict_proba(A), np.array(["a", "b", "c"])[Y]
    frozen = np.asfortranarray(A)
    frozen.setflags(write=False)
    frame = pd.DataFrame(A, columns=list("vwxyz"))
    for held in (A.tolist(), A.astype(np.float32), A.astype(int), sp.coo_array(A), frozen, frame):
        fitted = clone(model).fit(held, pd.Series(names, dtype="category"))
        assert_allclose(fitted.predict_proba(held), expected, atol=1e-9)
    assert fitted.predict(frame)[0] == "a"
    with pytest.raises(ValueError, match="feature names"):
        fitted.predict(frame[list("zyxwv")])


@each_model
def test_priors_by_label_shift_the_log_odds(model):
    plain = clone(model).fit(X, Y)
    tilted = clone(model).set_params(priors=pd.Series({2: 1, 0: 2, 1: 5})).fit(X, Y)
    shift = np.log([2 / 8, 5 / 8, 1 / 8]) - np.log(np.bincount(Y) / len(Y))
    assert_allclose(tilted.decision_function(X), plain.decision_function(X) + shift)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (cs.FDA(n_components=3), "3 classes allow at most 2"),
        (cs.FDA(priors=[0.5, 0.5]), "priors must have length 3"),
        (cs.FDA(priors=[1, 0, 0]), "priors must be positive"),
        (cs.FDA(priors={0: 1, 1: 1}), "no value for the class 2"),
        (cs.FDA("mars"), "regressor must be"),
        (cs.FDA(cs.MARS), "regressor must be"),
        (cs.FDA(cs.PDA()), "regressor must be"),
        (cs.PDA(lam="cv"), 'a number or "gcv"'),
        (cs.PDA(lam=-1), "lam must be at least 0"),
        (cs.PDA(l1=-1), "l1 must be at least 0"),
        (cs.PDA(df="4"), "df must be a finite number"),
        (cs.PDA(np.zeros((13, 13)), df=4), "exactly 13"),
        (cs.PDA(np.eye(12)), r"shape \(13, 13\)"),
        (cs.PDA(method="dual"), "method must be"),
        (cs.PDA(l1=1, method="eigen"), "no closed form"),
        (cs.MDA(0), "n_subclasses must be"),
        (cs.MDA([2, 2]), "2 numbers, but y has 3 classes"),
        (cs.MDA(2, n_components=6), "6 subclasses allow at most 5"),
        (cs.MDA(init="random"), "init must be"),
        (cs.MDA(init=[0, 1]), "init must have length 178"),
        (cs.MDA(init=Y / 2), "whole numbers, but row 59"),
        (cs.MDA(init=np.c_[Y, Y]), "row 0 of init"),
        (cs.MDA(max_iter=0), "max_iter must be"),
        (cs.MDA(tol=1), "must be below 1"),
    ],
)
def test_bad_settings_are_named_and_leave_the_estimator_unfitted(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, Y)
    assert not hasattr(model, "n_features_in_")


@each_model
def test_a_mask_is_refused_in_new_rows_too(model):
    fitted = clone(model).fit(*classes(0))
    with pytest.raises(ValueError, match="masked value in row 1"):
        fitted.predict(np.ma.masked_equal([[0, 0, 0, 0], [0, 1, 0, 0]], 1))


@each_model
def test_bad_data_is_named(model):
    holed = np.where(np.arange(len(Y))[:, None] == 7, np.nan, X)
    for A, y, message in [
        (holed, Y, "NaN in row 7"),
        (np.ma.array(X, mask=np.isnan(holed)), Y, "masked value in row 7"),
        (X[:3], ["a", np.nan, "b"], "NaN in row 1"),
        (X, Y[1:], "lengths of X and y differ"),
    ]:
        with pytest.raises(ValueError, match=message):
            clone(model).fit(A, y)


@pytest.mark.parametrize("model", [cs.FDA(), cs.PDA(lam=1), cs.MDA(1)], ids=["FDA", "PDA", "MDA"])
def test_a_fit_that_float64_cannot_certify_warns(model):
    A = X.copy()
    A[0] = 1e20
    with pytest.warns(ConvergenceWarning, match="swamp"):
        assert not clone(model).fit(A, Y).certificate_.satisfied


def stored_examples():
    models = [*MODELS, cs.PDA(cs.penalties.difference(13), df=5, l1=9), cs.FDA(cs.MARS())]
    return [clone(model).fit(X, Y) for model in models]


def test_stored_estimators_open_and_name_only_public_paths():
    """`stored/discriminants_format_1.pickle` holds `stored_examples()`. Never rewrite it."""
    fresh = stored_examples()
    stored = pickle.loads((HERE / "stored" / "discriminants_format_1.pickle").read_bytes())
    for old, new in zip(stored, fresh, strict=True):
        assert vars(old).keys() == vars(new).keys()
        if getattr(old, "regressor_", None):  # today's search may choose other terms
            expected = gaussian_posterior(old.regressor_.basis(X), Y, np.ones(len(Y)), 0)
        else:
            expected = new.predict_proba(X)
        assert_allclose(old.predict_proba(X), expected, atol=1e-5)
    texts = {text for _, text, _ in pickletools.genops(pickle.dumps(fresh)) if type(text) is str}
    assert {text for text in texts if text.startswith("convexsvm")} == {"convexsvm"}


@pytest.mark.parametrize("order", [0, 1, 2, 6])
def test_the_difference_penalty(order):
    D = np.diff(np.eye(7), order, axis=0)
    assert_array_equal(cs.penalties.difference(7, order), D.T @ D)


@pytest.mark.parametrize("shape", [(5,), (1, 1), (1, 4), (3, 5), (2, 3, 4)])
def test_the_laplacian_penalty(shape):
    pixels = np.eye(np.prod(shape)).reshape(-1, *shape)
    L = np.array([scipy.ndimage.laplace(pixel, mode="nearest").ravel() for pixel in pixels])
    assert_array_equal(cs.penalties.laplacian(shape), L @ L.T)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("difference", (2, 2), "order must be below p"),
        ("difference", (1000, 600), "order must be at most"),
        ("difference", (10**6,), "over the limit"),
        ("laplacian", (16,), "like"),
        ("laplacian", ((4, 0),), "length in shape"),
        ("laplacian", ((1000, 1000),), "over the limit"),
    ],
)
def test_bad_penalties(name, arguments, message):
    with pytest.raises(ValueError, match=message):
        getattr(cs.penalties, name)(*arguments)
