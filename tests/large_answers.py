"""Judge a large answer as it is stored, and all that its certificate and its model say of it."""

from fractions import Fraction

import numpy as np
from census import TOLS
from double_double import as_fractions
from exact import (
    exact_margin_objectives,
    exact_standard_objectives,
    fractions,
    long_gram_of,
    relative_gap,
    signs_and_weights,
    values_and_squared_norm,
    weights_of,
)

import convexsvm as cs

# Some thousands of roundings, since sums here have thousands of terms.
ROUNDING = 1e-12
# A float32 matrix may be indefinite by a few of its own roundings.
FLOAT32_ROUNDING = 1e-6
# So many rows give the typical distance in feature space.
SAMPLE_ROWS = 20
MARGINS = cs.HardMargin | cs.SlackBudget | cs.SoftMargin
REGRESSIONS = cs.EpsilonRegression | cs.NuRegression


class Truth:
    """The oracle's figures for an answer, which has the fields of a solution.

    A margin's (β, b) may be scaled up by the share `stretch`, as `verify` does with bare arrays.
    """

    def __init__(self, problem, answer, stretch=0):
        self.problem, self.answer, self.certificate = problem, answer, answer.certificate
        self.allowed, self.overspent = TOLS * answer.certificate.tol, 0
        if isinstance(problem, MARGINS):
            primal, dual, self.overspent = exact_margin_objectives(problem, answer, stretch)
        else:
            primal, dual = exact_standard_objectives(problem, answer)
        self.primal, self.gap = float(primal), float(relative_gap(primal, dual))
        self.size = float(max(abs(primal), abs(dual)))

        weights = weights_of(problem).astype(float)
        self.alpha, self.present = answer.alpha.astype(float), weights > 0
        C = getattr(problem, "C", 1)
        if isinstance(problem, cs.HardMargin | cs.SlackBudget):
            C = (self.alpha[self.present] / weights[self.present]).max()
        self.upper = C * weights

        values = values_and_squared_norm(problem, fractions(answer.dual_coef), answer.coef)[0]
        self.f = values + Fraction(answer.intercept)
        self.range_of_f = float(np.ptp(values[self.present]))

        # What float64 may lose in f − b if it is built from α, and in f as the model builds it.
        gram = long_gram_of(problem)
        terms = gram.largest_term() * np.abs(answer.dual_coef.astype(float)).sum()
        self.noise_of_alpha = ROUNDING * terms
        if answer.coef is not None:
            terms = (np.abs(gram.X) @ np.abs(answer.coef.astype(float))).max()
        largest_y = np.abs(problem.y).max() if isinstance(problem, REGRESSIONS) else 0
        self.noise = ROUNDING * (terms + abs(float(answer.intercept)) + largest_y)
        is_flat = self.range_of_f <= self.noise_of_alpha
        self.noise += is_flat * self.noise_of_alpha
        # Whether β and the optimum are 0 to rounding. In a regression only that of y counts.
        excused = ROUNDING * largest_y if isinstance(problem, REGRESSIONS) else self.noise
        is_small = self.size <= excused * self.upper.sum()
        self.is_zero = is_flat and is_small and not isinstance(problem, MARGINS)

    def verdict(self):
        """What to call the answer if its certificate is satisfied, and the details."""
        violation = self.violation()
        details = f"true gap {self.gap:.2g}, KKT violation {violation:.2g} of what is allowed"
        if self.overspent > self.allowed:
            return "wrongly certified", f"the budget is overspent by {float(self.overspent):.2g}"
        if self.certificate.optimal and not self.is_convex():
            return "wrongly certified", "the kernel matrix is indefinite"
        if violation <= 1 and abs(self.gap) <= self.allowed:
            return "certified" if self.certificate.optimal else "stationary", details
        if violation <= 1 and self.is_zero:
            return "certified to rounding", details
        return "wrongly certified", details

    def violation(self):
        """How far f is from what α requires of it, as a share of what `tol` and rounding allow.

        At a tiny C the gap is small for any feasible α, and only this shows a wrong β.
        """
        problem, f, scale, effect = self.problem, self.f, self.range_of_f, self.effect_of_one_row()
        if isinstance(problem, MARGINS):
            signs = signs_and_weights(problem)[0]
            rise, fall = self.moves_needed(signs * f - 1, signs)
            # The intercept is judged beside the margin of 1, and β beside the range of f.
            allowed = self.allowed * min(scale, 1) + min(self.noise_of_alpha, self.allowed)
            if scale <= self.allowed * min(effect, 1):  # β is 0 to tol
                allowed = max(allowed, self.allowed * min(effect, 1))
            return float(max(max(rise, fall) / self.allowed, (rise + fall) / (allowed or 1)))

        rho = self.answer.rho
        if isinstance(problem, cs.NuMargin):
            excess = signs_and_weights(problem)[0] * f - Fraction(rho or 0)
        elif isinstance(problem, cs.OneClass):
            excess, scale = f, max(scale, effect)  # since f can be level on all rows
        else:
            errors, epsilon = fractions(problem.y) - f, getattr(problem, "epsilon", rho or 0)
            excess = np.column_stack([-errors, errors]) + Fraction(epsilon)
        rise, fall = self.moves_needed(excess, np.ones(excess.shape))
        # A ρ or an ε that is not given is the best one.
        is_free = rho is None and isinstance(problem, cs.NuMargin | cs.NuRegression)
        worst = (rise + fall) / 2 if is_free else max(rise, fall)
        scale = effect if scale <= self.allowed * effect else scale
        return float(worst / (self.allowed * scale + self.noise))

    def effect_of_one_row(self):
        """Roughly, what a typical multiplier on its bound does to f."""
        present, gram = np.flatnonzero(self.present), long_gram_of(self.problem)
        rows = present[:: -(-len(present) // SAMPLE_ROWS)]
        K = np.array([as_fractions(gram.row(j)[:, rows]) for j in rows])
        squared = np.abs((K.diagonal() + K.diagonal()[:, None] - 2 * K).astype(float))
        bound = min(np.median(self.upper[present]), self.alpha.max())
        return bound * np.median(squared[squared > 0]) if squared.any() else 0.0

    def moves_needed(self, excess, signs):
        """How far some constraint needs t to rise, and some to fall, in excess + signs·t.

        The excess must be at most 0 where α > 0, and at least 0 where α is below its bound.
        """
        alpha, near = self.alpha, self.allowed * self.alpha.max()
        upper = self.upper if alpha.ndim == 1 else self.upper[:, None]
        if isinstance(self.problem, cs.HardMargin):
            upper = np.where(self.present, np.inf, 0)
        positive, below = (alpha > near) & (upper > 0), alpha < upper - near
        moves = np.where(signs > 0, -excess, excess)
        rising, falling = np.where(signs > 0, below, positive), np.where(signs > 0, positive, below)
        return max(moves[rising], default=-np.inf), -min(moves[falling], default=np.inf)

    def is_convex(self):
        """Whether the kernel matrix is semidefinite, to the precision in which it was given."""
        problem, rows = self.problem, np.flatnonzero(self.present)
        if isinstance(problem.kernel, cs.Linear | cs.RBF | cs.Polynomial):  # as they are drawn
            return True
        K = np.array([long_gram_of(problem).row(j)[0, rows] for j in rows])
        precision = FLOAT32_ROUNDING if problem.X.dtype == np.float32 else ROUNDING
        shift = precision * np.linalg.norm(K) * np.eye(len(K))
        if not isinstance(problem, cs.OneClass):
            K = K - K.mean(axis=0) - K.mean(axis=1)[:, None] + K.mean()
        try:
            np.linalg.cholesky(K + shift)
        except np.linalg.LinAlgError:
            return False
        return True

    def misreports(self):
        """What is wrong with the certificate's objectives, whether or not it is satisfied."""
        certificate = self.certificate
        primal, dual = certificate.primal_objective, certificate.dual_objective
        if np.isinf(self.primal) or np.isinf(primal):  # a hard margin that does not yet separate
            return
        allowed = self.noise * self.upper.sum() + ROUNDING * self.size
        if certificate.satisfied and not self.is_zero:
            allowed = min(allowed, self.allowed * self.size)
        if abs(primal - self.primal) > allowed:
            yield "wrong objective", f"{primal!r} for {self.primal!r}"
        if certificate.rounding_floor <= certificate.tol and self.is_zero:
            return
        # The gap is summed without cancellation, while each objective is rounded.
        allowed = max(certificate.tol, TOLS * certificate.rounding_floor)
        if abs(relative_gap(primal, dual) - certificate.gap) > allowed:
            yield "gap unlike objectives", f"{certificate.gap:.2g} beside {primal!r} and {dual!r}"

    def mispredicts(self, values):
        """What is wrong with the model's own f on the training rows."""
        f = self.f.astype(float)
        errors, allowed = np.abs(values - f), self.noise
        if isinstance(self.problem, MARGINS) and self.certificate.satisfied:
            of_margins = np.where(self.present, self.allowed * np.maximum(np.abs(f), 1), np.inf)
            allowed = np.minimum(allowed, of_margins)
        if not (errors <= allowed).all():
            row = np.argmax(errors - allowed)
            yield "wrong prediction", f"{values[row]!r} for {f[row]!r} in row {row}"
