"""EM for mixture discriminant analysis, with optimal scoring as the M-step (ESL 12.7)."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy.special import log_softmax

from convexsvm._base.arrays import EPS, Floats
from convexsvm._discriminants.certificate.mixture import (
    LOWEST_LOG,
    Mixture,
    MixtureAssessment,
    MixtureData,
)
from convexsvm._discriminants.solvers.eigen import SEPARATED, count_variates, score_signs

# These rounds are the book's EM, step for step. It converges linearly and often needs several
# hundred, so each later round extrapolates.
_PLAIN_ROUNDS = 50
# The bound on an extrapolation grows by this factor when it binds, and shrinks by it on failure.
_STRIDE_FACTOR = 4.0
# Below this, 1 − a² has lost digits that the certificate needs, so it is summed from the rows.
_SHARP = 1e-4
# A later start must beat the best by this much, or rounding would choose between equal fits.
_BETTER = 1e-8

# For each class, the log responsibilities, of shape (subclasses, rows).
Start: TypeAlias = list[Floats]


class Separated(Exception):
    """The subclasses have no variance in some direction, so the likelihood has no maximum."""


@dataclass(frozen=True)
class MixtureFit:
    state: MixtureAssessment  # at the last M-step
    history: Floats  # the objective after each round


def fit_mixture(
    data: MixtureData, starts: Iterable[Start], max_iter: int, tol: float, *, ridged: bool
) -> MixtureFit:
    """The best fit from these starts. Unless the data is `ridged`, this may raise `Separated`."""
    fits = (_ascend(data, start, max_iter, tol, ridged) for start in starts)
    best = next(fits)
    for fit in fits:
        if fit.state.objective > best.state.objective + _BETTER:
            best = fit
    return best


def _ascend(data: MixtureData, start: Start, max_iter: int, tol: float, ridged: bool) -> MixtureFit:
    def begin(logs: list[Floats]) -> MixtureAssessment:
        return MixtureAssessment(data, _maximise(data, logs, *data.moments(logs), ridged))

    def step(last: MixtureAssessment) -> MixtureAssessment:
        return MixtureAssessment(data, _maximise(data, last.logs, last.shares, last.means, ridged))

    state = begin(start)
    history, longest = [state.objective], _STRIDE_FACTOR
    while len(history) < max_iter and (state.mixing_error > tol or state.stationarity[0] > tol):
        before, state = state, step(state)
        if len(history) >= _PLAIN_ROUNDS:
            after = step(state)
            logs, stride = _extrapolated(data, before.logs, state.logs, after.logs, longest)
            leap = step(begin(logs))
            if leap.objective >= after.objective:
                state, longest = leap, max(longest, stride * _STRIDE_FACTOR)
            else:
                state, longest = after, max(stride / _STRIDE_FACTOR, 1.0)
        history.append(state.objective)
    return MixtureFit(state, np.array(history))


def _maximise(
    data: MixtureData, logs: list[Floats], shares: Floats, means: Floats, ridged: bool
) -> Mixture:
    """Optimal scoring of the responsibilities. Where G is I, that is an SVD of the means."""
    design, basis = data.design, data.design.whitening.basis
    whitened = means @ basis
    _, values, directions = np.linalg.svd(np.sqrt(shares)[:, None] * whitened, full_matrices=False)
    eigenvalues = values[: len(shares) - 1] ** 2
    if not ridged and eigenvalues.max(initial=0.0) > SEPARATED:
        raise Separated
    directions, within = directions.T, 1 - eigenvalues
    if sharp := int((within < _SHARP).sum()):
        top = directions[:, :sharp]
        within[:sharp], turn = np.linalg.eigh(data.within(logs, basis @ top, whitened @ top))
        directions[:, :sharp] = top @ turn
        eigenvalues[:sharp] = 1 - within[:sharp]
    kept, counts = count_variates(eigenvalues, data.rank), [len(own) for own in logs]
    directions = directions[:, :kept] / np.sqrt(np.maximum(within[:kept], EPS))
    directions *= score_signs(whitened @ directions)
    mixing = shares / np.repeat(design.class_shares, counts)
    return Mixture(basis @ directions, whitened @ directions, mixing, np.array(counts), eigenvalues)


def _extrapolated(
    data: MixtureData, first: list[Floats], second: list[Floats], third: list[Floats], most: float
) -> tuple[list[Floats], float]:
    """SQUAREM (Varadhan and Roland, 2008) on the logarithms, which keeps them a mixture's."""
    speed = bend = 0.0
    for shares, *logs in zip(data.shares, first, second, third, strict=True):
        a, b, c = np.exp(logs)
        speed += ((b - a) ** 2 @ shares).sum()
        bend += ((c - 2 * b + a) ** 2 @ shares).sum()
    stride = most if bend * most**2 <= speed else max(float(np.sqrt(speed / bend)), 1.0)
    logs = [
        log_softmax(a + 2 * stride * (b - a) + stride**2 * (c - 2 * b + a), axis=0)
        for a, b, c in zip(first, second, third, strict=True)
    ]
    return [np.maximum(log, LOWEST_LOG) for log in logs], stride
