"""A slack budget as a soft margin: find the C whose optimum spends exactly the budget.

The slack spent is a continuous, falling, piecewise linear function of C. So once the root is
bracketed, a secant step within one piece lands on it.
"""

import contextlib
from collections.abc import Callable

import scipy.optimize

from convexsvm._base.arrays import EPS
from convexsvm._base.limits import Stop
from convexsvm._machines.certificate.certifier import Assessment
from convexsvm._machines.pipeline.steps import Outcome

# The bracket grows by this factor from a good guess, then by its fourth power, up to tenfold.
_FIRST_GROWTH, _MOST_GROWTH = 1.02, 10.0
# Rounding ends the search long before C has moved by this many factors of ten.
_MOST_EXPANSIONS = 60
# Beyond this rounding floor, a larger C gives only noise.
_HOPELESS_FLOOR = 1e-3
# Feasibility is questioned once a tenfold C removes less than this share of the overspend.
_PLATEAU = 0.5


class _Done(Exception):
    pass


def search_budget(
    solve_at: Callable[[float], Outcome],
    overspend: Callable[[Assessment], float],
    check_feasible: Callable[[], None],
    *,
    C: float,
    is_good_guess: bool,
    aim: float,
) -> Outcome:
    """The best answer found. The search ends early at one whose error is within `aim`."""
    tried: dict[float, float] = {}
    best: Assessment | None = None
    stop: Stop = "converged"

    def excess(C: float) -> float:
        nonlocal best, stop
        if C not in tried:
            outcome = solve_at(C)
            assessment, stop = outcome.assessment, outcome.stop
            if best is None or assessment.shortfall < best.shortfall:
                best = assessment
            tried[C] = overspend(assessment)
            if stop == "converged" and tried[C] > 0 and assessment.margin_error > _HOPELESS_FLOOR:
                stop = "precision_limit"
            met, certificate = assessment.error <= aim, assessment.certificate
            if stop != "converged" or (met and certificate.satisfied):
                raise _Done
            if met:
                # Every large C spends the smallest feasible budget, and a lower one rounds less.
                tried[C] = -max(abs(tried[C]), EPS)
        return tried[C]

    with contextlib.suppress(_Done):
        growth = _FIRST_GROWTH if is_good_guess else _MOST_GROWTH
        for _ in range(_MOST_EXPANSIONS):
            here = excess(C)
            other = C * growth if here > 0 else C / growth
            if here * excess(other) <= 0:
                low, high = sorted((C, other))
                scipy.optimize.brentq(excess, low, high, xtol=EPS * low, rtol=4 * EPS, disp=False)
                break
            if here > 0 and growth == _MOST_GROWTH and excess(other) > _PLATEAU * here:
                check_feasible()
            C, growth = other, min(growth**4, _MOST_GROWTH)
    assert best is not None  # the first C was tried
    return Outcome(best, stop)
