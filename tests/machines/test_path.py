"""The path in C, against a closed form, R's svmpath, fresh solves and exact fractions."""

import pickle
import pickletools
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from exact import exact_gap
from numpy.testing import assert_allclose, assert_array_equal
from path_checks import (
    KINDS,
    assert_events_match_fresh_solves,
    assert_optimal_throughout,
    degenerate_problem,
    drawn_alpha,
    probes,
)
from sample_data import binary, blobs, reference
from sklearn.exceptions import ConvergenceWarning

import convexsvm as cs
from convexsvm._machines.solvers.path.homotopy import Homotopy

LINE = cs.SoftMargin([[-3], [-1], [1], [3]], ["a", "a", "b", "b"])


def test_four_points_on_a_line_by_hand():
    # β = 8C until the outer pair has 3β = 1. Its α then falls to 0, where β = 2C = 1/3, and the
    # margin is empty until β = 2C = 1.
    path = cs.path(LINE)
    assert (path.status, path.C_min, path.C_max) == ("optimal", 0, np.inf)
    assert_allclose(path.breakpoints, [1 / 24, 1 / 6, 1 / 2])
    assert_allclose(path.alpha, [[1 / 24] * 4, [0, 1 / 6, 1 / 6, 0], [0, 0.5, 0.5, 0]], atol=1e-15)
    assert_allclose(path.margin, [3, 3, 1])
    assert_allclose(path.objective, [1 / 9, 5 / 18, 1 / 2])
    assert_allclose(path.intercept, 0, atol=1e-15)
    assert list(path.events["row"]) == [0, 3, 0, 3, 1, 2]
    assert list(path.events["after"]) == ["on", "on", "outside", "outside", "on", "on"]
    for C, beta in [(1e-20, 8e-20), (0.1, 1 / 3), (0.3, 0.6), (1e12, 1)]:
        assert_allclose(path.at(C).coef, beta)
    assert list(path.at(1).predict([[-5], [5]])) == ["a", "b"]


@pytest.mark.parametrize(("name", "kernel"), [("linear", cs.Linear()), ("radial_1", cs.RBF(1))])
def test_the_mixture_path_is_that_of_svmpath(name, kernel):
    expected = reference("svmpath_mixture")[name]
    C = 1 / np.array(expected["lambda"])
    path = cs.path(cs.SoftMargin(*binary("mixture"), kernel=kernel), C_max=C[-1] * (1 + 1e-6))
    assert_allclose(path.breakpoints, C, rtol=1e-6)
    assert_allclose(path.intercept, expected["alpha0"] * C, rtol=1e-6)
    theirs = expected["events"]
    places = [{"L": "inside", "E": "on", "R": "outside"}[to] for to in theirs["to"]]
    assert {(e["breakpoint"] + 1, e["row"] + 1, e["after"]) for e in path.events} == set(
        zip(theirs["step"], theirs["obs1"], places, strict=True)
    )
    at = expected["at"]
    for lam, alpha0, f in zip(at["lambda"], at["alpha0"], at["f_train"], strict=True):
        # Where the margin is empty, svmpath takes another b of the interval than its midpoint.
        ours, b = path.at(1 / lam), alpha0 / lam
        assert_allclose(ours.decision_function(path.problem.X) - ours.intercept + b, f, atol=1e-6)
        assert cs.verify(replace(path.problem, C=1 / lam), ours.alpha, b, tol=1e-6)


def test_the_degree_4_path_stays_certified():
    with pytest.warns(ConvergenceWarning, match="float64 cannot certify"):
        path = cs.path(cs.SoftMargin(*binary("mixture"), kernel=cs.Polynomial(4)))
    assert path.status == "precision_limit"
    assert path.C_max > 10
    for C in [*path.breakpoints[::40], *probes(path)[::40], path.C_max]:
        solution = path.at(C)
        assert (solution.status, len(solution.stages)) == ("optimal", 1)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(2))
def test_degenerate_problems(kind, seed):
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        path = cs.path(degenerate_problem(kind, seed))
    assert (np.diff(path.breakpoints) > 0).all()
    assert_optimal_throughout(path)
    if kind not in ("extreme_weights", "near_duplicates"):  # their pieces can be 1e-10 long
        assert path.C_max == np.inf
        assert_events_match_fresh_solves(path)


@pytest.mark.parametrize("seed", range(4, 8))
def test_the_gap_is_small_in_exact_fractions(seed):
    path = cs.path(degenerate_problem("conflict", seed))
    for C in probes(path)[::5]:
        assert exact_gap(replace(path.problem, C=C), path.at(C)) < 1e-8


@pytest.mark.parametrize(("kind", "seed"), [("grid", 121), ("conflict", 262), ("low_rank", 206)])
def test_a_rounding_error_is_no_event_at_a_huge_C(kind, seed):
    assert cs.path(degenerate_problem(kind, seed)).C_max == np.inf


