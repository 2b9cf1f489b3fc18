"""`SVCCV` against `GridSearchCV`, over scikit-learn's `SVC` and over ours."""

import pickle
import pickletools
import tracemalloc
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from joblib.parallel import ThreadingBackend
from numpy.testing import assert_allclose, assert_array_equal
from sample_data import blobs
from sklearn import svm
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import hinge_loss, make_scorer
from sklearn.metrics.pairwise import laplacian_kernel
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, ShuffleSplit
from sklearn.utils.estimator_checks import parametrize_with_checks

import convexsvm as cs
from convexsvm._kernels.cpu.stored import StoredOperator
from convexsvm._machines.estimators import scheduling

IRIS = load_iris(return_X_y=True)
CS, GAMMAS = [10.0, 0.1, 1.0], [0.5, 0.05]
HINGE = make_scorer(hinge_loss, greater_is_better=False, response_method="decision_function")


def split_scores(search):
    return np.array([search.cv_results_[f"split{k}_test_score"] for k in range(search.n_splits_)])


def both(X, y, *, gammas=GAMMAS, cv=3, scoring=None, peer=svm.SVC, fit=None, **settings):
    grid = {"C": CS} | ({"gamma": gammas} if gammas else {})
    ours = cs.SVCCV(CS, gammas, cv, scoring=scoring, tol=1e-7, **settings)
    theirs = GridSearchCV(peer(tol=1e-5, break_ties=True, **settings), grid, cv=cv, scoring=scoring)
    return ours.fit(X, y, **(fit or {})), theirs.fit(X, y, **(fit or {}))


def assert_same(ours, theirs, atol=1e-3):  # LIBSVM can cycle for ever at a tighter tol
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    assert_allclose(split_scores(ours), split_scores(theirs), atol=atol)
    assert (ours.best_index_, ours.best_params_) == (theirs.best_index_, theirs.best_params_)
    assert ours.best_score_ == pytest.approx(theirs.best_score_, abs=atol)
    assert ours.cv_certificate_.satisfied


