from dataclasses import replace

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose
from sample_data import esl, esl_split, reference
from sklearn.datasets import load_wine
from sklearn.exceptions import ConvergenceWarning

import convexsvm as cs

X, Y = load_wine(return_X_y=True)
ROUTES = [("eigen", True), ("primal", True), ("primal", False)]


def second_differences(size):
    D = np.diff(np.eye(size), 2, axis=0)
    return D.T @ D


def textbook(X, y, lam, omega, w):
    """Eigenvalues, scores and coefficients from the normal equations."""
    H, indicators = X - np.average(X, axis=0, weights=w), np.eye(y.max() + 1)[y]
    G, R = (H.T * w @ H + lam * omega) / w.sum(), H.T * w @ indicators / w.sum()
    B = np.linalg.pinv(G, rcond=1e-13, hermitian=True) @ R
    values, scores = scipy.linalg.eigh(R.T @ B, np.diag(w @ indicators / w.sum()))
    scores = scores[:, :0:-1] * np.sign(scores[-1, :0:-1])
    return values[:0:-1], scores, B @ scores


@pytest.mark.parametrize(("method", "finish"), ROUTES)
@pytest.mark.parametrize(
    ("lam", "omega"),
    [(0, None), (50, None), (1e4, second_differences(13)), (3, np.zeros((13, 13)))],
)
def test_both_routes_equal_the_normal_equations(lam, omega, method, finish):
    w = 0.5 + np.arange(len(Y)) % 4
    problem = cs.PenalizedASR(X, Y, lam=lam, omega=omega, sample_weight=w)
    solution = cs.solve(problem, method, finish=finish)
    values, scores, coef = textbook(X, Y, lam, np.eye(13) if omega is None else omega, w)
    assert solution.status == "optimal"
    assert solution.certificate.primal_objective == pytest.approx(2 - values.sum(), abs=1e-8)
    assert_allclose(solution.eigenvalues, values, atol=1e-8)
    assert_allclose(solution.scores, scores, atol=1e-8)
    assert_allclose(solution.coef, coef, atol=1e-8)
    assert_allclose(solution.fitted_scores(X), (X - np.average(X, 0, w)) @ coef, atol=1e-7)


@pytest.mark.parametrize(("method", "finish"), ROUTES)
@pytest.mark.parametrize("lam", [0, 2])
@pytest.mark.parametrize("design", ["dependent columns", "wide"])
def test_a_singular_design_gets_the_shortest_coefficients(design, lam, method, finish):
    rng, y = np.random.default_rng(0), np.arange(12) % 3
    A = rng.normal(size=(12, 40 if design == "wide" else 3)) + y[:, None]
    A = np.column_stack([A, 3 * A[:, 0], np.full(12, 0.1)])
    solution = cs.solve(cs.PenalizedASR(A, y, lam=lam), method, finish=finish)
    values, scores, coef = textbook(A, y, lam, np.eye(A.shape[1]), np.ones(12))
    assert solution.status == "optimal"
    assert_allclose(solution.eigenvalues, values, atol=1e-9)
    # Tied eigenvalues leave a rotation open, which this product cancels.
    assert_allclose(solution.coef @ solution.scores.T, coef @ scores.T, atol=1e-8)


@pytest.mark.parametrize("method", ["eigen", "primal"])
def test_scales_and_offsets_of_columns_do_not_change_an_unpenalized_fit(method):
    moved = (X + 1e4) * 10.0 ** np.linspace(-12, 12, 13)
    plain, other = (cs.solve(cs.PenalizedASR(A, Y), method) for A in (X, moved))
    assert_allclose(other.fitted_scores(moved), plain.fitted_scores(X), atol=1e-8)


@pytest.mark.parametrize("method", ["eigen", "primal"])
@pytest.mark.parametrize("column", [[1, 1, 1, 1], [0.1, 0.7, 0.3, 0.5]])
def test_equal_class_means_give_an_eigenvalue_of_zero(column, method):
    solution = cs.solve(cs.PenalizedASR(np.c_[column], [0, 0, 1, 1]), method)
    assert solution.status == "optimal"
    assert_allclose([solution.eigenvalues[0], solution.coef[0, 0]], 0, atol=1e-14)


def test_the_number_of_scores():
    full, first = (cs.solve(cs.PenalizedASR(X, Y, n_components=L)) for L in (None, 1))
    assert_allclose(first.coef, full.coef[:, :1])
    assert cs.solve(cs.PenalizedASR(X[:, :1], Y)).scores.shape == (3, 1)
    assert cs.solve(cs.PenalizedASR(X[:, :1], Y, n_components=2)).eigenvalues[1] < 1e-15


def test_nearly_dependent_columns_are_declined():
    A = np.column_stack([X, X[:, 0] + 1e-11 * np.sin(np.arange(len(Y)))])
    with pytest.warns(ConvergenceWarning, match="nearly dependent"):
        assert cs.solve(cs.PenalizedASR(A, Y)).status == "precision_limit"


