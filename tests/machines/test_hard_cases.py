"""Small inputs that other tools get wrong. Their parameters use scikit-learn's names."""

import io
import json
import warnings
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sample_data import METHODS
from sklearn.datasets import load_svmlight_file
from sklearn.exceptions import ConvergenceWarning

import convexsvm as cs

CASES = {
    c["name"]: c for c in json.loads((Path(__file__).parents[1] / "hard_cases.json").read_text())
}
BINARY = [
    name
    for name, case in CASES.items()
    if "intercept" in case["expected"] and name not in ("tanh_local_optimum", "poly_unscaled_hang")
]
pytestmark = pytest.mark.parametrize("method", METHODS)


def problem_of(case, **changes):
    params = case["params"] | changes
    gamma = case["expected"].get("gamma", params.get("gamma"))
    kernel = {
        "linear": cs.Linear,
        "rbf": lambda: cs.RBF(gamma),
        "poly": lambda: cs.Polynomial(params["degree"], gamma, params["coef0"]),
        "sigmoid": lambda: cs.Tanh(gamma, params["coef0"]),
    }[params["kernel"]]()
    X = load_svmlight_file(io.BytesIO(case["file"].encode()))[0] if "file" in case else case["X"]
    shared = {"kernel": kernel, "sample_weight": params.get("weights", case.get("sample_weight"))}
    if "budget" in params:
        return cs.SlackBudget(X, case["y"], budget=params["budget"], **shared)
    if params["C"] == "inf":
        return cs.HardMargin(X, case["y"], **shared)
    return cs.SoftMargin(X, case["y"], C=params["C"], **shared)


def check(solution, expected, X):
    found = {
        "dual_objective": solution.certificate.dual_objective,
        "alpha": solution.alpha,
        "intercept": solution.intercept,
        "decision": solution.decision_function(X),
        "support": solution.support,
        "coef": solution.coef,
    }
    for name in found.keys() & expected.keys():
        # Tiny objectives and multipliers are compared relatively, and values of f against 1.
        atol = 0 if name in ("dual_objective", "alpha") else 1e-8
        assert_allclose(found[name], expected[name], rtol=1e-7, atol=atol, err_msg=name)


@pytest.mark.parametrize("name", BINARY)
def test_a_binary_case(name, method):
    case = CASES[name]
    with warnings.catch_warnings():
        if name == "huge_C_overlap":  # its certificate may decline
            warnings.simplefilter("ignore", ConvergenceWarning)
        solution = cs.solve(problem_of(case), method)
    check(solution, case["expected"], case["X"])
    for label, expected in zip(
        solution.predict(case["X"]), case["expected"].get("predictions", ()), strict=False
    ):
        assert expected in (label, None)


@pytest.mark.parametrize("name", ["multiclass_sign_flip", "three_way_vote_tie"])
def test_each_pair_of_three_classes(name, method):
    case = CASES[name]
    for pair, expected in case["expected"].items():
        weights = np.isin(case["y"], [int(label) for label in pair.split("_")[1:]])
        check(cs.solve(problem_of(case, weights=weights), method), expected, case["X_test"])


def test_an_unscaled_polynomial_is_declined(method):
    with pytest.warns(ConvergenceWarning):
        solution = cs.solve(problem_of(CASES["poly_unscaled_hang"]), method)
    assert solution.status == "precision_limit"
    assert "cannot be certified" in solution.certificate.reason


def test_a_singular_margin(method):
    case = CASES["singular_margin_path"]
    for k, C in enumerate(case["Cs"]):
        expected = {name: values[k] for name, values in case["expected"].items()}
        check(cs.solve(problem_of(case, C=C), method), expected, case["X"])


def test_the_slack_budget(method):
    case = CASES["slack_budget"]
    solution = cs.solve(problem_of(case), method)
    assert (*solution.coef, solution.equivalent_C) == pytest.approx((0.25, 0.125))
    with pytest.raises(cs.InfeasibleError) as caught:
        cs.solve(problem_of(case, budget=2.999), method)
    assert caught.value.smallest_feasible_budget == pytest.approx(3)


@pytest.mark.parametrize("name", ["hard_margin_overlap", "negative_nan_weight"])
def test_an_error(name, method):
    case = CASES[name]
    with pytest.raises(ValueError, match=case["expected"]["error"].removeprefix("ValueError: ")):
        cs.solve(problem_of(case), method)


def test_tanh(method):
    if method != "smo":
        with pytest.raises(ValueError, match=CASES["tanh_cvxpy_wrapped"]["expected"]["error"]):
            cs.solve(problem_of(CASES["tanh_cvxpy_wrapped"]), method)
        return
    case = CASES["tanh_local_optimum"]
    solution = cs.solve(problem_of(case))
    assert solution.status == "stationary"
    objective = solution.certificate.dual_objective
    assert np.isclose(objective, case["expected"]["kkt_point_objectives"], rtol=1e-9).any()
