"""The verdict is about the model as it was written, whatever CVXPY reduces it to."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from cvxpy.atoms.affine.wraps import nonneg_wrap
from cvxpy.transforms import indicator
from numpy.testing import assert_allclose
from sample_data import binary
from scipy.optimize import brentq
from sklearn.exceptions import ConvergenceWarning
from test_changed_models import SOFT, changed, solved

import convexsvm as cs
from convexsvm._conic.reduction import canonical

# With β = (0, t) and t ≤ 2 the objective is t²/2 + 100·(2 − t), so t is as large as it may be.
PAIR = cs.SoftMargin([[0, 0], [0, 1]], [0, 1], C=100)
# With β ≤ 1 it is ‖β‖²/2 + 100·(2 − β₀ − β₁).
DIAGONAL = cs.SoftMargin([[0, 0], [1, 1]], [0, 1], C=100)
WIDE = np.diag([1e10, 1.0])


def plus(term):
    return lambda model, beta: model.objective + cp.Minimize(term(beta))


@pytest.fixture
def reduced_by_cvxpy(monkeypatch):
    """Without our own factors and fractions, so that only the evaluation is left to notice."""
    monkeypatch.setattr(canonical, "with_own_factors", lambda model: model)
    monkeypatch.setattr(canonical, "with_fine_exponents", lambda part: part)


def refused(model, words):
    with pytest.warns(ConvergenceWarning, match=words):
        solution = model.solve()
    assert not solution.certificate.satisfied
    assert not cs.verify(model, solution).satisfied
    return solution


@pytest.mark.parametrize(
    "cap",
    [
        lambda beta: cp.quad_form(beta, WIDE) <= 1,
        lambda beta: cp.quad_form(beta, -WIDE) >= -1,
        lambda beta: cp.quad_form(beta, sp.csr_array(WIDE), assume_PSD=True) <= 1,
        lambda beta: cp.quad_form(beta, cp.Parameter((2, 2), PSD=True, value=WIDE)) <= 1,
        lambda beta: cp.quad_form(beta, 1e-12 * WIDE) <= 1e-12,
        lambda beta: cp.matrix_frac(beta, np.linalg.inv(WIDE)) <= 1,
        lambda beta: cp.maximum(beta @ WIDE @ beta, 0.5) - 1 <= 0,
    ],
    ids=["plain", "concave", "sparse", "parameter", "tiny", "matrix_frac", "nested"],
)
def test_a_small_pivot_of_a_quad_form_holds(cap):
    solution = solved(changed(PAIR, lambda _, beta: cap(beta)))
    assert solution.objective == pytest.approx(100.5, rel=1e-12)
    assert_allclose(solution.coef, [0, 1], atol=1e-10)


def test_a_quad_form_deep_in_the_objective_holds_too():
    # 99(t² − ¼)₊ stops t where t + 198t = 100.
    model = changed(PAIR, plus(lambda beta: 99 * cp.pos(cp.quad_form(beta, WIDE) - 0.25)))
    assert solved(model).coef[1] == pytest.approx(100 / 199, rel=1e-9)


@pytest.mark.parametrize("cap", [1e-8, 0.5])
def test_a_covariance_cap_on_unscaled_data_is_a_cap_on_the_scores(cap):
    A, y = (part[::8] for part in binary("cancer_raw"))
    problem = cs.SoftMargin(A, y, C=10)
    solution = solved(changed(problem, lambda _, beta: cp.quad_form(beta, np.cov(A.T)) <= cap))
    assert np.var(A @ solution.coef, ddof=1) == pytest.approx(cap, rel=1e-9, abs=0)


@pytest.mark.parametrize("P", [2 - np.eye(2), np.diag([1e10, -1e-3])])
def test_an_indefinite_form_in_a_constraint_is_refused_by_name(P):
    with pytest.raises(ValueError, match="constraint 'mine' is indefinite"):
        changed(PAIR, lambda _, beta: cp.quad_form(beta, cp.psd_wrap(P)) <= 1).solve()


def test_a_form_that_float64_cannot_evaluate_is_declined():
    # Along (1, 1) its terms are 1e12 times their sum.
    P = np.array([[1, -1], [-1, 1]]) + 1e-12 * np.eye(2)
    refused(changed(DIAGONAL, lambda _, beta: cp.quad_form(beta, P) <= 1e-12), "rounding floor")


EXPONENTS = {
    "power": (lambda beta, p: cp.sum(cp.power(cp.abs(beta), p)) <= 0.5, lambda p: 0.25 ** (1 / p)),
    "pnorm": (lambda beta, p: cp.pnorm(beta, p) <= 0.5, lambda p: 0.5 / 2 ** (1 / p)),
}


@pytest.mark.parametrize("p", [3**0.5, 2.0001])
@pytest.mark.parametrize(("cap", "coefficient"), EXPONENTS.values(), ids=EXPONENTS)
def test_an_exponent_is_not_rounded(cap, coefficient, p):
    solution = solved(changed(DIAGONAL, lambda _, beta: cap(beta, p)))
    assert_allclose(solution.coef, coefficient(p), rtol=1e-11)


def mean_of_what_is_left(_, beta):
    return cp.geo_mean(cp.hstack([1 - beta[1], 2]), [1, 2**0.5]) >= 1


def test_the_weights_of_a_geometric_mean_are_not_rounded():
    solution = solved(changed(PAIR, mean_of_what_is_left))
    assert solution.coef[1] == pytest.approx(1 - 2 ** -(2**0.5), rel=1e-11)


def test_an_exponent_near_one_is_not_one():
    p = 1.0004
    t = brentq(lambda t: t + 100 * p * t ** (p - 1) - 100, 1e-3, 1, xtol=1e-15)
    solution = solved(changed(PAIR, plus(lambda beta: 100 * cp.power(cp.abs(beta[1]), p))))
    assert solution.coef[1] == pytest.approx(t, rel=1e-7)


@pytest.mark.usefixtures("reduced_by_cvxpy")
@pytest.mark.parametrize(
    ("problem", "change", "words"),
    [
        (PAIR, lambda _, beta: cp.quad_form(beta, WIDE) <= 1, "'mine' is broken"),
        (DIAGONAL, lambda _, beta: cp.pnorm(beta, 1.7321) <= 0.5, "exponent.*'mine' is broken"),
        (DIAGONAL, lambda _, beta: cp.pnorm(beta, 1.7319) <= 0.5, "rounds an exponent"),
        (PAIR, mean_of_what_is_left, "rounds an exponent"),
        # Here the two agree in value, at β = 0.
        (PAIR, plus(lambda beta: 100 * cp.pos(cp.abs(beta[1]) ** 1.0004)), "rounds an exponent"),
    ],
    ids=["pivot", "looser", "other exponent", "geo_mean", "slope"],
)
def test_a_reduction_that_is_not_the_model_proves_nothing(problem, change, words):
    certificate = refused(changed(problem, change), words).certificate
    assert (certificate.dual_objective, certificate.primal_objective) == (-np.inf, np.inf)


def test_a_tighter_reduction_is_found_though_its_answer_is_feasible(monkeypatch):
    model = changed(PAIR, lambda _, beta: cp.abs(beta[1]) <= 1)
    tighter = {"mine": 1.001 * cp.abs(model.variables["coef"][1]) <= 1}
    tighter["mine"].constr_id = model.constraints["mine"].id
    monkeypatch.setattr(
        canonical,
        "with_own_factors",
        lambda given: type(given)(given.objective, given.variables, given.constraints | tighter),
    )
    certificate = refused(model, "'mine', as you wrote it, is not what").certificate
    assert certificate.dual_objective <= 100.5
    assert certificate.gap == pytest.approx(99e-3 / 100.6, rel=0.01)


def test_a_sign_that_was_only_asserted_is_not_believed():
    # CVXPY takes this for (|t| − 5)₊², and so allows t = 2.
    false = changed(PAIR, lambda _, beta: cp.square(nonneg_wrap(cp.abs(beta[1]) - 5)) <= 1)
    refused(false, "'mine' is broken")
    costly = changed(PAIR, plus(lambda beta: cp.square(nonneg_wrap(cp.abs(beta[1]) - 5))))
    assert refused(costly, "objective, as you wrote").objective == pytest.approx(2 + 9)


def test_a_model_inside_an_atom_is_certified_only_if_it_hides_no_risk():
    assert solved(changed(PAIR, plus(lambda beta: indicator([beta <= 1])))).objective == 100.5
    hidden = changed(PAIR, plus(lambda beta: indicator([cp.quad_form(beta, WIDE) <= 1])))
    refused(hidden, "cannot be checked")
    mild = changed(PAIR, plus(lambda beta: indicator([cp.quad_form(beta, np.diag([9, 1])) <= 1])))
    assert solved(mild).objective == pytest.approx(100.5)


def test_a_hidden_risk_counts_in_a_constraint_without_a_multiplier():
    # CVXPY's reduction allows t = 2, and the indicator is never at its bound of 1.
    hidden = changed(PAIR, lambda _, beta: indicator([cp.quad_form(beta, WIDE) <= 1]) <= 1)
    refused(hidden, "cannot be checked")


def test_a_perspective_is_solved():
    # The least t²/s + s is 2t, at s = t = 2.
    s = cp.Variable(nonneg=True)
    model = changed(PAIR, plus(lambda beta: cp.perspective(cp.sum_squares(beta), s) + s))
    assert solved(model).objective == pytest.approx(2 + 4)


@pytest.mark.parametrize(
    ("change", "name"),
    [
        (plus(lambda beta: -cp.sum(cp.log_normcdf(beta))), "log_normcdf"),
        (plus(lambda beta: cp.sum(cp.loggamma(beta + 1))), "loggamma"),
        # At t = 2 this is false, but the approximation is 0 from 3 on.
        (lambda _, beta: cp.log_normcdf(beta[1] + 1.1) >= -1e-6, "log_normcdf"),
    ],
)
def test_a_function_that_cvxpy_only_approximates_proves_nothing(change, name):
    refused(changed(PAIR, change), f"{name}, which CVXPY only approximates")


def pushed_against(cap):
    """A model that is unbounded but for the cap."""
    t = cp.Variable(2)
    model = changed(SOFT, lambda *_: cap(t))
    model.objective += cp.Minimize(-t[1])
    return model


def test_a_small_pivot_keeps_a_model_bounded():
    solution = solved(pushed_against(lambda t: cp.quad_form(t, WIDE) <= 1))
    assert solution.objective == pytest.approx(cs.solve(SOFT).objective - 1)


@pytest.mark.usefixtures("reduced_by_cvxpy")
@pytest.mark.parametrize(
    "cap",
    [
        lambda t: cp.quad_form(t, WIDE) <= 1,
        lambda t: cp.power(cp.abs(t[1]), 1.0004) <= 1.001 * t[1],
    ],
)
def test_a_ray_of_the_reduction_alone_is_no_proof(cap):
    refused(pushed_against(cap), "may be unbounded")


def test_a_conflict_in_the_reduction_alone_is_no_proof(request):
    # 0.5^1.0004 is 0.49986.
    model = changed(PAIR, lambda _, beta: cp.power(cp.abs(beta[1]), 1.0004) <= 0.4999)
    model.constraints["floor"] = model.variables["coef"][1] >= 0.5
    assert solved(model).coef[1] == pytest.approx(0.4999 ** (1 / 1.0004), rel=1e-10)
    request.getfixturevalue("reduced_by_cvxpy")
    refused(model, "may be infeasible.*rounds an exponent")


def test_a_solution_from_cvxpys_own_factor_is_verified_if_it_is_right(monkeypatch):
    """Earlier releases stored such solutions."""
    mild = changed(DIAGONAL, lambda _, beta: cp.quad_form(beta, np.array([[1, 1], [1, 3]])) <= 0.1)
    wide = changed(PAIR, lambda _, beta: cp.quad_form(beta, WIDE) <= 1)
    with monkeypatch.context() as patch:
        patch.setattr(canonical, "with_own_factors", lambda model: model)
        right, wrong = solved(mild), refused(wide, "broken")
    assert cs.verify(mild, right).optimal
    assert not cs.verify(wide, wrong).satisfied
