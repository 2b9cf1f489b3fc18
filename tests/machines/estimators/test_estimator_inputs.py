"""Every estimator takes X and y by the same rules, and still takes what a release has taken."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import convexsvm as cs

Y = np.arange(30) % 3
X = np.random.default_rng(0).integers(0, 4, (30, 2)) + 2.0 * Y[:, None]
FRAME = pd.DataFrame(X, columns=["u", "v"])
CLASSIFIERS = [cs.SVC(), cs.SVCCV([1], [0.5], 2), cs.PDA(), cs.FDA(Ridge())]
TAKE_NUMBERS = [cs.SVC(), cs.SVR(), cs.PDA(), cs.MARS()]


def values(model, rows):
    return getattr(model, "decision_function", model.predict)(rows)


@pytest.mark.parametrize("model", TAKE_NUMBERS, ids=repr)
@pytest.mark.parametrize(
    "rows",
    [
        FRAME.astype({"u": "category"}),
        FRAME.astype({"u": str}),
        FRAME.astype(pd.SparseDtype(float, 0)),
        X.astype(str).tolist(),
    ],
    ids=["categories", "a column of text", "sparse columns", "lists of text"],
)
def test_numbers_may_be_held_in_other_types(model, rows):
    expected = values(clone(model).fit(X, Y), X)
    assert_allclose(values(clone(model).fit(rows, Y), rows), expected, atol=1e-9)


def test_a_frame_of_sparse_columns_gives_dense_coefficients():
    model = cs.SVC(kernel="linear").fit(FRAME.astype(pd.SparseDtype(float, 0)), Y)
    assert type(model.dual_coef_) is type(model.coef_) is np.ndarray


@pytest.mark.parametrize("model", TAKE_NUMBERS, ids=repr)
@pytest.mark.parametrize(
    ("column", "message"),
    [
        ("Asti", "column 'v' holds text, such as 'Asti'"),
        (pd.Timestamp("2020-01-01"), "column 'v' holds dates"),
        (np.where(np.arange(30) == 7, np.nan, 1.0), r"NaN in row 7, column 1 \('v'\)"),
    ],
    ids=["text", "dates", "NaN"],
)
def test_a_faulty_column_is_named(model, column, message):
    fitted = clone(model).fit(FRAME, Y)
    for call in lambda rows: clone(model).fit(rows, Y), fitted.predict:
        with pytest.raises(ValueError, match=message):
            call(FRAME.assign(v=column))


@pytest.mark.parametrize("model", [cs.PDA(), cs.FDA(cs.MARS()), cs.FDA(Ridge())], ids=repr)
def test_a_discriminant_predicts_for_a_dask_array(model):
    da, model = pytest.importorskip("dask.array"), clone(model).fit(X, Y)
    assert_allclose(model.predict_proba(da.from_array(X, 10)), model.predict_proba(X))


@pytest.mark.parametrize("model", CLASSIFIERS, ids=repr)
def test_labels_are_numbers_of_any_type_or_text_but_not_both(model):
    expected = clone(model).fit(X, Y).predict(X)
    for labels in Y.astype(object), pd.Series(Y, dtype="Int64"):
        assert_array_equal(clone(model).fit(X, labels).predict(X), expected, strict=True)
    with pytest.raises(ValueError, match="one kind, but it has 1 and 'a'"):
        clone(model).fit(X, pd.Series(["a", "b", 1] * 10))


@pytest.mark.parametrize("model", CLASSIFIERS[:2], ids=repr)
@pytest.mark.parametrize("key", ["1", 1])
def test_a_label_that_spells_a_number_has_a_class_weight_by_either(model, key):
    expected = clone(model).set_params(class_weight={1: 0.01}).fit(X, Y)
    found = clone(model).set_params(class_weight={key: 0.01}).fit(X, Y.astype(str))
    assert found.class_weight_.tolist() == [1, 0.01, 1]
    assert getattr(found, "best_score_", None) == getattr(expected, "best_score_", None)
    left_out = cs.SVC(class_weight={key: 0}).fit(X, Y.astype(str))
    assert cs.audit(left_out, X, Y.astype(str)).optimal


def test_an_infinite_C_may_be_an_array_of_no_dimensions():
    model = cs.SVC(C=np.array(np.inf), kernel="linear").fit([[0], [4]], [0, 1])
    assert_allclose(model.coef_, [[0.5]])


def test_a_discriminants_warning_points_past_a_pipeline_at_the_callers_line():
    with pytest.warns(ConvergenceWarning) as caught:
        make_pipeline(StandardScaler(), cs.MDA(2, max_iter=1, random_state=0)).fit(X, Y)
    assert [warning.filename for warning in caught] == [__file__]
