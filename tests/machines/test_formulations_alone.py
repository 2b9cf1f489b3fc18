"""Every formulation with no finish behind it, against an optimum that was worked out by hand.

The finish can solve a problem from nothing, so only these tests are sure to notice a wrong model.
"""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sample_data import METHODS, blobs

import convexsvm as cs

# f(x) = 0.3·x₁ + 0.4·x₂ − 1 has the margin M = 2. Rows 0 to 2 are on it, 3 and 4 are outside it,
# 5 and 6 are inside it, and row 7 has no weight.
X = np.array([[4, 2], [0, 5], [0, 0], [8, 5], [-2, -4], [2, 2], [3, 1.5], [9, 9]])
Y = np.array([1, 1, -1, 1, -1, 1, -1, -1])
W = np.array([4, 3, 8, 1, 2, 2, 0.5, 0])
BETA, B, M, C, EPSILON = np.array([0.3, 0.4]), -1.0, 2.0, 0.02, 0.25
CLEAR = np.array([0, 0, 0, 2.4, 2.2, 0, 0, 0])  # (yf − 1)₊
SLACK = np.array([0, 0, 0, 0, 0, 0.6, 1.5, 0])  # (1 − yf)₊
# α is 0 outside the margin and Cw inside it. Then Σαyx = β and Σαy = 0 give the first three.
ALPHA = np.array([0.0625, 0.042, 0.1345, 0, 0, 0.04, 0.01, 0])
HARD_ALPHA = np.array([0.075, 0.05, 0.125, 0, 0, 0, 0, 0])  # without rows 5 and 6
# Three rows on the margin would give this f for a range of C, so the budget goes without row 0.
BUDGET_ALPHA, BUDGET_C = np.array([0, 0.002, 0.182, 0, 0, 0.24, 0.06, 0]), 0.12
ONE_CLASS_ALPHA = np.array([2.75, 2.1, 0, 0, 0, 2, 0, 0])  # of the rows with y = 1, Σαx = 50β
# Clarabel stops at residuals of 1e-10, and a cone's multipliers are off by about their root.
ATOL = 1e-4


@dataclass(frozen=True)
class Optimum:
    problem: object
    objective: float
    coef: np.ndarray
    intercept: float
    alpha: np.ndarray
    mu: np.ndarray
    slack: np.ndarray
    clear: np.ndarray  # by how much each margin constraint holds
    extras: dict  # the other attributes of the solution


