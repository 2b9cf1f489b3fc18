"""Solve or fit a large case, and let the oracle judge whatever the package says about it."""

import copy
import warnings
from fractions import Fraction
from itertools import combinations
from types import SimpleNamespace

import numpy as np
from census import perturbed, verified
from exact import fractions, weights_of
from large_answers import Truth
from large_cases import ESTIMATORS, MOST_STEPS, PROBLEMS, dense
from sklearn.exceptions import ConvergenceWarning

import convexsvm as cs

FAULTS = [
    "wrongly certified",
    "wrong answer accepted",
    "wrong objective",
    "gap unlike objectives",
    "wrong prediction",
    "wrong error",
    "crashed",
]


def judged(case):
    """Each thing that happened, as an outcome and its details."""
    rng = np.random.default_rng([case.number, 1])
    try:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            warnings.filterwarnings("ignore", "The origin of feature space")
            if case.kind in PROBLEMS:
                problem = problem_of(case, case.y)
                solution = cs.solve(problem, **case.options)
            else:
                model = fitted(case)
    except ValueError as error:
        yield verdict_on_error(case, error), repr(error)
        return
    if case.kind in PROBLEMS:
        yield from judged_solution(case, problem, solution, rng)
    else:
        yield from judged_model(case, model, rng)


def problem_of(case, y, rows=None, **changes):
    X, weights = case.X, case.weights
    if rows is not None:
        X = X[np.ix_(rows, rows)] if isinstance(case.kernel, cs.Precomputed) else X[rows]
        weights = None if weights is None else weights[rows]
    kind, data = PROBLEMS[ESTIMATORS.get(case.kind, case.kind)], [X] if y is None else [X, y]
    problem = kind(*data, kernel=case.kernel, sample_weight=weights, **case.parameters | changes)
    # The oracle reads the problem's copy of the data, which has to be the user's.
    assert np.array_equal(dense(problem.X), dense(X))
    assert np.array_equal(getattr(problem, "y", None), y)
    assert np.array_equal(problem.sample_weight, weights)
    return problem


def fitted(case):
    kernel, settings = case.kernel, case.parameters | case.options
    if case.kind == "SVCCV":
        settings |= {"Cs": settings.pop("C") * np.array([0.1, 1]), "cv": 2}
    if case.kind.endswith(("SVC", "SVCCV")):
        settings["decision_function_shape"] = "ovo"
    # By name, as most users give it, so that the estimator's own reading is judged too.
    names = {cs.Linear: "linear", cs.RBF: "rbf", cs.Polynomial: "poly", cs.Tanh: "sigmoid"}
    if type(kernel) in names:
        settings |= {
            key: getattr(kernel, key)
            for key in ("gamma", "degree", "coef0")
            if hasattr(kernel, key)
        }
    if case.kind == "SVCCV" and "gamma" in settings:
        settings["gammas"] = [settings.pop("gamma")]
    name = names.get(type(kernel)) or getattr(kernel, "fn", "precomputed")
    return getattr(cs, case.kind)(kernel=name, **settings).fit(case.X, case.y, case.weights)


def verdict_on_error(case, error):
    """Such errors claim that every classifier needs some slack, which a known one may refute."""
    if isinstance(error, cs.NotSeparableError):
        refuted = case.known_slack == 0
    elif isinstance(error, cs.InfeasibleError) and case.kind == "Budget":
        refuted = case.known_slack <= case.parameters["budget"]
    elif "margin vanishes" in str(error):
        total = case.X.shape[0] if case.weights is None else case.weights.sum()
        certain = "precision of float64" not in str(error)
        refuted = certain and case.known_slack < case.parameters["nu"] * total
    else:
        return "crashed"
    return "wrong error" if refuted else "raised"


def judged_answer(problem, answer, values, was_stopped):
    truth, certificate = Truth(problem, answer), answer.certificate
    outcome, details = truth.verdict()
    if not certificate.satisfied:
        outcome = "declined" if outcome == "wrongly certified" else "declined, though right"
        outcome = "stopped by a limit" if was_stopped else outcome
    yield outcome, f"{details}. {certificate.reason}"
    yield from truth.misreports()
    yield from truth.mispredicts(values)


def judged_change(answers):
    """For changed answers, to one problem or to each pair of classes, that were all accepted."""
    for problem, answer in answers:
        outcome, details = Truth(problem, answer, stretch=answer.certificate.tol).verdict()
        if outcome == "wrongly certified":
            return "wrong answer accepted", details
    return "near answer accepted", ""


def sizes_of_changes(tol):
    """Around the size at which a verdict should turn."""
    return tol / 1000, min(tol * 1000, 1)


