"""An exact active-set method for the box-constrained dual.

Newton steps give the rows of a basis one gradient, and a row that meets its bound on the way
leaves. Then the worst violator enters. If it depends on the basis, the objective is linear along a
ray, which is followed to a bound. Rows outside the basis stay where they are, on a bound or not.
"""

import numpy as np

from convexsvm._base.arrays import EPS, Floats, Indices
from convexsvm._base.limits import Limits, Stop
from convexsvm._kernels.exact import exact_sum
from convexsvm._machines.solvers.box_dual import BoxDual, Unbounded
from convexsvm._machines.solvers.finish.bases import Basis

# From c = 0 the method takes a few steps per row. This many means that rounding keeps it going.
_STEPS_PER_ROW = 40
_SPARE_STEPS = 200
# After this many steps of length 0, violators enter by row number (Bland's rule), to end cycling.
_DEGENERATE_STEPS = 30
# How often the end of the search is checked again on recomputed values.
_MOST_REFRESHES = 4
# Steps under this share of c leave no rounding errors that another check would find.
_SMALL_STEP = 1e-6
# A gradient is trusted to this many rounding estimates.
_GRADIENT_ROUNDINGS = 2
# A multiplier within this many roundings of a bound is a rounding error itself.
_BOUND_ROUNDINGS = 64