@pytest.mark.parametrize(("method", "finish"), [("eigen", True), ("primal", False)])
def test_eigenvalues_equal_those_of_R_on_vowel(method, finish):
    frame = esl("vowel_train.csv")
    solution = cs.solve(cs.PenalizedASR(frame.drop(columns="y"), frame.y), method, finish=finish)
    assert_allclose(solution.eigenvalues, reference("fda_vowel")["polyreg1"]["values"], atol=1e-10)


def test_osqp_alone_solves_a_heavily_smoothed_signal():
    (A, y, *_), lam = esl_split("phoneme"), reference("pda_phoneme")["df30"]["lambda"]
    A, y, omega = A[:, :64], np.unique(y, return_inverse=True)[1], second_differences(64)
    solution = cs.solve(cs.PenalizedASR(A, y, lam=lam, omega=omega), "primal", finish=False)
    assert solution.status == "optimal"
    assert_allclose(solution.eigenvalues, textbook(A, y, lam, omega, np.ones(len(y)))[0], atol=1e-8)


@pytest.mark.parametrize("lam", [0, 10, 1e18])
class TestWrongAnswers:
    """At the largest lam every choice of scores is within 1e-10 of the bound."""

    def test_the_right_scores_pass_alone(self, lam):
        problem = cs.PenalizedASR(X, Y, lam=lam)
        assert cs.verify(problem, -cs.solve(problem).scores).optimal

    def test_the_second_eigenvector_fails_in_place_of_the_first(self, lam):
        both = cs.solve(cs.PenalizedASR(X, Y, lam=lam))
        problem = cs.PenalizedASR(X, Y, lam=lam, n_components=1)
        certificate = cs.verify(problem, both.scores[:, 1:], coef=both.coef[:, 1:])
        assert "leading eigenvectors" in certificate.reason
        assert certificate.gap == pytest.approx(-np.diff(both.eigenvalues)[0], abs=1e-12)

    @pytest.mark.parametrize("turn", [[[0.8, 0.6], [-0.6, 0.8]], [[0, 1], [1, 0]]])
    def test_rotated_scores_meet_the_bound_but_fail(self, lam, turn):
        problem = cs.PenalizedASR(X, Y, lam=lam)
        solution = cs.solve(problem)
        certificate = cs.verify(problem, solution.scores @ turn, coef=solution.coef @ turn)
        assert max(certificate.gap, certificate.primal_feasibility) < 1e-12
        assert not certificate.satisfied

    def test_coefficients_that_are_slightly_off_fail(self, lam):
        problem = cs.PenalizedASR(X, Y, lam=lam)
        solution = cs.solve(problem)
        # Orthogonal to the class means, so that only the regression condition can see it.
        means = np.array([X[k == Y].mean(axis=0) - X.mean(axis=0) for k in range(3)])
        error = scipy.linalg.null_space(means)[:, :2] * 1e-5 * np.abs(solution.coef).max()
        certificate = cs.verify(problem, replace(solution, coef=solution.coef + error))
        assert "not the penalized regression" in certificate.reason

    def test_infeasible_scores_and_misstated_eigenvalues_fail(self, lam):
        problem = cs.PenalizedASR(X, Y, lam=lam)
        solution = cs.solve(problem)
        assert "orthonormal" in cs.verify(problem, solution.scores * 1.001).reason
        assert "mean 0" in cs.verify(problem, solution.scores + 1e-6).reason
        assert not cs.verify(problem, replace(solution, eigenvalues=solution.eigenvalues * 0.999))


@pytest.mark.parametrize("lam", [0, 1])
@pytest.mark.parametrize("fill", [1e15, 1e20, 1e40])
def test_a_row_that_swamps_the_others_is_declined(fill, lam):
    A = X.copy()
    A[0] = fill
    with pytest.warns(ConvergenceWarning, match="swamp"):
        assert cs.solve(cs.PenalizedASR(A, Y, lam=lam)).status == "precision_limit"


def test_a_penalty_that_swamps_its_own_null_space_is_declined():
    with pytest.warns(ConvergenceWarning):
        cs.solve(cs.PenalizedASR(X, Y, lam=1e40, omega=second_differences(13)))


def test_a_column_that_repeats_another_with_an_offset_adds_nothing():
    solution = cs.solve(cs.PenalizedASR(np.column_stack([X, X[:, 7] + 2000]), Y))
    assert_allclose(solution.eigenvalues, cs.solve(cs.PenalizedASR(X, Y)).eigenvalues)


def test_a_penalty_may_be_negative_by_rounding():
    rounded, clean = (np.diag([first, *range(1, 13)]) for first in (-2e-16, 0))
    solutions = [cs.solve(cs.PenalizedASR(X, Y, lam=9, omega=o)) for o in (rounded, clean)]
    assert_allclose(solutions[0].coef, solutions[1].coef)
