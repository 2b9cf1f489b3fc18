"""The exact finish of a general program: from a solver's rough answer to KKT at rounding level.

Each round rescales the program about the current point, replaces every cone by its tangent plane
and its curvature, and takes one proximal step. For a quadratic program that converges from any
start. With cones it is Newton's method, and needs the close start that Clarabel gives.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from convexsvm._base.arrays import EPS, Floats, Mask, Matrix
from convexsvm._base.limits import Limits
from convexsvm._base.saddle import scaled
from convexsvm._conic.cones import bends, normals
from convexsvm._conic.finish.proximal_step import LocalModel, proximal_step
from convexsvm._conic.program import Point, Program
from convexsvm._conic.units import certificate_units, objective_size, quotient, working_units

# A large δ finds the active rows in few steps, and a small one converges in few rounds. It falls
# every round to the second value, and below that only when a round gains less than `_GAIN`.
_FIRST_DELTA, _USUAL_DELTA, _LAST_DELTA = 1e-2, 1e-10, 1e-22
_GAIN = 0.1
# δ falls faster after a round in which no row changed sides.
_FALL, _FAST_FALL = 1e-1, 1e-3
# Enough for δ to fall from the first value to the last, and as many rounds again.
_ROUNDS = 40
# Steps allowed beyond one per row, which is what a useless start can need.
_SPARE_STEPS = 300
# Past this many steps, it is quicker to get a better start from an interior-point solver.
_BRIEF_STEPS = 100
# A value this far below its natural size is a rounding error about 0. Removing it must change no
# row by more than the certificate allows for rounding.
_ROUNDED_ZERO = 2 * EPS


def finish_program(program: Program, start: Point, limits: Limits, *, brief: bool = False) -> Point:
    """The best point found, which is `start` if no round came to an end."""
    with np.errstate(all="ignore"):
        steps = _BRIEF_STEPS if brief else len(start.z) + _SPARE_STEPS
        return _Finish(program, start).run(limits, limits.steps + steps)


class Scales(NamedTuple):
    units: Floats  # the size of each variable
    rows: Floats  # of each row
    cost: float  # of the objective


def working_scales(program: Program, point: Point, cost: float) -> Scales:
    """The sizes of things about a point. `cost` serves if the objective is 0."""
    region = program.region
    cost = max(objective_size(program, point.x), abs(float(region.b @ point.z))) or cost
    units = working_units(program, point.x, cost)
    rows = region.cones.shared(region.row_sizes(units))
    return Scales(units, np.where(rows > 0, rows, 1.0), cost)


class _Finish:
    def __init__(self, program: Program, start: Point) -> None:
        self.program, self.region, self.start = program, program.region, start
        self.units, self.rows, self.cost = working_scales(program, start, 1.0)
        cones = self.region.cones
        self.at_tip = self._cones_at_their_tip(start)
        self.tip_rows = sp.eye_array(len(start.z), format="csr")[self.at_tip[cones.owner]]
        self.equality = np.append(
            (np.arange(len(cones.sizes)) < cones.zero)[~self.at_tip],
            np.ones(self.tip_rows.shape[0], bool),
        )

    def run(self, limits: Limits, last_step: int) -> Point:
        x, G = self.start.x, self._planes(self.start.x)
        multipliers = G @ self.start.z / (G.multiply(G) @ np.ones(G.shape[1]))
        multipliers = np.where(self.equality, multipliers, np.maximum(multipliers, 0.0))
        best, least, last, delta = self.start, np.inf, np.inf, _FIRST_DELTA
        for number in range(_ROUNDS):
            model, sizes = self._local_model(x, G, multipliers)
            active = self.equality | (model.z > (0 if number else np.maximum(model.s, 0)))
            before = limits.steps
            try:
                step = proximal_step(model, delta, active, limits, last_step - before)
            except np.linalg.LinAlgError:
                break
            if step is None:
                break
            d, w = step
            x, multipliers = x + self.units * d[: len(x)], w * self.cost / sizes
            x, multipliers = self._swept(x, multipliers, G)
            if (free := self._at_no_cost(x)) is not None:
                return free
            G = self._planes(x)
            point = Point(x, G.T @ multipliers)
            error = self._error(point, G, multipliers)
            if error < least or max(error, least) <= 1:
                best, least = point, error
            stuck = not error < _GAIN * last
            # One round follows the first that is within rounding, to take the last digits.
            if max(error, last) <= 1 or (stuck and delta == _LAST_DELTA) or np.isnan(error):
                break
            if error > 1 and (delta > _USUAL_DELTA or stuck):
                fall = _FAST_FALL if limits.steps == before + 1 else _FALL
                delta = max(delta * fall, _LAST_DELTA)
            last = error
            self.units, self.rows, self.cost = working_scales(self.program, point, self.cost)
        return best

    def _at_no_cost(self, x: Floats) -> Point | None:
        """The answer if a sum of squares can be 0, which the rounds would only approach."""
        program = self.program
        if program.q.any():
            return None
        point = Point(np.where(program.P.diagonal() > 0, 0.0, x), np.zeros(len(self.region.b)))
        G = self._planes(point.x)
        return point if self._error(point, G, np.zeros(G.shape[0])) <= 1 else None

    def _cones_at_their_tip(self, point: Point) -> Mask:
        """Second-order cones with s = 0, as for a group of coefficients that are all 0.

        There is no tangent there, so their rows become equalities.
        """
        cones, slack = self.region.cones, self.region.slack(point.x)
        at_tip = np.zeros(len(cones.sizes), bool)
        which = slice(cones.linear, cones.linear + len(cones.second_order))
        heads = cones.starts[which]
        depth = (normals(cones, point.z) @ point.z)[which]
        at_tip[which] = slack[heads] / self.rows[heads] < depth * self.rows[heads] / self.cost
        return at_tip

    def _planes(self, x: Floats) -> Matrix:
        G = normals(self.region.cones, self.region.slack(x))
        return sp.vstack([G[~self.at_tip], self.tip_rows], format="csr") if self.at_tip.any() else G

    def _local_model(self, x: Floats, G: Matrix, multipliers: Floats) -> tuple[LocalModel, Floats]:
        program, region, units, cost = self.program, self.region, self.units, self.cost
        cones, slack, sizes = region.cones, region.slack(x), abs(G) @ self.rows
        H, g, A = program.P, program.P @ x + program.q, G @ region.A
        if cones.curved:
            # The step gains the τ of `bends`, which has no cost of its own and is in no row.
            extra = len(cones.second_order)
            units = np.append(units, self.rows[cones.starts[cones.linear :][:extra]])
            g, A = np.append(g, np.zeros(extra)), sp.hstack([A, sp.csr_array((len(sizes), extra))])
            weights = np.zeros(len(self.at_tip))
            weights[~self.at_tip] = multipliers[: np.count_nonzero(~self.at_tip)]
            R = bends(cones, slack) @ sp.block_diag([region.A, sp.eye_array(extra)], "csr")
            H = sp.block_diag([H, sp.csr_array((extra, extra))])
            H = H + R.T @ sp.diags_array(weights[cones.owner]) @ R
        model = LocalModel(
            H=scaled(H, units / cost, units),
            g=g * units / cost,
            A=scaled(A, 1 / sizes, units),
            s=G @ slack / sizes,
            z=multipliers * sizes / cost,
            equality=self.equality,
        )
        return model, sizes

    def _swept(self, x: Floats, multipliers: Floats, G: Matrix) -> tuple[Floats, Floats]:
        """With rounding errors set to 0, and each variable exactly on any bound that holds it."""
        region, cones = self.region, self.region.cones
        sizes = certificate_units(self.program, Point(x, G.T @ multipliers))
        x = np.where(np.abs(x) <= _ROUNDED_ZERO * self.units, 0.0, x)
        multipliers = multipliers.copy()
        linear = multipliers[: cones.linear]
        linear[np.abs(linear) <= _ROUNDED_ZERO * sizes.z[: cones.linear]] = 0.0
        single = np.diff(region.A.indptr)[: cones.linear] == 1
        bounds = np.flatnonzero(single & (self.equality[: cones.linear] | (linear > 0)))
        entries = region.A.indptr[bounds]
        columns, values = region.A.indices[entries], region.b[bounds] / region.A.data[entries]
        near = np.abs(x[columns] - values) <= _ROUNDED_ZERO * self.units[columns]
        x[columns[near]] = values[near] + 0.0
        return x, multipliers

    def _error(self, point: Point, G: Matrix, multipliers: Floats) -> float:
        """The worst KKT residual, in multiples of what rounding explains."""
        region, dual, n = self.region, self.program.dual_region, len(point.x)
        sizes = certificate_units(self.program, point)
        depth = G @ region.slack(point.x)
        tight = self.equality | (multipliers > 0)
        errors = np.append(
            np.where(tight, np.abs(depth), np.maximum(-depth, 0.0)),
            np.abs(dual.slack(np.concatenate(point))[:n]),
        )
        noise = np.append(abs(G) @ region.noise(sizes.x), dual.noise(np.concatenate(sizes))[:n])
        return float(quotient(errors, noise)[errors != 0].max(initial=0.0))
