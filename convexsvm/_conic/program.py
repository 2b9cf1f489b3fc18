"""A convex program as plain arrays: what is left of a changed model once CVXPY has reduced it."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from convexsvm._base.arrays import EPS, Floats, Indices, Matrix
from convexsvm._base.lazy import cached_property
from convexsvm._base.saddle import scaled

# A sum of k products is allowed this many roundings, plus √k, of the sum of their sizes.
_SUM_ROUNDINGS = 4


class Point(NamedTuple):
    """Values of the variables, and one multiplier per row of the constraints."""

    x: Floats
    z: Floats


@dataclass(frozen=True)
class Cones:
    """The rows of s, in order: s = 0, s ≥ 0, ‖s[1:]‖ ≤ s[0], and triples with v·exp(u/v) ≤ w."""

    zero: int
    nonneg: int = 0
    second_order: tuple[int, ...] = ()
    exponential: int = 0

    @property
    def linear(self) -> int:
        return self.zero + self.nonneg

    @property
    def curved(self) -> bool:
        return bool(self.second_order or self.exponential)

    @cached_property
    def sizes(self) -> Indices:
        """The rows in each cone. A linear row is a cone of its own."""
        return np.array([1] * self.linear + [*self.second_order] + [3] * self.exponential, np.intp)

    @cached_property
    def starts(self) -> Indices:
        return np.cumsum(self.sizes) - self.sizes

    @cached_property
    def owner(self) -> Indices:
        """The cone of each row."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    def sums(self, values: Floats) -> Floats:
        return np.bincount(self.owner, values, len(self.sizes)).astype(np.float64)

    def shared(self, values: Floats) -> Floats:
        """For each row, the largest value in its cone."""
        return np.maximum.reduceat(values, self.starts)[self.owner] if values.size else values

    @cached_property
    def dual_map(self) -> Matrix:
        """T such that z is in the dual cones if Tz is in these, the zero rows apart."""
        triple = sp.csr_array([[1.0, -1, 0], [-1, 0, 0], [0, 0, 1]])
        others = sp.eye_array(len(self.owner) - 3 * self.exponential)
        return sp.csr_array(
            sp.block_diag([others, sp.kron(sp.eye_array(self.exponential), triple)])
        )


@dataclass(frozen=True, eq=False)
class Region:
    """The x whose slack b − Ax lies in the cones."""

    A: Matrix
    b: Floats
    cones: Cones

    @cached_property
    def magnitudes(self) -> Matrix:
        return abs(self.A)

    def slack(self, x: Floats) -> Floats:
        return self.b - self.A @ x

    def row_sizes(self, units: Floats) -> Floats:
        """The sum of the sizes of each row's terms, for variables of the given sizes."""
        return self.magnitudes @ units + np.abs(self.b)

    def noise(self, units: Floats) -> Floats:
        """The most that rounding explains in each row's slack."""
        return EPS * (_SUM_ROUNDINGS + np.sqrt(np.diff(self.A.indptr))) * self.row_sizes(units)


@dataclass(frozen=True, eq=False)
class Program:
    """min ½xᵀPx + qᵀx + constant over a region. The Lagrangian adds zᵀ(Ax − b)."""

    P: Matrix
    q: Floats
    region: Region
    constant: float = 0.0

    def value(self, x: Floats) -> float:
        """The objective without its constant."""
        return float(x @ (self.P @ x) / 2 + self.q @ x)

    def origin(self) -> Point:
        return Point(np.zeros(len(self.q)), np.zeros(len(self.region.b)))

    @cached_property
    def dual_region(self) -> Region:
        """The (x, z) that give a lower bound: Px + q + Aᵀz = 0, with z in the dual cones."""
        cones, n = self.region.cones, len(self.q)
        inside = cones.dual_map[cones.zero :]
        A = sp.block_array([[self.P, self.region.A.T], [None, -inside]], format="csr")
        return Region(A, np.append(-self.q, np.zeros(inside.shape[0])), replace(cones, zero=n))

    def rescaled(self, units: Floats, rows: Floats, cost: float) -> "Program":
        """The program in x/units, whose multipliers are z·rows/cost."""
        region = self.region
        return Program(
            scaled(self.P, units / cost, units),
            self.q * units / cost,
            Region(scaled(region.A, 1 / rows, units), region.b / rows, region.cones),
        )