class ActiveSet:
    """A search over some rows of a dual. In each part, their c and `held` sum to 0."""

    def __init__(
        self, dual: BoxDual, c: Floats, held: list[Floats], basis: Basis, limits: Limits
    ) -> None:
        self.c, self.basis, self._held = c.copy(), basis, held
        self._dual, self._limits = dual, limits
        self._barred = np.zeros(len(c), bool)  # entered in vain since c last moved
        self._zero_steps = 0

    def run(self) -> Stop:
        limits = self._limits
        self._refresh()
        self._build(np.flatnonzero(self._dual.free(self.c)))
        is_stationary, refreshes, refreshed_at = False, 0, None
        for _ in range(_STEPS_PER_ROW * len(self.c) + _SPARE_STEPS):
            if stop := limits.reached():
                return stop
            if not is_stationary:
                is_stationary = self._newton_step()
            elif (row := self._violator()) is not None:
                is_stationary = self._enter(row)
            elif self._stayed_at(refreshed_at) or refreshes == _MOST_REFRESHES:
                self._snap_to_bounds()
                return "converged"
            else:
                self._refresh()
                is_stationary, refreshes, refreshed_at = False, refreshes + 1, self.c.copy()
        return "stalled"

    def _refresh(self) -> None:
        """Discard the rounding errors that the steps left in Σc and in Kc."""
        c, room = self.c, np.minimum(self.c - self._dual.lower, self._dual.upper - self.c)
        for part, held in zip(self._dual.parts, self._held, strict=True):
            excess = exact_sum(np.append(c[part], held))
            if room[part].max() > abs(excess):
                c[part.start + room[part].argmax()] -= excess
        self.basis.refresh(c)
        self._barred[:] = False

    def _build(self, candidates: Indices) -> None:
        """A part with no candidate is anchored at the end of its range of sound intercepts."""
        for part in self._dual.parts:
            if not ((part.start <= candidates) & (candidates < part.stop)).any():
                gradient = self._dual.gradient(self.c, self.basis.values)
                keys = gradient.rising[part]
                keys = keys if keys.max() > -np.inf else -gradient.falling[part]
                candidates = np.append(candidates, part.start + keys.argmax())
        self.basis.build(candidates)

    def _drop(self, position: int) -> None:
        if position < self.basis.n_anchors:
            self._build(np.delete(self.basis.rows, position))
        else:
            self.basis.drop(position)

    def _stayed_at(self, c: Floats | None) -> bool:
        return c is not None and bool((np.abs(self.c - c) <= _SMALL_STEP * np.abs(c)).all())

    def _gradient(self) -> Floats:
        """Each row's gradient less its anchor's, in an order that keeps a tiny Kc's digits."""
        target, values = self._dual.target, self.basis.values
        anchor = self.basis.anchor_of(slice(None))
        return (target - target[anchor]) - (values - values[anchor])

    def _newton_step(self) -> bool:
        """Step towards the optimum over the basis, and say whether it was reached."""
        basis = self.basis
        if len(basis.rows) == basis.n_anchors:
            return True
        rows = basis.rows
        direction, coef_direction = basis.newton(self._gradient()[rows])
        length, blocker = self._ratio_test(rows, direction)
        self._step(rows, direction, min(length, 1.0), blocker if length < 1 else None)
        basis.move(rows, min(length, 1.0) * direction, min(length, 1.0) * coef_direction)
        if length >= 1:
            return True
        self._barred[rows[blocker]] = length == 0 and blocker == len(rows) - 1
        self._drop(blocker)
        return False

    def _violator(self) -> int | None:
        dual, basis, gradient = self._dual, self.basis, self._gradient()
        anchor = basis.anchor_of(slice(None))
        noise = basis.noise + basis.noise[anchor] + EPS * np.abs(dual.target - dual.target[anchor])
        room = np.where(gradient > 0, self.c < dual.upper, self.c > dual.lower) & ~self._barred
        room[basis.rows] = False
        excess = np.where(room, np.abs(gradient) - _GRADIENT_ROUNDINGS * noise, 0.0)
        row = int((excess > 0 if self._zero_steps > _DEGENERATE_STEPS else excess).argmax())
        return row if excess[row] > 0 else None

    def _enter(self, row: int) -> bool:
        """Let a violator in, and say whether the rows of the basis still have one gradient."""
        basis = self.basis
        rows, ray = np.append(basis.rows, row), basis.admit(row)
        if ray is None:
            return False
        gradient = self._gradient()[rows]
        slope = float(ray @ gradient)
        noise = basis.noise[rows] + EPS * np.abs(self._dual.target[rows])
        # A gradient that only repeats the rounding errors of the basis is no violation.
        rounding = float(np.linalg.norm(ray * noise))
        if slope * gradient[-1] <= 0 or abs(slope) <= min(rounding, abs(gradient[-1]) / 2):
            self._barred[row] = True
            return True
        ray *= np.sign(slope)
        self._check_bounded(rows, ray)
        length, blocker = self._ratio_test(rows, ray)
        self._step(rows, ray, length, blocker)
        basis.move(rows, length * ray, None)
        if rows[blocker] != row:
            self._drop(blocker)
        return False

    def _check_bounded(self, rows: Indices, ray: Floats) -> None:
        """Raise if the ray is endless, but for entries that are only rounding errors."""
        endless = np.isinf(np.where(ray > 0, self._dual.upper[rows], self._dual.lower[rows]))
        rising, falling = ray * (endless & (ray > 0)), ray * (endless & (ray < 0))
        if not (rising.any() and falling.any()):
            return
        cleaned = rising / rising.sum() - falling / falling.sum()
        flat = self.basis.length_of(rows, cleaned) <= self.basis.rounding_of(rows, cleaned)
        if flat or (endless | (ray == 0)).all():
            whole = np.zeros(len(self.c))
            whole[rows] = cleaned
            raise Unbounded(whole, self.c)

    def _ratio_test(self, rows: Indices, direction: Floats) -> tuple[float, int]:
        """The longest step within the box, and the position of the row that limits it."""
        bounds = np.where(direction > 0, self._dual.upper[rows], self._dual.lower[rows])
        lengths = np.full(len(rows), np.inf)
        with np.errstate(over="ignore"):
            np.divide(bounds - self.c[rows], direction, out=lengths, where=direction != 0)
        blocker = int(lengths.argmin())
        return abs(float(lengths[blocker])), blocker

    def _step(self, rows: Indices, direction: Floats, length: float, blocker: int | None) -> None:
        lower, upper = self._dual.lower[rows], self._dual.upper[rows]
        moved = np.clip(self.c[rows] + length * direction, lower, upper)
        if blocker is not None:
            moved[blocker] = upper[blocker] if direction[blocker] > 0 else lower[blocker]
        if np.abs(moved - self.c[rows]).max() > _BOUND_ROUNDINGS * EPS * np.abs(moved).max():
            self._barred[:] = False
            self._zero_steps = 0
        else:
            self._zero_steps += 1
        self.c[rows] = moved
        self._limits.spend(1)

    def _snap_to_bounds(self) -> None:
        """Put multipliers that are off a bound only by rounding onto it."""
        dual, c, basis = self._dual, self.c, self.basis
        nearest = np.where(c - dual.lower < dual.upper - c, dual.lower, dual.upper)
        sizes = np.abs(c[basis.rows]).max(initial=0.0)
        near_bound = np.flatnonzero(
            (c != nearest) & (np.abs(c - nearest) <= _BOUND_ROUNDINGS * EPS * sizes)
        )
        if not near_bound.size:
            return
        support = np.flatnonzero(c)
        negligible = _BOUND_ROUNDINGS * EPS * basis.length_of(support, c[support])
        for row in near_bound:
            # On a long feature vector, even a tiny multiplier carries weight.
            if basis.length_of(np.array([row]), np.array([c[row] - nearest[row]])) <= negligible:
                c[row] = nearest[row]
