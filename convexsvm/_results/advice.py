"""The warning for an answer that is not certified, and what to do about it."""

import warnings

from sklearn.exceptions import ConvergenceWarning

from convexsvm._results.options import Options
from convexsvm._results.solution import Solution

_ADVICE = {
    "iteration_limit": "Raise max_iter.",
    "time_limit": "Raise time_limit.",
    "precision_limit": "float64 cannot resolve this problem any further.",
    "stalled": "Standardise X, or try another method.",
}


def advice_for(status: str) -> str:
    return _ADVICE.get(status, "")


def warn_if_short(solution: Solution, options: Options) -> None:
    if solution.certificate.satisfied:
        return
    advice = advice_for(solution.status)
    if not options.finish and solution.status != "time_limit" and options.max_iter is None:
        advice = "finish=True would add the exact finish."
    warnings.warn(
        f'method="{solution.method}" stopped with status "{solution.status}", short of '
        f"tol={options.tol:g}. {solution.certificate.reason} {advice}".rstrip(),
        ConvergenceWarning,
        stacklevel=3,
    )