def optima(sign):
    """The optimum of each kind of problem. A `sign` of −1 swaps the labels, and so negates f."""
    y, budget, nu = sign * Y, W @ SLACK, ALPHA.sum() / C / W.sum()
    soft = Optimum(
        cs.SoftMargin(X, y, C=C, sample_weight=W),
        1 / 8 + C * budget,
        *(sign * BETA, sign * B, ALPHA, C * W - ALPHA, SLACK, CLEAR),
        {"margin": M},
    )
    hard = cs.HardMargin(X, y, sample_weight=W * (SLACK == 0))
    # With ρ = 1/C, everything is the soft margin's over C.
    nu_margin = Optimum(
        cs.NuMargin(X, y, nu=nu, sample_weight=W),
        -1 / 8 / C**2,
        *(part / C for part in (soft.coef, soft.intercept, ALPHA, soft.mu, SLACK, CLEAR)),
        {"margin": M, "rho": 1 / C, "equivalent_C": C},
    )
    w = W * (Y > 0)
    one_class = Optimum(
        cs.OneClass(sign * X, nu=ONE_CLASS_ALPHA.sum() / w.sum(), sample_weight=w),
        -1 / 8 / C**2,
        *(soft.coef / C, -100.0, ONE_CLASS_ALPHA, w - ONE_CLASS_ALPHA, SLACK / C, CLEAR / C),
        {"margin": 4.0, "rho": 100.0},
    )

    # The same multipliers serve a regression whose support vectors are on the side of their label.
    def by_side(values):
        return np.column_stack([values * (y > 0), values * (y < 0)])

    error = y * (EPSILON + SLACK) * (ALPHA > 0)
    response = X @ soft.coef + soft.intercept + error
    tube = replace(
        soft,
        problem=cs.EpsilonRegression(X, response, C=C, epsilon=EPSILON, sample_weight=W),
        alpha=by_side(ALPHA),
        mu=C * W[:, None] - by_side(ALPHA),
        slack=by_side(SLACK),
        clear=EPSILON + by_side(SLACK) - np.column_stack([error, -error]),
        extras={"epsilon": EPSILON},
    )
    return {
        "HardMargin": replace(
            soft, problem=hard, objective=1 / 8, alpha=HARD_ALPHA, mu=np.zeros(8)
        ),
        "SlackBudget": replace(
            soft,
            problem=cs.SlackBudget(X, y, budget=budget, sample_weight=[0, *W[1:]]),
            objective=1 / 8,
            alpha=BUDGET_ALPHA,
            mu=BUDGET_C * W - BUDGET_ALPHA,
            extras={"margin": M, "equivalent_C": BUDGET_C},
        ),
        "SoftMargin": soft,
        "NuMargin": nu_margin,
        "OneClass": one_class,
        "EpsilonRegression": tube,
        "NuRegression": replace(
            tube,
            problem=cs.NuRegression(X, response, C=C, nu=nu, sample_weight=W),
            objective=soft.objective + EPSILON * ALPHA.sum(),
        ),
    }


OPTIMA = {sign: optima(sign) for sign in (1, -1)}
FORMS = [(kind, form) for kind in OPTIMA[1] for form in ("primal", "dual")]
FORMS += [("HardMargin", "max_margin"), ("SlackBudget", "max_margin")]


def assert_same(found, expected, name):
    assert_allclose(found, expected, atol=ATOL * (np.abs(expected).max() or 1), err_msg=name)


def alone(problem, method):
    solver = {} if method == "smo" else {"solver": "CLARABEL"}
    solution = cs.solve(problem, method, finish=False, tol=ATOL, **solver)
    assert solution.status == "optimal"
    return solution


def as_given(problem):
    return problem


def with_empty_columns(problem):
    """Enough of them for the dual to be stated with the Gram matrix."""
    return replace(problem, X=np.hstack([problem.X, np.zeros((8, 2))]))


def as_gram_matrix(problem):
    return replace(problem, X=problem.X @ problem.X.T, kernel=cs.Precomputed())


@pytest.mark.parametrize(
    ("restate", "sign"), [(as_given, 1), (with_empty_columns, -1), (as_gram_matrix, 1)]
)
@pytest.mark.parametrize(("kind", "method"), FORMS + [(kind, "smo") for kind in OPTIMA[1]])
def test_each_method_finds_the_optimum_by_itself(kind, method, restate, sign):
    optimum = OPTIMA[sign][kind]
    problem = restate(optimum.problem)
    solution = alone(problem, method)
    assert_same(solution.certificate.primal_objective, optimum.objective, "objective")
    f = optimum.problem.X @ optimum.coef + optimum.intercept
    assert_same(solution.decision_function(problem.X), f, "f")
    rows = problem.sample_weight > 0
    for name in ("alpha", "mu", "slack"):
        assert_same(getattr(solution, name)[rows], getattr(optimum, name)[rows], name)
    for name, expected in optimum.extras.items():
        assert_same(getattr(solution, name), expected, name)