@pytest.mark.parametrize("seed", range(3))
def test_weights_equal_repeats_in_any_order(seed):
    problem = degenerate_problem("grid", seed)
    rng = np.random.default_rng(seed)
    counts = np.r_[1, 2, rng.integers(0, 4, len(problem.y) - 2)]
    rows = rng.permutation(np.repeat(np.arange(len(counts)), counts))
    weighted = cs.path(replace(problem, sample_weight=counts))
    repeated = cs.path(cs.SoftMargin(problem.X[rows], problem.y[rows], kernel=problem.kernel))
    for name in ("breakpoints", "intercept", "objective"):
        assert_allclose(getattr(weighted, name), getattr(repeated, name), rtol=1e-8, atol=1e-10)
    assert not weighted.alpha[:, counts == 0].any()


@pytest.mark.parametrize("kernel", [cs.Linear(), cs.RBF(0.3)])
def test_unequal_classes_and_what_is_kept_at_the_breakpoints(kernel):
    X, y = blobs(90)
    keep = (y == 1) | (np.arange(90) < 50)
    path = cs.path(cs.SoftMargin(X[keep] + 5, y[keep], kernel=kernel))
    for k in range(0, len(path.breakpoints), 20):
        fresh = cs.solve(replace(path.problem, C=path.breakpoints[k]))
        assert_allclose(path.alpha[k], fresh.alpha, atol=1e-8 * fresh.alpha.max())
        assert_allclose(path.intercept[k], fresh.intercept, rtol=1e-7)
        assert_allclose(path.margin[k], fresh.margin, rtol=1e-7)
        assert_allclose(path.objective[k], fresh.certificate.primal_objective, rtol=1e-8)


def test_unscaled_data_reaches_the_hard_margin():
    path = cs.path(cs.SoftMargin(*binary("cancer_raw")))
    assert path.C_max == np.inf
    assert_allclose(path.margin[-1], 4.13713684e-5, rtol=1e-7)
    assert all(path.at(C).status == "optimal" for C in path.breakpoints[::400])


@pytest.mark.parametrize(
    ("X", "y"), [([[1], [1]], [0, 1]), ([[0], [1], [-1]], [0, 1, 1]), ([[0]] * 3, [0, 1, 1])]
)
def test_a_constant_classifier_has_no_breakpoints(X, y):
    path = cs.path(cs.SoftMargin(X, y))
    assert (path.C_max, path.alpha.shape, len(path.events)) == (np.inf, (0, len(y)), 0)
    assert path.at(7).status == "optimal"
    assert_allclose(path.at(7).coef, 0, atol=1e-14)


@pytest.mark.parametrize(("low", "high"), [(0.1, 1), (None, 1e-4), (1e6, None), (0.3, 0.3)])
def test_a_range_is_a_part_of_the_whole(low, high):
    problem = cs.SoftMargin(*blobs(30))
    whole, part = cs.path(problem), cs.path(problem, low, high)
    inside = (whole.breakpoints >= part.C_min) & (whole.breakpoints < part.C_max)
    assert (part.status, part.C_min, part.C_max) == ("optimal", low or 0, high or np.inf)
    assert_array_equal(part.breakpoints, whole.breakpoints[inside])
    assert_array_equal(part.events["C"], part.breakpoints[part.events["breakpoint"]])
    for C in (1e-3, 0.3, 1e3):  # outside the range too
        assert_allclose(part.at(C).coef, whole.at(C).coef, rtol=1e-7)


def test_any_container_gives_the_same_path():
    X, y = blobs(30)
    expected = cs.path(cs.SoftMargin(X + 3, y))
    wide = sp.hstack([sp.csr_array(X + 3), sp.csr_array((30, 10**5))])
    distances = -((X[:, None] - X) ** 2).sum(axis=2) / 2  # semidefinite only after centring
    for problem in (
        cs.SoftMargin(pd.DataFrame(X + 3), np.array(["no", "yes"])[y]),
        cs.SoftMargin(wide, y),
        cs.SoftMargin(distances, y, kernel=cs.Precomputed()),
    ):
        path = cs.path(problem)
        assert_allclose(path.breakpoints, expected.breakpoints, rtol=1e-8)
        assert_allclose(path.intercept[-1], path.at(path.breakpoints[-1]).intercept, rtol=1e-8)


def test_a_range_that_float64_cannot_certify():
    problem = cs.SoftMargin(*blobs(60, features=1), kernel=cs.RBF(1))
    with pytest.warns(ConvergenceWarning, match="float64 cannot certify"):
        path = cs.path(problem, C_max=1e14)
    assert path.status == "precision_limit"
    assert path.at(path.C_max).status == "optimal"
    assert cs.path(problem, C_max=100 * path.C_max, tol=1e-5).status == "optimal"
    with pytest.warns(ConvergenceWarning):
        assert not path.at(1e14).certificate.satisfied
    with pytest.warns(ConvergenceWarning):
        assert not cs.path(problem, C_min=1e14).breakpoints.size


