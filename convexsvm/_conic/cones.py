"""Cones as the planes that touch them near a point, so that all constraints read as linear rows."""

import numpy as np
import scipy.sparse as sp

from convexsvm._base.arrays import Floats, Indices, Mask, Matrix
from convexsvm._conic.program import Cones

# exp overflows just past this.
_LARGEST_EXPONENT = 700.0
_TINY = float(np.finfo(np.float64).tiny)


def normals(cones: Cones, s: Floats) -> Matrix:
    """A row n for each cone, with nᵀs ≥ 0 if s is inside. Its multiplier λ stands for z = λn."""
    entries, (tails, directions, _) = np.ones(len(s)), _second_order(cones, s)
    entries[tails] = -directions
    if cones.exponential:
        triples = s[-3 * cones.exponential :].reshape(-1, 3)
        entries[-triples.size :] = _exponential(*triples.T)[0].ravel()
    starts = np.append(cones.starts, len(s))
    return sp.csr_array((entries, np.arange(len(s)), starts), (len(cones.sizes), len(s)))


def bends(cones: Cones, s: Floats) -> Matrix:
    """R: each cone's curvature along a step d of s is the least ‖R·(d, τ)‖² on its rows, over τ.

    τ has an entry per second-order cone. It takes up the part of d along s, and keeps R sparse.
    """
    tails, directions, lengths = _second_order(cones, s)
    roots = np.where(lengths > 0, lengths, np.inf) ** -0.5
    rows, entries = [tails, tails], [roots, -roots * directions]
    columns = [tails, len(s) + cones.owner[tails] - cones.linear]
    if cones.exponential:
        places = np.arange(len(s) - 3 * cones.exponential, len(s))
        rows.append(cones.starts[cones.owner[places]])
        columns.append(places)
        entries.append(_exponential(*s[places].reshape(-1, 3).T)[1].ravel())
    where = np.concatenate(rows), np.concatenate(columns)
    return sp.csr_array(
        (np.concatenate(entries), where), (len(s), len(s) + len(cones.second_order))
    )


def _second_order(cones: Cones, s: Floats) -> tuple[Indices, Floats, Floats]:
    """The rows under a norm, their entries over that norm, and the norm."""
    tails = np.arange(cones.linear, len(s) - 3 * cones.exponential)
    tails = tails[tails != cones.starts[cones.owner[tails]]]
    owners = cones.owner[tails]
    lengths = np.sqrt(np.bincount(owners, s[tails] ** 2))[owners]
    return tails, s[tails] / np.where(lengths > 0, lengths, 1.0), lengths


def _exponential(u: Floats, v: Floats, w: Floats) -> tuple[Floats, Floats]:
    """From w − v·exp(u/v) ≥ 0 where u ≤ 0, and v·log(w/v) − u ≥ 0 elsewhere: neither overflows."""
    inside, v, w = v > 0, np.maximum(v, _TINY), np.maximum(w, _TINY)
    with np.errstate(over="ignore"):
        slope = np.clip(u / v, -_LARGEST_EXPONENT, 0.0)
    logarithm = np.clip(np.log(w) - np.log(v), 0.0, _LARGEST_EXPONENT)
    height, ratio, one = np.exp(slope), np.exp(-logarithm), np.ones(len(u))
    normal = np.where(u <= 0, [-height, height * (slope - 1), one], [-one, logarithm - 1, ratio])
    bend = np.where(u <= 0, np.sqrt(height) * [one, -slope, 0 * one], [0 * one, one, -ratio])
    return normal.T, (bend * inside / np.sqrt(v)).T


def planes(cones: Cones, s: Floats) -> tuple[Matrix, Mask]:
    """G, and which of its rows are equalities: s is in the cones if Gs is 0 there, ≥ 0 elsewhere.

    The rows are the normals, and then v ≥ 0 for each exponential cone.
    """
    G = normals(cones, s)
    if cones.exponential:
        positive = sp.eye_array(len(s), format="csr")[len(s) - 3 * cones.exponential + 1 :: 3]
        G = sp.vstack([G, positive], format="csr")
    return G, np.arange(G.shape[0]) < cones.zero


def violations(G: Matrix, equality: Mask, s: Floats) -> Floats:
    depth = G @ s
    return np.where(equality, np.abs(depth), np.maximum(-depth, 0.0))