def parts_of_model(kind, form, optimum):
    """The objective, variables and multipliers that the manual promises."""
    rows = optimum.problem.sample_weight > 0
    alpha, mu, slack = optimum.alpha[rows], optimum.mu[rows], optimum.slack[rows]
    if form == "dual":
        variables, multipliers = {"alpha": alpha}, {"lower": optimum.clear[rows]}
        if kind != "HardMargin":
            multipliers["upper"] = slack
        multipliers["total" if kind == "OneClass" else "balance"] = optimum.intercept
        if kind in ("NuMargin", "NuRegression"):
            multipliers["total"] = -1 / C if kind == "NuMargin" else EPSILON
        if kind == "SlackBudget":
            variables["equivalent_C"] = BUDGET_C
        return optimum.objective, variables, multipliers

    variables = {"coef": optimum.coef, "intercept": optimum.intercept}
    multipliers = {"margin": alpha}
    if kind != "HardMargin":
        variables["slack"], multipliers["slack"] = slack, mu
    if kind == "SlackBudget":
        multipliers["budget"] = BUDGET_C
    if kind == "NuMargin":
        variables["rho"] = 1 / C
    if kind == "NuRegression":
        variables["epsilon"], multipliers["tube"] = EPSILON, 0.0
    if form == "primal":
        return optimum.objective, variables, multipliers
    variables = {name: M * value for name, value in variables.items()}
    multipliers = {name: M**2 * value for name, value in multipliers.items()}
    return M, variables | {"margin": M}, multipliers | {"norm": M}


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("kind", "form"), FORMS)
def test_each_part_of_a_model_has_its_documented_value(kind, form, sign):
    optimum = OPTIMA[sign][kind]
    model = cs.formulate(optimum.problem, form)
    assert model.solve(solver="CLARABEL", finish=False, tol=ATOL).status == "optimal"
    objective, variables, multipliers = parts_of_model(kind, form, optimum)
    assert_same(model.objective.value, objective, "objective")
    assert model.variables.keys() == variables.keys()
    assert model.constraints.keys() == multipliers.keys()
    for name, expected in variables.items():
        assert_same(model.variables[name].value, expected, name)
    for name, expected in multipliers.items():
        assert_same(model.constraints[name].dual_value, expected, name)


@pytest.mark.parametrize("form", ["primal", "max_margin"])
def test_a_budget_need_not_be_spent(form):
    model = cs.formulate(OPTIMA[1]["SlackBudget"].problem, form)
    for variable in model.variables.values():
        variable.value = np.full(variable.shape, 0.1 if variable.shape else 1.0)
    assert model.constraints["budget"].value()  # 0.1 on a weight of 16.5, of a budget of 1.95


def test_a_tube_may_close_but_not_turn_inside_out():
    primal, dual = (cs.formulate(OPTIMA[1]["NuRegression"].problem, f) for f in ("primal", "dual"))
    for epsilon, allowed in (0.0, True), (-1e-3, False):
        primal.variables["epsilon"].value = epsilon
        assert primal.constraints["tube"].value() == allowed
    # The dual of ε ≥ 0 is that Σα may fall short.
    dual.variables["alpha"].value = np.zeros((7, 2))
    assert dual.constraints["total"].value()


def test_a_nu_that_is_too_large_by_rounding_asks_no_more_than_the_lighter_class_has():
    problem = cs.NuMargin(X, Y, nu=20 / 20.5 * (1 + 1e-15), sample_weight=W)
    assert problem._form.totals == (-10, 10)


@pytest.mark.parametrize("method", METHODS)
def test_a_large_nu_closes_the_tube(method):
    # With ε = 0, Σα = 0.289 falls short of CνΣw = 0.41.
    problem = cs.NuRegression(X, X @ BETA + B + Y * SLACK, C=C, nu=1, sample_weight=W)
    solution = alone(problem, method)
    assert_same([*solution.coef, solution.intercept, solution.epsilon], [*BETA, B, 0], "f and ε")
    assert cs.verify(problem, Y * ALPHA).optimal
    assert not cs.verify(replace(problem, C=0.9 * C), Y * ALPHA).satisfied


