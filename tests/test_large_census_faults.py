"""The large census must notice each kind of fault that it counts."""

from dataclasses import replace

import numpy as np
import pytest
from large_answers import Truth
from large_cases import ESTIMATORS, PROBLEMS, Case
from large_census import FAULTS, judged

import convexsvm as cs

TOL = 1e-8
PARAMETERS = {
    "Hard": {},
    "Budget": {"budget": 5.0},
    "Soft": {"C": 3.0},
    "Nu": {"nu": 0.3},
    "OneClass": {"nu": 0.3},
    "EpsReg": {"C": 3.0, "epsilon": 0.1},
    "NuReg": {"C": 3.0, "nu": 0.3},
}
# Too many rows for fractions, so that the oracle is the large census's own.
X = np.random.default_rng(0).normal(size=(60, 3))
SIGNS = np.where(X[:, 0] > 0, 1, -1)


def faults(kind, numbers=(0,)):
    """Those that the census finds on an easy case."""
    machine = ESTIMATORS.get(kind, kind)
    y = {"OneClass": None, "EpsReg": X[:, 0], "NuReg": X[:, 0]}.get(machine, SIGNS)
    if kind.endswith("SVC"):
        y = np.digitize(X[:, 0], [-0.4, 0.4])
    case = Case(0, kind, [], X, y, None, cs.RBF(0.5), PARAMETERS[machine], {"tol": TOL}, 0)
    events = (event for number in numbers for event in judged(replace(case, number=number)))
    return {outcome for outcome, _ in events if outcome in FAULTS}


@pytest.mark.parametrize("kind", PROBLEMS)
def test_a_solver_and_a_certificate_that_share_a_slightly_wrong_kernel(kind, monkeypatch):
    assert not faults(kind)
    solve, kernel = cs.solve, cs.RBF(0.5 + 1e-6)
    monkeypatch.setattr(cs, "solve", lambda p, **rest: solve(replace(p, kernel=kernel), **rest))
    assert "wrongly certified" in faults(kind)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_an_estimator_that_stores_another_intercept(kind, monkeypatch):
    assert not faults(kind)
    fit = getattr(cs, kind).fit

    def shifting(model, *data):
        fit(model, *data).intercept_[-1] += 100 * TOL
        return model

    monkeypatch.setattr(getattr(cs, kind), "fit", shifting)
    assert "wrongly certified" in faults(kind)


@pytest.mark.parametrize(("kind", "name"), [("Soft", "verify"), ("SVR", "audit")])
def test_a_check_that_is_too_lenient(kind, name, monkeypatch):
    check = getattr(cs, name)

    def lenient(*arguments, **options):
        return replace(check(*arguments, **options | {"tol": 0.1}), tol=TOL)

    monkeypatch.setattr(cs, name, lenient)
    assert faults(kind, numbers=range(12)) == {"wrong answer accepted"}


@pytest.mark.parametrize(
    ("fault", "names"),
    [
        ("wrong objective", ["primal_objective", "dual_objective"]),
        ("gap unlike objectives", ["dual_objective"]),
    ],
)
def test_a_misreported_objective(fault, names, monkeypatch):
    solve = cs.solve

    def misreporting(problem, **options):
        solution = solve(problem, **options)
        changes = {name: getattr(solution.certificate, name) * (1 - 5 * TOL) for name in names}
        return replace(solution, certificate=replace(solution.certificate, **changes))

    monkeypatch.setattr(cs, "solve", misreporting)
    assert faults("Soft") == {fault}


@pytest.mark.parametrize(
    ("kind", "name", "change"),
    [
        ("SVC", "decision_function", lambda f: f * (1 + TOL)),
        ("SVC", "predict", lambda labels: np.roll(labels, 1)),
        ("OneClassSVM", "predict", np.negative),
        ("SVR", "predict", np.float32),
    ],
)
def test_predictions_from_another_function(kind, name, change, monkeypatch):
    method = getattr(getattr(cs, kind), name)
    monkeypatch.setattr(getattr(cs, kind), name, lambda *arguments: change(method(*arguments)))
    assert faults(kind) == {"wrong prediction"}


def test_a_false_claim_that_the_classes_overlap(monkeypatch):
    def refusing(problem, **options):
        raise cs.NotSeparableError("", np.ones(len(X)))

    monkeypatch.setattr(cs, "solve", refusing)
    assert faults("Hard") == {"wrong error"}


def test_a_wrong_classifier_whose_gap_is_tiny():
    y = np.where(X[:, 0] > 0.5, 1, -1)
    problem, other = (cs.SoftMargin(X, y, C=1e-12, kernel=cs.RBF(gamma)) for gamma in (0.5, 0.6))
    assert Truth(problem, cs.solve(problem)).verdict()[0] == "certified"
    truth = Truth(problem, cs.solve(other))
    assert truth.gap < TOL
    assert truth.verdict()[0] == "wrongly certified"


def test_a_stationary_point_that_is_called_optimal():
    problem = cs.SoftMargin(X, SIGNS, kernel=cs.Tanh(1, -0.5))
    solution = cs.solve(problem)
    assert Truth(problem, solution).verdict()[0] == "stationary"
    boastful = replace(solution, certificate=replace(solution.certificate, claim="global"))
    assert Truth(problem, boastful).verdict()[0] == "wrongly certified"
