"""One compiled pass over the rows of a dual: their levels, and their distance from the optimum."""

from typing import NamedTuple

import numpy as np

from convexsvm._base.arrays import Floats
from convexsvm._base.compiled import compiled


class Survey(NamedTuple):
    violation: float  # the maximal pair violation
    intercept: float  # an estimate, as a level
    gap: float  # the absolute gap at that intercept
    free_rows: int
    least: float  # of Kc, on the rows that can move
    greatest: float


@compiled()
def survey(
    target: Floats, values: Floats, c: Floats, lower: Floats, upper: Floats, levels: Floats
) -> Survey:
    """Survey one part of a dual. Overwrites the rows of `levels`: all, rising and falling."""
    top, highest, bottom, lowest = -1, -np.inf, 0, np.inf
    least, greatest = np.inf, -np.inf
    for k in range(c.size):
        level = target[k] - values[k]
        if c[k] < upper[k] and level > highest:
            top, highest = k, level
        if c[k] > lower[k] and level < lowest:
            bottom, lowest = k, level
        if lower[k] < upper[k]:
            least, greatest = min(least, values[k]), max(greatest, values[k])
    origin = bottom if top < 0 else top

    highest, lowest, free_rows, free_sum = -np.inf, np.inf, 0, 0.0
    for k in range(c.size):
        # Targets and values apart, which keeps the digits of a tiny Kc.
        level = (target[k] - target[origin]) - (values[k] - values[origin])
        rises, falls = c[k] < upper[k], c[k] > lower[k]
        levels[0, k] = level
        levels[1, k] = level if rises else -np.inf
        levels[2, k] = level if falls else np.inf
        highest, lowest = max(highest, levels[1, k]), min(lowest, levels[2, k])
        free_rows += rises & falls
        free_sum += level if rises & falls else 0.0
    intercept = free_sum / free_rows if free_rows else lowest / 2 if lowest < np.inf else 0.0

    violation, gap = max(highest - lowest, 0.0), 0.0
    for k in range(c.size):
        above = levels[0, k] - intercept
        if upper[k] - lower[k] == np.inf:
            gap += 2 * violation * abs(c[k])
        else:
            gap += above * ((upper[k] if above > 0 else lower[k]) - c[k])
    return Survey(violation, intercept, gap, free_rows, least, greatest)
