"""The hard cases through `SVC` and `NuSVC`, at their default tolerance."""

import io
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_svmlight_file
from sklearn.exceptions import ConvergenceWarning
from test_hard_cases import BINARY, CASES

import convexsvm as cs


def fitted(case, **changes):
    params = case["params"] | changes
    params["C"] = float(params["C"])
    X = load_svmlight_file(io.BytesIO(case["file"].encode()))[0] if "file" in case else case["X"]
    return cs.SVC(**params).fit(X, case["y"], sample_weight=case.get("sample_weight"))


@pytest.mark.parametrize("name", BINARY)
def test_a_binary_case(name):
    case, expected, model = CASES[name], CASES[name]["expected"], fitted(CASES[name])
    assert model.certificate_.optimal
    assert model.certificate_.dual_objective == pytest.approx(expected["dual_objective"], 1e-7, 0)
    assert_allclose(model.intercept_, expected["intercept"], rtol=1e-7, atol=1e-8)
    if "alpha" in expected:
        assert sorted(model.support_) == expected["support"]
        alpha = np.array(expected["alpha"])[model.support_]
        assert_allclose(abs(model.dual_coef_ @ np.eye(len(alpha)))[0], alpha, rtol=1e-7)
        assert_allclose(model.decision_function(case["X"]), expected["decision"], atol=1e-7)
        for label, right in zip(model.predict(case["X"]), expected["predictions"], strict=True):
            assert right in (label, None)


@pytest.mark.parametrize("name", ["multiclass_sign_flip", "three_way_vote_tie"])
def test_three_classes_have_scikit_learns_signs(name):
    case, model = CASES[name], fitted(CASES[name], decision_function_shape="ovo")
    found = {"coef": model.coef_, "intercept": model.intercept_}
    found["decision"] = model.decision_function(case["X_test"]).T
    for key, values in found.items():
        assert_allclose(-values, [pair[key] for pair in case["expected"].values()], atol=1e-9)
    assert list(model.predict(case["X_test"])) == [2]


def test_an_unscaled_polynomial_is_right_or_says_that_it_cannot_be_certified():
    case = CASES["poly_unscaled_hang"]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        model = fitted(case)
    assert len(caught) == model.fit_status_
    if model.certificate_.optimal:
        assert_allclose(model.decision_function(case["X"]), case["expected"]["decision"], atol=1e-3)


@pytest.mark.parametrize("name", ["hard_margin_overlap", "negative_nan_weight"])
def test_an_error(name):
    with pytest.raises(ValueError, match=CASES[name]["expected"]["error"].split(": ")[-1]):
        fitted(CASES[name])


def test_tanh():
    assert fitted(CASES["tanh_local_optimum"]).certificate_.claim == "stationary"
    with pytest.raises(ValueError, match="not positive semidefinite"):
        fitted(CASES["tanh_cvxpy_wrapped"], method="dual")


def test_a_class_weight_changes_a_nu_fit():
    X, y = (CASES["nusvc_class_weight_ignored"][key] for key in "Xy")
    # At these weights the case's own nu of 0.5 is infeasible.
    with pytest.raises(cs.InfeasibleError):
        cs.NuSVC(gamma=0.1, nu=0.5, class_weight={0: 1, 1: 5}).fit(X, y)
    plain, weighted = (cs.NuSVC(nu=0.3, class_weight=w).fit(X, y) for w in (None, {1: 5}))
    assert abs(plain.decision_function(X) - weighted.decision_function(X)).max() > 0.1
