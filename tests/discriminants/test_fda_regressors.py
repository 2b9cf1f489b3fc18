"""FDA around other regressors, and what its certificate may claim for each."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_wine, make_circles
from sklearn.decomposition import PCA
from sklearn.dummy import DummyRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Lasso, LinearRegression, MultiTaskLasso, Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.multioutput import MultiOutputRegressor
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    OneHotEncoder,
    SplineTransformer,
    StandardScaler,
    TargetEncoder,
    scale,
)
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

import convexsvm as cs
from convexsvm._discriminants.certificate.scoring import certify_scores_only

X, Y = load_wine(return_X_y=True)
X = scale(X)
COUNTS = np.arange(len(Y)) % 3


class UnknownRidge(Ridge):
    pass


class UnknownPCA(PCA):
    pass


class UnknownMARS(cs.MARS):
    pass


class UnknownSplines(cs.AdditiveSplines):
    pass


@parametrize_with_checks([cs.FDA(KernelRidge(kernel="rbf"))])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("regressor", "claim"),
    [
        (LinearRegression(), "global"),
        (make_pipeline(SplineTransformer(), "passthrough", Ridge()), "global"),
        (make_pipeline(make_column_transformer((PCA(2), [0, 1, 2])), Ridge()), "global"),
        (make_pipeline(make_column_transformer((UnknownPCA(1), [0, 1])), Ridge()), "given_basis"),
        (make_pipeline(UnknownPCA(4), Ridge()), "given_basis"),
        (make_pipeline(PCA(4), cs.MARS()), "given_basis"),
        (cs.AdditiveSplines(), "given_basis"),
        (Ridge(fit_intercept=False), "scores_only"),
        (Ridge(np.array([1.0, 2.0])), "scores_only"),
        (LinearRegression(positive=True), "scores_only"),
        (UnknownRidge(), "scores_only"),
        (Lasso(0.1), "scores_only"),
        (KernelRidge(), "scores_only"),
    ],
)
def test_the_claim(regressor, claim):
    certificate = cs.FDA(regressor).fit(X, Y).certificate_
    assert (certificate.satisfied, certificate.claim) == (True, claim)
    assert certificate.optimal == (claim == "global") == ("optimal at" in repr(certificate))


@pytest.mark.parametrize(
    ("known", "unknown"),
    [
        (Ridge(20), UnknownRidge(20)),
        (
            make_pipeline(SplineTransformer(), Ridge(3)),
            make_pipeline(SplineTransformer(), UnknownRidge(3)),
        ),
        (cs.MARS(), UnknownMARS()),
        (cs.AdditiveSplines(), UnknownSplines()),
    ],
)
def test_the_certified_problem_is_the_one_that_the_regressor_solves(known, unknown):
    certified, trusted = (cs.FDA(r).fit(X, Y, COUNTS) for r in (known, unknown))
    assert trusted.certificate_.claim == "scores_only" != certified.certificate_.claim
    assert_allclose(certified.transform(X), trusted.transform(X), atol=1e-7)
    assert_allclose(certified.predict_proba(X), trusted.predict_proba(X), atol=1e-7)


def test_only_a_linear_fit_has_coefficients():
    model = cs.FDA(Ridge(20)).fit(X, Y)
    assert_allclose(model.coef_, cs.PDA(lam=20).fit(X, Y).coef_)
    assert not hasattr(model.set_params(regressor=KernelRidge()).fit(X, Y), "coef_")


def test_linear_kernel_ridge_on_centred_data_is_pda():
    kernel, plain = cs.FDA(KernelRidge(alpha=20)).fit(X, Y), cs.PDA(lam=20).fit(X, Y)
    assert_allclose(kernel.predict_proba(X), plain.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize(
    "regressor",
    [
        KernelRidge(kernel="rbf"),
        make_pipeline(SplineTransformer(), LinearRegression()),
        KNeighborsRegressor(),
        DecisionTreeRegressor(random_state=0),
        GridSearchCV(KernelRidge(kernel="rbf"), {"alpha": [0.1, 1]}, cv=2),
    ],
)
def test_a_flexible_regression_separates_rings(regressor):
    A, y = make_circles(400, noise=0.08, factor=0.4, random_state=0)
    model = cs.FDA(regressor).fit(A[:200], y[:200])
    assert model.score(A[200:], y[200:]) > 0.95
    assert np.isfinite(model.predict_log_proba(1e6 * A)).all()
    assert model.ridge_ == 1e-6 * isinstance(regressor, DecisionTreeRegressor)


@pytest.mark.parametrize("regressor", [DummyRegressor(), cs.MARS(), cs.AdditiveSplines()])
def test_a_regression_without_terms_leaves_the_priors(regressor):
    model = cs.FDA(regressor).fit(np.ones((8, 1)), list("aabbbbcc"))
    assert_allclose(model.predict_proba([[3]]), [[0.25, 0.5, 0.25]])


@pytest.mark.parametrize(
    "regressor",
    [
        MultiOutputRegressor(Lasso(0.1)),
        make_pipeline("passthrough", MultiTaskLasso(0.1)),
        GridSearchCV(MultiTaskLasso(), {"alpha": [0.1]}, scoring="r2", cv=2),
    ],
)
def test_a_regressor_of_several_outputs_takes_two_classes(regressor):
    expected = cs.FDA(Lasso(0.1)).fit(X, Y == 1).predict_proba(X)
    assert_allclose(cs.FDA(regressor).fit(X, Y == 1).predict_proba(X), expected, atol=1e-3)


def test_a_regressor_of_one_output_gets_advice_and_other_errors_pass():
    with pytest.raises(ValueError, match=r"3 classes.*MultiOutputRegressor"):
        cs.FDA(make_pipeline(StandardScaler(), cs.SVR())).fit(X, Y)
    with pytest.raises(ValueError, match=r"^degree must"):
        cs.FDA(cs.MARS(0)).fit(X, Y)


def test_a_target_encoder_does_not_leak_the_labels():
    rng, y = np.random.default_rng(0), np.arange(800) % 2
    A = np.c_[rng.integers(300, size=800), rng.normal(size=800) + 2 * y]  # an id, and a signal
    encoder = TargetEncoder(target_type="continuous")
    columns = make_column_transformer((encoder, [0]), remainder="passthrough")
    model = cs.FDA(make_pipeline(columns, Ridge())).fit(A[:400], y[:400])
    assert model.certificate_.claim == "scores_only"
    assert model.score(A[400:], y[400:]) > 0.8  # the Bayes rule scores 0.84, and the leak 0.69


def test_weights_reach_every_step_of_a_pipeline():
    model = cs.FDA(make_pipeline(make_pipeline(StandardScaler()), KernelRidge(kernel="rbf")))
    expected = model.fit(X.repeat(COUNTS, axis=0), Y.repeat(COUNTS)).predict_proba(X)
    assert_allclose(model.fit(X, Y, COUNTS).predict_proba(X), expected, atol=1e-9)
    with sklearn.config_context(enable_metadata_routing=True):
        steps = StandardScaler(), KernelRidge(kernel="rbf")
        routed = make_pipeline(*(step.set_fit_request(sample_weight=True) for step in steps))
        assert_allclose(cs.FDA(routed).fit(X, Y, COUNTS).predict_proba(X), expected, atol=1e-9)
    with pytest.raises(ValueError, match=r"KNeighborsRegressor\.fit takes none"):
        cs.FDA(KNeighborsRegressor()).fit(X, Y, COUNTS)


def test_a_precomputed_kernel():
    gram, by_formula = rbf_kernel(X), cs.FDA(KernelRidge(kernel="rbf"))
    model = cs.FDA(KernelRidge(kernel="precomputed"))
    assert_allclose(cross_val_score(model, gram, Y), cross_val_score(by_formula, X, Y))
    expected = by_formula.fit(X, Y, COUNTS).predict_proba(X)
    assert_allclose(model.fit(gram, Y, COUNTS).predict_proba(gram), expected, atol=1e-9)


def test_text_and_mixed_frames_reach_the_regressor_as_they_are():
    texts, y = ["red wine", "red grape", "pale ale", "pale lager", "odd"], list("wwbbx")
    weights = [1, 1, 1, 1, 0]
    model = cs.FDA(make_pipeline(CountVectorizer(), Ridge())).fit(texts, y, weights)
    assert model.predict(["red", "pale"]).tolist() == ["w", "b"]
    assert model.classes_.tolist() == ["b", "w"]
    frame = pd.DataFrame({"colour": [text.split()[0] for text in texts], "size": range(5)})
    columns = make_column_transformer((OneHotEncoder(), ["colour"]), remainder="passthrough")
    model = cs.FDA(make_pipeline(columns, Ridge())).fit(frame, y, weights)
    assert model.predict(frame[:4]).tolist() == y[:4]
    assert model.certificate_.optimal


def test_the_score_conditions_can_fail():
    solution, shares = cs.solve(cs.PenalizedASR(X, Y)), np.full(len(Y), 1 / len(Y))

    def reason(turn):
        scores, fitted = solution.scores @ turn, solution.fitted_scores(X) @ turn
        return certify_scores_only(Y, shares, scores, fitted, 1e-8).reason

    assert reason(np.eye(2)).startswith("Only the scores")
    assert "eigenvectors" in reason([[0.8, 0.6], [-0.6, 0.8]])
    assert "falling order" in reason([[0, 1], [1, 0]])
    assert "orthonormal" in reason(1.001 * np.eye(2))