@pytest.mark.parametrize(("kind", "seed"), [("extreme_weights", 31), ("near_duplicates", 413)])
def test_precision_can_end_before_the_first_breakpoint(kind, seed):
    with pytest.warns(ConvergenceWarning, match="precision_limit"):
        path = cs.path(degenerate_problem(kind, seed))
    assert (path.status, path.breakpoints.size) == ("precision_limit", 0)
    assert path.at(path.C_max).status == "optimal"


@pytest.mark.parametrize("kernel", [cs.Linear(), cs.Polynomial(1), cs.RBF(1e-12)])
def test_a_slope_that_rounding_hides_is_not_taken_for_the_end(kernel):
    # The second column separates the classes, but only the first shows in K.
    X, y = [[-1e6, 0], [1e6, 0], [0, 0], [0, 1e-3]], [0, 0, 0, 1]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        path = cs.path(cs.SoftMargin(X, y, kernel=kernel))
    if path.status == "optimal":  # some processors' rounding cancels, and lets the slope show
        assert kernel == cs.Linear()
        assert_allclose(path.at(1e9).coef, [0, 2000], atol=1e-9)
        assert_allclose(path.breakpoints, [2e6])
    else:
        assert ["precision_limit" in str(each.message) for each in caught] == [True]
        assert path.C_max < np.inf
        assert path.at(path.C_max).status == "optimal"


def test_rows_of_weight_0_do_not_count_toward_the_size_limit():
    X, y = blobs()
    path = cs.path(cs.SoftMargin(X, y, sample_weight=np.arange(60) < 4), max_size=4)
    assert_allclose(path.breakpoints, cs.path(cs.SoftMargin(X[:4], y[:4])).breakpoints)


def test_a_time_limit_keeps_the_path_so_far():
    with pytest.warns(ConvergenceWarning, match="time_limit"):
        path = cs.path(LINE, time_limit=0)
    assert (path.status, path.C_max) == ("time_limit", pytest.approx(1 / 24))
    assert_allclose(path.at(1).coef, 1)


def test_a_wrong_start_is_not_called_optimal(monkeypatch):
    monkeypatch.setattr(Homotopy, "_first_shares", lambda _: np.array([0.0, 0, -1, 1]))
    with pytest.warns(ConvergenceWarning, match="stalled"):
        path = cs.path(cs.SoftMargin([[-1], [-2], [-3], [3]], [0, 0, 0, 1]))
    assert not path.breakpoints.size


def test_the_checks_notice_a_missed_breakpoint():
    path = cs.path(LINE)
    knots, alpha = np.delete(path._knots, 2), np.delete(path._alpha, 2, axis=0)
    short = replace(path, _knots=knots, _alpha=alpha, intercept=path.intercept[1:])
    assert not cs.verify(replace(LINE, C=0.2), drawn_alpha(short, 0.2))


@pytest.mark.parametrize(
    ("problem", "options", "words"),
    [
        (cs.HardMargin(LINE.X, LINE.y), {}, "SoftMargin"),
        (cs.SoftMargin(*blobs(), kernel=cs.Tanh(1, 0)), {}, "semidefinite"),
        (cs.SoftMargin(*blobs(3001)), {}, "max_size"),
        (LINE, {"max_size": 3}, "3 rows"),
        (LINE, {"C_min": 2, "C_max": 1}, "C_min must not exceed"),
        (LINE, {"C_min": -1}, "C_min"),
        (LINE, {"C_max": np.nan}, "C_max"),
        (LINE, {"tol": 2}, "tol"),
    ],
)
def test_bad_input_is_refused(problem, options, words):
    with pytest.raises(ValueError, match=words):
        cs.path(problem, **options)


@pytest.mark.parametrize("C", [0, -1, np.inf, np.nan, "1", [1, 2]])
def test_a_bad_C_is_refused(C):
    with pytest.raises(ValueError, match="C must"):
        cs.path(LINE).at(C)


@pytest.mark.parametrize("source", ["path_format_1.pickle", "today"])
def test_stored_results_open_whole(source):
    today = pickle.dumps((cs.path(LINE), cs.leave_one_out(LINE)))
    data = (
        today if source == "today" else (Path(__file__).parents[1] / "stored" / source).read_bytes()
    )
    texts = {argument for _, argument, _ in pickletools.genops(data) if isinstance(argument, str)}
    assert {text for text in texts if text.startswith("convexsvm")} == {"convexsvm"}
    path, left_out = pickle.loads(data)
    assert_allclose(path.breakpoints, [1 / 24, 1 / 6, 1 / 2])
    assert_allclose(path.at(0.3).coef, 0.6)
    assert len(path.events) == 6
    assert not path.alpha.flags.writeable
    assert list(left_out.mistakes) == [1, 2]