@pytest.mark.parametrize("method", METHODS)
def test_an_offset_in_the_response_is_taken_off_before_solving(method):
    optimum = OPTIMA[1]["EpsilonRegression"]
    problem = replace(optimum.problem, y=optimum.problem.y + 1e8)
    solution = cs.solve(problem, method, finish=False, tol=ATOL)  # OSQP, since Clarabel would cope
    assert solution.status == "optimal"
    assert_same(solution.alpha, optimum.alpha, "alpha")


@pytest.mark.parametrize(
    "problem",
    [
        cs.HardMargin(*blobs(), kernel=cs.RBF(0.5)),
        # Every row is on the boundary, so the range of f is no measure.
        cs.OneClass(blobs()[0], nu=0.05, kernel=cs.RBF(30)),
    ],
    ids=["hard margin", "level f"],
)
def test_the_standard_dual_tells_smo_when_a_loose_tol_is_met(problem):
    loose, tight = (cs.solve(problem, finish=False, tol=tol).stages[0] for tol in (1e-2, 1e-10))
    assert loose.steps < tight.steps


def test_the_standard_dual_tells_smo_the_scale_of_y_without_its_outlier():
    # Rows this far apart make K the identity. Then c = y − b with Σc = 0, so b is the mean.
    y = np.append(1.0, 1e-7 * np.sin(np.arange(19)))
    rows = np.arange(20.0)[:, None]
    solution = alone(cs.EpsilonRegression(rows, y, C=10, epsilon=0, kernel=cs.RBF(100)), "smo")
    assert_allclose(solution.dual_coef, y - y.mean(), rtol=0, atol=1e-7 * ATOL)


# Three classes of equal weight. The first column has the class means −2, 0 and 2 and the variance
# 11/3, and the second has the class means 1, −2 and 1 and the variance 6. They are uncorrelated.
CLASSES = np.repeat([0, 1, 2], 4)
COLUMNS = np.column_stack(
    [2.0 * CLASSES - 2 + [1, -1, 1, -1] * 3, np.repeat([1, -2, 1], 4) + [2, 2, -2, -2] * 3]
)
BETWEEN, VARIANCES = np.array([8 / 3, 2]), np.array([11 / 3, 6])
SCORES = np.array([[-2, 1], [0, -2], [2, 1]]) / np.sqrt(BETWEEN)


def scoring(**penalties):
    """On a total weight of 24, with an offset and with a row of weight 2 cut into unequal parts."""
    rows, weights = [0, *range(12)], [0.5, 1.5] + [2] * 11
    return cs.PenalizedASR(COLUMNS[rows] + 7, CLASSES[rows], sample_weight=weights, **penalties)


def test_the_regression_of_optimal_scoring_has_its_closed_form():
    problem, diagonal = scoring(lam=12, omega=np.diag([2, 8])), VARIANCES + np.array([1, 4])
    model = cs.formulate(problem)
    for solution in cs.solve(problem, "primal", finish=False), model.solve(finish=False):
        assert_allclose(solution.eigenvalues, BETWEEN / diagonal)
        assert_allclose(solution.scores, SCORES, atol=1e-8)
        assert_allclose(solution.coef, np.diag(np.sqrt(BETWEEN) / diagonal), atol=1e-8)
    # Each indicator has the variance 2/9, and the classes' shares are 1/3.
    assert model.objective.value == pytest.approx(2 / 3 - (BETWEEN / diagonal).sum() / 3)


def test_under_l1_the_scores_turn_towards_the_column_that_is_left():
    # l1 leaves only the sum of the two columns, whose class means are −1, −2 and 3.
    problem = scoring(l1=24, n_components=1)
    problem, spread = replace(problem, X=problem.X @ [[1, 0.1], [1, 0]]), np.sqrt(BETWEEN.sum())
    for solution in cs.solve(problem, finish=False), cs.formulate(problem).solve(finish=False):
        assert_allclose(solution.scores[:, 0], np.array([-1, -2, 3]) / spread)
        assert_allclose(solution.coef[:, 0], [(spread - 1 / 2) / VARIANCES.sum(), 0])
