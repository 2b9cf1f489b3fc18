"""What a pair of bounds on a kernel machine needs: a feasible α, and a good (β, b)."""

import math
from dataclasses import dataclass

import numpy as np

from convexsvm._base.arrays import EPS, Floats
from convexsvm._kernels.exact import exact_sum


@dataclass(frozen=True)
class Bounds:
    primal: float
    dual: float
    gap: float  # relative
    shares: Floats  # each multiplier's part of the absolute gap
    slack: Floats  # of the point that gives `primal`
    floor: float  # the rounding floor


def repair(alpha: Floats, signs: Floats, upper: Floats) -> Floats:
    """A feasible α near this one: clip to the box, then shrink the heavier class."""
    alpha = np.clip(alpha, 0.0, upper)
    imbalance = exact_sum(alpha * signs)
    if abs(imbalance) > EPS * alpha.max():
        heavier = signs == np.sign(imbalance)
        alpha[heavier] *= alpha[~heavier].sum() / alpha[heavier].sum()
    return alpha


def repair_total(alpha: Floats, upper: Floats, total: float) -> Floats:
    """An α in the box near this one, with the given sum. Free multipliers move if they can."""
    alpha = np.clip(alpha, 0.0, upper)
    excess = exact_sum(np.append(alpha, -total))
    if abs(excess) > EPS * alpha.max():
        room = np.minimum(alpha, upper - alpha)
        if room.sum() < abs(excess):
            room = alpha if excess > 0 else upper - alpha
        if room.any():
            alpha = np.clip(alpha - room * (excess / room.sum()), 0.0, upper)
    return alpha


def balancing_point(kinks: Floats, weights: Floats, signs: Floats, total: float) -> float:
    """The b that minimises Σ weights·(signs·(kinks − b))₊ + total·b.

    That is the midpoint of an interval, or the end of a half-line.
    """
    counted = weights > 0
    kinks, weights, positive = kinks[counted], weights[counted], weights[signs > 0].sum()
    # The slope is the weight of the kinks below b, less what is needed.
    order = np.argsort(kinks)
    passed, needed = _running_sum(weights[order]), positive - total
    rounding = 2 * EPS * math.sqrt(len(kinks)) * max(positive, abs(total))
    ends = np.searchsorted(passed, [needed - rounding, needed + rounding])
    return float(kinks[order[np.minimum(ends, len(kinks) - 1)]].mean())


def _running_sum(weights: Floats) -> Floats:
    """`cumsum` without its drift, which over thousands of equal weights would hide a tie."""
    total = 2 * weights.sum()
    coarse = (weights + total) - total  # on a grid where every sum is exact
    return np.cumsum(coarse) + np.cumsum(weights - coarse)


def stretch_to_margin(margins: Floats, within: float) -> float:
    """The least factor ≥ 1 that lifts to 1 every margin that falls short by under `within`."""
    lowest = margins[margins > 1 - within].min(initial=1.0)
    return 1.0 if lowest == 1 else (1 + EPS) / float(lowest)
