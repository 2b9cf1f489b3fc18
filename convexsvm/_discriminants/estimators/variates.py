"""From optimal scoring to discriminant variates, with a ridge where the classes are separated."""

from dataclasses import dataclass, replace

import numpy as np

from convexsvm._base.arrays import EPS, Floats
from convexsvm._discriminants.design import ScoringDesign
from convexsvm._discriminants.pipeline import solve_scoring
from convexsvm._discriminants.problem import PenalizedASR
from convexsvm._discriminants.solution import ScoringSolution
from convexsvm._discriminants.solvers.eigen import SEPARATED, count_variates
from convexsvm._results.options import DEFAULT_TOL, Options, Run

# The share of each column's variance that is added to it when, in some direction, the classes have
# none within them. It gives that direction a thousandth of the columns' standard deviation.
RIDGE = 1e-6
# A column with less than this share of its variance within the classes is constant in each. Log
# odds are differences of terms as large as its inverse, so float64 resolves nothing finer.
_CONSTANT_WITHIN = 1e-14


@dataclass(frozen=True)
class Variates:
    """z = (basis − mean)·scalings, in which the covariance within the classes is I."""

    mean: Floats
    scalings: Floats
    centroids: Floats
    eigenvalues: Floats  # with those of the variates that were left out
    ridge: float


def variates_of(
    mean: Floats,
    scores: Floats,
    coef: Floats,
    eigenvalues: Floats,
    *,
    most: int | None,
    ridge: float,
    asr: Floats | None = None,
) -> Variates:
    """`asr` is 1 − eigenvalues, for where that subtraction would lose its digits."""
    kept, eigenvalues = count_variates(eigenvalues, most), np.minimum(eigenvalues, 1 - EPS)
    asr = 1 - eigenvalues if asr is None else asr
    between, within = np.sqrt(eigenvalues[:kept]), np.sqrt(asr[:kept])
    scalings, centroids = coef[:, :kept] / (between * within), scores[:, :kept] * between / within
    return Variates(mean, scalings, centroids, eigenvalues, ridge)


def fit_quadratic(
    design: ScoringDesign, most: int | None, method: str = "eigen"
) -> tuple[Variates, ScoringSolution]:
    """At most `most` variates of a design without l1, and the solution that they come from."""
    if design.eigenvalues[0] <= SEPARATED:
        solution, ridge, asr = solve_design(design, method), 0.0, None
    else:
        ridged, scales = with_ridge(design)
        solution, ridge = solve_design(ridged, method), RIDGE
        coef = solution.coef
        errors = solution.scores[ridged.problem._codes] - ridged.H @ coef
        asr = ridged.row_shares @ errors**2 + (coef * ridged.omega_times(coef)).sum(axis=0)
        solution = replace(solution, coef=coef / scales[:, None], mean=design.mean)
    variates = variates_of(
        design.mean,
        solution.scores,
        solution.coef,
        solution.eigenvalues,
        most=most,
        ridge=ridge,
        asr=asr,
    )
    return variates, solution


def solve_design(design: ScoringDesign, method: str) -> ScoringSolution:
    return solve_scoring(design, Run(method, Options.checked(tol=DEFAULT_TOL)))


def with_ridge(design: ScoringDesign) -> tuple[ScoringDesign, Floats]:
    """The design with RIDGE·variances added to G's diagonal, in columns divided by the scales.

    A diagonal penalty becomes Ω = I on scaled columns, so that wide data stays cheap.
    """
    problem, omega = design.problem, None
    added = RIDGE * _ridge_variances(design)
    if problem.omega is None or design.penalty == 0:
        scales = np.sqrt(design.penalty + added)
        scales[scales == 0] = 1.0
    else:
        scales, root = design.column_sizes, design.omega_root / design.column_sizes
        omega = design.penalty * root.T @ root + np.diag(added / scales**2)
    rows = problem._present
    ridged = PenalizedASR(
        design.H / scales,
        problem.y[rows],
        lam=design.total_weight,
        omega=omega,
        sample_weight=problem._weights[rows],
    )
    return ScoringDesign(ridged), scales


def _ridge_variances(design: ScoringDesign) -> Floats:
    """Each column's variance within the classes or, where it has none, in all the rows.

    A share of the whole variance would blur the near classes in a column that has a far one.
    """
    offsets = design.H - (design.R / design.class_shares).T[design.problem._codes]
    within, total = design.row_shares @ offsets**2, design.column_spreads**2
    return np.where(within > _CONSTANT_WITHIN * total, within, total)
