"""Columns in another order are refused, however the model was derived from the data."""

import copy
import gc
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import Ridge

import convexsvm as cs
from convexsvm import variants
from convexsvm._base import columns

Y = np.arange(20) % 2
X = np.random.default_rng(0).normal(size=(20, 2)) + np.outer(Y, [3, 0])
FRAME = pd.DataFrame(X, columns=["a", "b"])
SWAPPED = FRAME[["b", "a"]]
TABLES = {
    "pandas": lambda frame: frame,
    "Arrow table": pa.Table.from_pandas,
    "Arrow batch": pa.RecordBatch.from_pandas,
}
ROUTES = {
    "solve": cs.solve,
    "replace": lambda problem: cs.solve(replace(replace(problem, C=2), y=1 - Y)),
    "pickle": lambda problem: cs.solve(replace(pickle.loads(pickle.dumps(problem)), C=2)),
    "deep copy": lambda problem: cs.solve(replace(copy.deepcopy(problem), C=2)),
    "path": lambda problem: cs.path(problem, C_max=2).at(1),
    "stored path": lambda problem: pickle.loads(pickle.dumps(cs.path(problem, C_max=2))).at(1),
    "variant": lambda problem: variants.l1(replace(problem, C=2)).solve(),
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_a_solution_knows_its_columns(table, route):
    solution = ROUTES[route](cs.SoftMargin(table(FRAME), Y))
    assert_array_equal(solution.predict(table(FRAME)), solution.predict(X))
    with pytest.raises(ValueError, match="Column 0 of X is 'b'"):
        solution.predict(table(SWAPPED))


def test_so_do_sparse_columns_and_optimal_scoring():
    problem = cs.PenalizedASR(FRAME.astype(pd.SparseDtype(float, 0)), Y)
    with pytest.raises(ValueError, match="Column 0 of X is 'b'"):
        cs.solve(replace(problem, lam=1)).fitted_scores(SWAPPED)


def test_a_new_X_brings_its_own_names_or_none():
    problem = cs.SoftMargin(FRAME, Y)
    expected = cs.solve(problem).predict(FRAME)
    for other in SWAPPED, problem.X[:, ::-1]:
        assert_array_equal(cs.solve(replace(problem, X=other)).predict(SWAPPED), expected)
    with pytest.raises(ValueError, match="Column 0 of X is 'a'"):
        cs.solve(replace(problem, X=SWAPPED)).predict(FRAME)


def test_names_go_when_their_matrix_does():
    problem = cs.SoftMargin(FRAME, Y)
    place = id(problem.X)
    assert place in columns._NAMES_BY_ID
    del problem
    gc.collect(0)
    assert place not in columns._NAMES_BY_ID


@pytest.mark.parametrize("names", [[0, 1], ["a", 1], [("x", "a"), ("x", "b")]], ids=str)
def test_names_that_are_not_text_must_only_keep_their_order(names):
    frame = FRAME.set_axis(names, axis=1)
    solution = cs.solve(replace(cs.SoftMargin(frame, Y), C=2))
    for same in frame, FRAME, FRAME.set_axis([5, 6], axis=1):
        assert_array_equal(solution.predict(same), solution.predict(X))
    with pytest.raises(ValueError, match="same order"):
        solution.predict(frame.iloc[:, ::-1])


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
@pytest.mark.parametrize(
    "model",
    [cs.SVC(), cs.OneClassSVM(), cs.SVCCV([1], [1], 2), cs.PDA(), cs.FDA(Ridge()), cs.MARS()],
    ids=repr,
)
def test_an_estimator_knows_its_columns(model, table):
    model = clone(model).fit(table(FRAME), Y)
    assert model.feature_names_in_.tolist() == ["a", "b"]
    with pytest.raises(ValueError, match="same order"):
        model.predict(table(SWAPPED))


def test_audit_names_swapped_columns_and_takes_renamed_ones():
    model = cs.SVC().fit(FRAME, Y)
    assert cs.audit(model, FRAME.set_axis(["u", "v"], axis=1), Y).optimal
    with pytest.raises(ValueError, match="Column 0 of X is 'b'"):
        cs.audit(model, SWAPPED, Y)