def judged_solution(case, problem, solution, rng):
    was_stopped = solution.status in ("iteration_limit", "time_limit")
    yield from judged_answer(problem, solution, solution.decision_function(case.X), was_stopped)
    if not solution.certificate.satisfied:
        return
    tol = case.options["tol"]
    for _ in range(2):
        candidate = verified(problem, perturbed(problem, solution, rng, sizes_of_changes(tol)), tol)
        if candidate.certificate.satisfied:
            yield judged_change([(problem, candidate)])
        else:
            yield "changed answer rejected", ""


def judged_model(case, model, rng):
    regression = case.kind.endswith("SVR")
    values = (model.predict if regression else model.decision_function)(case.X)
    values = values.reshape(len(values), -1)
    for column, (problem, answer) in enumerate(answers_in(case, model)):
        own = float(answer.factor) * values[answer.rows, column]
        yield from judged_answer(
            problem, answer, own, np.ravel(model.n_iter_)[column] >= MOST_STEPS
        )
    if not regression and not follows_votes(model, model.predict(case.X), values):
        yield "wrong prediction", "the labels do not follow f"
    if not model.certificate_.satisfied:
        return

    model = copy.deepcopy(getattr(model, "best_estimator_", model))
    size = np.exp(rng.uniform(*np.log(sizes_of_changes(model.tol)))) * rng.choice([-1, 1])
    name = rng.choice(["dual_coef_", "intercept_"])
    setattr(model, name, getattr(model, name) * (1 + size))
    certificate = cs.audit(model, case.X, case.y, sample_weight=case.weights)
    if certificate.satisfied:
        yield judged_change(answers_in(case, model, certificate))
    else:
        yield "changed answer rejected", ""


def follows_votes(model, labels, values):
    """Whether each label has the most votes. A pair with f = 0 may vote either way."""
    if not hasattr(model, "classes_"):
        return np.array_equal(labels, np.where(values[:, 0] >= 0, 1, -1))
    count = len(model.classes_)
    values, wins, losses = -values if count == 2 else values, *np.zeros((2, len(values), count))
    for f, (first, second) in zip(values.T, combinations(range(count), 2), strict=True):
        wins[:, [first, second]] += np.column_stack([f > 0, f < 0])
        losses[:, [first, second]] += np.column_stack([f < 0, f > 0])
    chosen = losses[np.arange(len(labels)), np.searchsorted(model.classes_, labels)]
    return (count - 1 - chosen >= wins.max(axis=1)).all()


def answers_in(case, model, certificate=None):
    """Each problem of a fitted model, and its answer as read from scikit-learn's attributes."""
    stored = np.zeros((model.dual_coef_.shape[0], case.X.shape[0]))
    stored[:, model.support_] = dense(model.dual_coef_)
    if model.support_vectors_.shape[0]:
        assert np.array_equal(dense(model.support_vectors_), dense(case.X[model.support_]))

    def answer(column, dual_coef, factor, rows, certificate, rho=None):
        """f is `factor` times the model's own."""
        linear = isinstance(case.kernel, cs.Linear)
        dual_coef = factor * fractions(dual_coef)
        two_sided = np.maximum(np.column_stack([dual_coef, -dual_coef]), Fraction(0))
        return SimpleNamespace(
            alpha=two_sided if case.kind.endswith("SVR") else abs(dual_coef),
            dual_coef=dual_coef,
            intercept=factor * Fraction(model.intercept_[column]),
            coef=factor * fractions(dense(model.coef_)[column]) if linear else None,
            rho=rho,
            certificate=certificate,
            factor=factor,
            rows=rows,
        )

    if not hasattr(model, "classes_"):
        own = model.certificate_ if certificate is None else certificate
        yield problem_of(case, case.y), answer(0, stored[0], 1, slice(None), own)
        return
    classes = model.classes_.tolist()
    changes = {"C": getattr(model, "C_", None) or model.C} if "C" in case.parameters else {}
    for column, (first, second) in enumerate(combinations(range(len(classes)), 2)):
        rows = np.flatnonzero(np.isin(case.y, [classes[first], classes[second]]))
        y = np.where(case.y[rows] == classes[second], 1, -1)
        problem = problem_of(case, y, rows, **changes)
        dual_coef = np.where(y > 0, stored[first, rows], stored[second - 1, rows])
        # With more than two classes, f is positive for the earlier one.
        factor, rho = 1 if len(classes) == 2 else -1, None
        if case.kind == "NuSVC":  # which holds f/ρ, where Σα = νΣw
            rho = (
                Fraction(problem.nu)
                * sum(weights_of(problem))
                / sum(fractions(factor * y * dual_coef))
            )
            factor *= rho
        own = (
            model.certificates_[classes[first], classes[second]]
            if certificate is None
            else certificate
        )
        read = answer(column, dual_coef, factor, rows, own, rho)
        read.alpha = read.dual_coef * y.astype(object)
        yield problem, read