@parametrize_with_checks([cs.SVCCV([1.0], [0.5], 2)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_results_have_the_order_ranks_and_ties_of_a_grid_search():
    ours, theirs = both(*IRIS)
    assert_same(ours, theirs)
    assert len(set(theirs.cv_results_["rank_test_score"])) < 6  # there are ties to break
    assert set(ours.cv_results_) - set(theirs.cv_results_) == {"certified", "worst_gap"}
    for name, column in theirs.cv_results_.items():
        if not name.endswith("_time"):
            assert_array_equal(ours.cv_results_[name], column, name)


@pytest.fixture
def always_stored(monkeypatch):
    monkeypatch.setattr(scheduling, "_WORTH_STORING", 0)


@pytest.mark.usefixtures("always_stored")
def test_warm_starts_on_large_folds_reach_the_same_decision_values():
    (X, y), cv = blobs(1110, 2), ShuffleSplit(1, test_size=100, random_state=0)
    stored, theirs = both(X, y, cv=cv, scoring=HINGE)
    assert_same(stored, theirs)
    assert_same(stored.set_params(cache_size=1).fit(X, y), theirs)


@pytest.mark.parametrize(
    "settings",
    [
        {"kernel": "linear", "gammas": None},
        {"kernel": "poly", "degree": 2, "coef0": 1.0},
        {"kernel": laplacian_kernel, "gammas": None},
        {"gammas": ["scale", 0.1], "class_weight": "balanced", "peer": cs.SVC},
    ],
    ids=["linear", "poly", "function", "scale and balanced"],
)
def test_kernels_and_what_each_fold_derives_from_its_own_rows(settings):
    X, y = blobs(80)
    y[:20] = 0
    assert_same(*both(X, y, cv=KFold(2), scoring=HINGE, **settings))


def test_a_precomputed_matrix_is_cut_both_ways():
    X, y = IRIS
    ours, theirs = both(cs.RBF(0.3)(X), y, kernel="precomputed", gammas=None, scoring="f1_macro")
    assert_same(ours, theirs)
    assert ours.gamma_ is None


def test_groups_and_weights_reach_the_folds_and_the_scores():
    pytest.importorskip("sklearn", "1.7", reason="an older GridSearchCV scores without weights")
    X, y = blobs(90)
    fit = {"groups": np.arange(90) // 7, "sample_weight": np.arange(90) % 4}
    ours, theirs = both(X, y, cv=GroupKFold(2), scoring=HINGE, peer=cs.SVC, fit=fit)
    assert_same(ours, theirs, atol=1e-9)
    with pytest.warns(UserWarning, match="takes no sample_weight"):
        cs.SVCCV([1], [1], 2, scoring=lambda model, X, y: 0.0).fit(X, y, fit["sample_weight"])


@pytest.mark.usefixtures("always_stored")
@pytest.mark.parametrize("cache_size", [200, 0])
def test_a_scorer_gets_each_folds_certified_model(cache_size):
    (X, y), folds = IRIS, list(KFold(2, shuffle=True, random_state=0).split(IRIS[0]))
    folds.append((np.arange(100), np.arange(90, 150)))  # a class is missing from training

    def scorer(model, held_out, labels):
        train = next(train for train, test in folds if np.array_equal(X[test], held_out))
        assert cs.audit(model, X[train], y[train], tol=1e-8).optimal
        known, computed = (model.decision_function(rows) for rows in (held_out, held_out.copy()))
        assert_allclose(known, computed, atol=1e-10)
        return -abs(model.C - 1)

    settings = {"decision_function_shape": "ovo", "cache_size": cache_size}
    assert cs.SVCCV(CS, [0.5], folds, scoring=scorer, **settings).fit(X, y).C_ == 1


@pytest.mark.parametrize("kernel", [cs.RBF(0.3), cs.Tanh(0.3, 0.0)], ids=["rbf", "tanh"])
@pytest.mark.parametrize("count", [20, 300])
def test_a_stored_matrix_gives_products_and_their_sizes(kernel, count):
    X, rng = blobs(400)[0], np.random.default_rng(1)
    stored = StoredOperator(kernel._plain_operator(X, 1), nonnegative=isinstance(kernel, cs.RBF))
    rows, columns, w = rng.permutation(400)[:count], rng.permutation(400), rng.normal(size=400)
    left, K = stored.as_whole(rows, 1), kernel(X[rows], X[columns])
    assert_allclose(left.block(stored[columns]), K, atol=1e-14)
    assert_allclose(left.product_and_size(stored[columns], w), [K @ w, abs(K) @ abs(w)], atol=1e-12)


def test_the_refitted_model_is_an_svc_whatever_holds_the_data():
    X, y = IRIS
    frame, labels = pd.DataFrame(X, columns=list("abcd")), np.array(["x", "y", "z"])[y]
    model = cs.SVCCV(3, 3, cv=2).fit(frame, list(labels))
    assert_allclose(model.cv_results_["param_C"][::3], [0.01, 10**0.5, 1000])
    assert_allclose(model.cv_results_["param_gamma"][:3] * 4 * X.var(), [1 / 16, 1, 16])
    plain = cs.SVC(C=model.C_, gamma=model.gamma_).fit(frame, labels)
    assert_array_equal(model.decision_function(frame), plain.decision_function(frame))
    assert_array_equal(model.support_, plain.support_)
    assert model.certificate_.optimal
    assert cs.audit(model, frame, labels).optimal
    scores = split_scores(model)
    assert_array_equal(split_scores(model.fit(sp.csr_array(X), y)), scores)
    assert not hasattr(model, "feature_names_in_")


def test_threads_and_joblib_backends_change_nothing():
    pytest.importorskip("joblib", "1.5", reason="an older backend has no submit to count")

    class Counting(ThreadingBackend):
        calls = 0

        def submit(self, *arguments, **keywords):
            Counting.calls += 1
            return super().submit(*arguments, **keywords)

    def scores(n_jobs):
        return split_scores(cs.SVCCV(CS[1:], GAMMAS, 2, scoring=HINGE, n_jobs=n_jobs).fit(*blobs()))

    alone = scores(1)
    assert_array_equal(scores(3), alone)
    with joblib.parallel_config(Counting(nesting_level=0), n_jobs=2):
        assert_allclose(scores(None), alone, atol=1e-12)
        scores(1)  # which keeps the search out of the backend
    assert Counting.calls == 4


@pytest.mark.usefixtures("always_stored")
def test_no_matrix_larger_than_the_cache_is_stored():
    X, y = blobs(3000, shift=4.0)
    model = cs.SVCCV([1], [0.1], 2, cache_size=10, n_jobs=1).fit(X, y)  # loads the compiled code
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 3000**2 / 3


def test_fits_that_fall_short_give_one_warning_and_are_marked():
    model = cs.SVCCV([1, 100], [0.5], 2, max_iter=3)
    with pytest.warns(ConvergenceWarning) as caught:
        model.fit(*blobs())
    assert [warning.filename for warning in caught] == [__file__]
    assert "in 4 of 4 fits to folds, and in the refit. Fold" in str(caught[0].message)
    assert model.fit_status_ == 1
    assert not model.cv_certificate_.satisfied
    assert not model.cv_results_["certified"].any()
    assert model.cv_results_["worst_gap"].min() > 1e-3


def test_a_refit_that_alone_falls_short_warns():
    model = cs.SVCCV([1], [0.5], [([0, 1], [2, 3])], max_iter=10)
    with pytest.warns(ConvergenceWarning, match="^SVCCV .* in the refit"):
        model.fit(*blobs())
    assert model.cv_certificate_.optimal


def test_a_fold_may_lack_a_class_that_has_a_weight():
    folds = [(np.arange(0, 100, 4), np.arange(1, 100, 4))]
    model = cs.SVCCV([1], [0.5], folds, class_weight={2: 3}).fit(*IRIS)
    assert model.class_weight_.tolist() == [1, 1, 3]


def test_a_fold_whose_test_rows_have_no_weight_is_refused():
    with pytest.raises(ValueError, match="Fold 0 of cv cannot be scored"):
        cs.SVCCV([1], [1], KFold(3)).fit(*blobs(), sample_weight=np.arange(60) >= 20)


def test_a_nan_score_ranks_last():
    model = cs.SVCCV([1, 2], [1], 2, scoring=lambda model, X, y: np.nan if model.C == 1 else -5.0)
    assert model.fit(*blobs()).cv_results_["rank_test_score"].tolist() == [2, 1]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"Cs": []}, "Cs must be a list"),
        ({"Cs": 0.5}, "Cs must be a list"),
        ({"Cs": [1, -1]}, "Each of Cs"),
        ({"Cs": [np.inf]}, "Each of Cs"),
        ({"gammas": ["wide"]}, "Each of gammas"),
        ({"kernel": "round"}, "kernel must be"),
        ({"scoring": ["accuracy", "f1"]}, "scoring must be .* one name"),
        ({"scoring": "neg_log_loss"}, "asks for probabilities"),
        ({"scoring": lambda model, X, y: {"a": 1}}, "one number"),
        ({"scoring": lambda model, X, y: np.nan}, "Every mean score is NaN"),
        ({"cv": 1}, "cv cannot split"),
        ({"cv": []}, "no folds"),
        ({"cv": [(np.ones(60, bool), np.zeros(60, bool))]}, "no test rows"),
        ({"cv": [([0, 1], [])]}, "no test rows"),
        ({"cv": [([0, 1], [600])]}, "does not fit X"),
        ({"cv": [([0, 1], [2]), ([0, 2], [1])]}, "fold 1: y has 1 class"),
    ],
)
def test_bad_settings_name_their_cause_and_leave_no_fit(settings, words):
    model = cs.SVCCV(**{"Cs": [1], "gammas": [1], "cv": 2, "n_jobs": 2} | settings)
    with pytest.raises(ValueError, match=words):
        model.fit(*blobs())
    assert not hasattr(model, "classes_")


def stored_example():
    """`stored/svccv_format_1.pickle` holds this. Never rewrite it."""
    return cs.SVCCV([1, 10], [0.1, 1], 2).fit(IRIS[0][::5], IRIS[1][::5])


def test_a_stored_search_opens_and_names_only_public_paths():
    fresh = stored_example()
    stored = (Path(__file__).parents[2] / "stored" / "svccv_format_1.pickle").read_bytes()
    for data in (stored, pickle.dumps(fresh)):
        assert not [a for _, a, _ in pickletools.genops(data) if "convexsvm._" in str(a)]
        model = pickle.loads(data)
        assert vars(model).keys() == vars(fresh).keys()
        assert model.best_params_ == fresh.best_params_
        assert_allclose(model.decision_function(IRIS[0]), fresh.decision_function(IRIS[0]))
