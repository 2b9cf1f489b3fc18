"""The cubic smoothing spline of one feature, in the basis where it only shrinks (ESL 5.4.1)."""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline

from convexsvm._base.arrays import EPS, Floats

# Knots count as one if they are closer than these shares of their interquartile or their whole
# range. The roughness of a wiggle between them grows as the gap's inverse cube, and would drown
# that of the smoothest curves in rounding. A wild value stretches only the whole range.
_CLOSEST_IN_BULK, _CLOSEST_IN_RANGE = 1e-6, 1e-13
# A row lighter than this share of the heaviest cannot hold a knot, for the same reason.
_LIGHTEST_KNOT = 1e-12


def natural_splines(knots: Floats, values: Floats, x: Floats) -> Floats:
    """The natural cubic splines through each column of `values`: straight beyond the knots."""
    spline, position = _spline(knots, values), _unitless(knots, x)
    ends = spline.x[[0, -1]]
    nearest = np.clip(position, *ends)
    slopes = spline(ends, 1)[(position > ends[1]).astype(np.intp)]
    return spline(nearest) + (position - nearest)[:, None] * slopes


def _unitless(knots: Floats, x: Floats) -> Floats:
    """x from the middle knot, over the range. From an end, a wild value would cost digits."""
    return (x - knots[len(knots) // 2]) / (knots[-1] - knots[0])


def _spline(knots: Floats, values: Floats) -> CubicSpline:
    return CubicSpline(_unitless(knots, knots), values, bc_type="natural")


@dataclass(frozen=True)
class Smoother:
    """Splines with mean 0 and variance 1 that are uncorrelated on the data (Demmler and Reinsch).

    The first is the straight line. For f = Σ βₖ·splineₖ, ∫f″² is Σ roughnessₖ·βₖ², with the feature
    rescaled to a range of 1.
    """

    knots: Floats
    values: Floats  # knots × splines
    roughness: Floats  # 0 for the line, then rising
    columns: Floats  # splines × rows, times the root of each row's share, and so orthonormal

    @classmethod
    def of(cls, knots: Floats, x: Floats, counts: Floats) -> "Smoother":
        """The knots must span x."""
        # Building a spline is most of the cost on few rows. So one set is built, and then mixed.
        unit = _unitless(knots, knots)
        values = np.column_stack([np.ones(len(knots)), unit, np.eye(len(knots))[:, 1:-1]])
        splines = _spline(knots, values)
        on_rows = np.sqrt(counts / counts.sum())[:, None] * splines(_unitless(knots, x))
        mixing = np.linalg.inv(np.linalg.qr(on_rows, mode="r"))[:, 1:]

        # f″ is linear between knots, so Gauss's two-point rule integrates its square exactly.
        gaps = np.diff(unit)
        nodes = unit[:-1] + gaps * (1 + np.array([[-1], [1]]) / np.sqrt(3)) / 2
        bends = splines(nodes, 2)[..., 2:] @ mixing[2:, 1:] * np.sqrt(gaps / 2)[:, None]
        _, sizes, rotation = np.linalg.svd(np.vstack(bends), full_matrices=False)
        mixing[:, 1:] = mixing[:, 1:] @ rotation[::-1].T
        # Signs are arbitrary, so fix them: the line rises, and the curves start below 0.
        mixing *= np.where(values[0] @ mixing > 0, -1, 1)
        sizes = np.maximum(sizes, EPS * sizes.max(initial=0))
        return cls(knots, values @ mixing, np.append(0.0, sizes[::-1] ** 2), mixing.T @ on_rows.T)


def choose_knots(x: Floats, counts: Floats, max_knots: int) -> Floats:
    """Values of x, evenly spaced in rank. They are counted from both ends, as they are for −x."""
    held = x[counts >= _LIGHTEST_KNOT * counts.max()]
    distinct = np.unique(np.append(held, [x.min(), x.max()]))
    ranks = np.linspace(0, len(distinct) - 1, min(max_knots, len(distinct))).round().astype(np.intp)
    half = len(ranks) // 2
    ranks[-half:] = len(distinct) - 1 - ranks[half - 1 :: -1]
    knots = distinct[ranks]
    lower, upper = np.interp([0.25, 0.75], np.arange(len(knots)) / (len(knots) - 1), knots)
    closest = max(_CLOSEST_IN_BULK * (upper - lower), _CLOSEST_IN_RANGE * (knots[-1] - knots[0]))
    inner = knots[1:-1]
    apart = (np.diff(knots)[:-1] > closest) & (knots[-1] - inner > closest)
    return np.concatenate([knots[:1], inner[apart], knots[-1:]])
