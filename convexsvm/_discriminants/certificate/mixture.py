"""The objective of mixture discriminant analysis, and its first-order conditions (ESL 12.7).

Subclass r is normal with mean μᵣ and the shared covariance Σ. EM raises the penalized likelihood

    (1/N) Σᵢ wᵢ log Σᵣ πᵣ φ(xᵢ; μᵣ, Σ) − (lam/2N) tr(Σ⁻¹Ω),

with r over the subclasses of row i's class. The means differ only in the variates z = Vᵀh, where Σ
is I. In all other directions Σ is G, as for a single normal. Less the single normal's value, that
leaves a function of V, the centroids c and π in which nothing cancels:

    (1/N) Σᵢ wᵢ log Σᵣ πᵣ exp(−½‖zᵢ − cᵣ‖²) + ½[log det VᵀGV + L − (lam/N) tr VᵀΩV].
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from convexsvm._base.arrays import Floats, Indices
from convexsvm._base.lazy import cached_property
from convexsvm._discriminants.certificate.design_check import check_design
from convexsvm._discriminants.certificate.plain_regression import PlainRegression
from convexsvm._discriminants.certificate.scoring import PRECISION_NOTE, rounding_floor
from convexsvm._discriminants.design import ScoringDesign
from convexsvm._results.certificate import Certificate
from convexsvm._results.verdict import Finding, certify, worst_finding

# A responsibility stays above exp(this), so that a subclass which fades away still has a mean.
LOWEST_LOG = -300.0


@dataclass(frozen=True)
class Mixture:
    """A candidate answer, with the subclasses in the order of their classes."""

    scalings: Floats  # V, features × L
    centroids: Floats  # subclasses × L
    mixing: Floats  # π, which sums to 1 in each class
    counts: Indices  # the subclasses of each class
    eigenvalues: Floats  # of the M-step that gave it, all of them


class MixtureData:
    """The rows of a design, class by class. `rank` is the most variates that are allowed."""

    def __init__(self, design: ScoringDesign, rank: int | None) -> None:
        self.design, self.rank = design, rank
        members = [design.problem._codes == k for k in range(len(design.class_shares))]
        self.rows = [design.H[member] for member in members]
        self.shares = [design.row_shares[member] for member in members]

    def moments(self, logs: list[Floats]) -> tuple[Floats, Floats]:
        """Each subclass's share of all the weight, and its mean, from log responsibilities."""
        weights = [np.exp(log) * share for log, share in zip(logs, self.shares, strict=True)]
        shares = np.concatenate([weight.sum(axis=1) for weight in weights])
        sums = np.vstack([weight @ rows for weight, rows in zip(weights, self.rows, strict=True)])
        return shares, sums / shares[:, None]

    def within(self, logs: list[Floats], V: Floats, centroids: Floats) -> Floats:
        """The penalized covariance of Vᵀh about the centroids, as a sum that cannot cancel."""
        covariance, remaining = (
            self.design.penalty * V.T @ self.design.omega_times(V),
            iter(centroids),
        )
        for rows, shares, own_logs in zip(self.rows, self.shares, logs, strict=True):
            z = rows @ V
            for weights in np.exp(own_logs) * shares:
                offsets = z - next(remaining)
                covariance += offsets.T * weights @ offsets
        return covariance


class MixtureAssessment:
    """The E-step at a candidate. `logs` has, for each class, subclasses × rows."""

    def __init__(self, data: MixtureData, mixture: Mixture) -> None:
        self.data, self.mixture = data, mixture
        design, V = data.design, mixture.scalings
        self.logs: list[Floats] = []
        fit, first = 0.0, 0
        for rows, shares, count in zip(data.rows, data.shares, mixture.counts, strict=True):
            own = slice(first, first := first + count)
            logs = cdist(mixture.centroids[own], rows @ V, "sqeuclidean") / -2
            logs += np.log(mixture.mixing[own, None])
            logs -= (peak := logs.max(axis=0))
            total = np.log(np.exp(logs).sum(axis=0))
            self.logs.append(np.maximum(logs - total, LOWEST_LOG))
            fit += shares @ (peak + total)
        self.GV = design.G_times(V)
        penalty = design.penalty * np.vdot(V, design.omega_times(V))
        spread = np.linalg.slogdet(V.T @ self.GV)[1]
        self.objective = float(fit + (spread + V.shape[1] - penalty) / 2)
        self.shares, self.means = data.moments(self.logs)

    @cached_property
    def stationarity(self) -> Finding:
        """The objective's gradient in π, c and V, in standard deviations within a subclass."""
        design, mixture = self.data.design, self.mixture
        V, centroids, shares = mixture.scalings, mixture.centroids, self.shares[:, None]
        mixing = self.shares / np.repeat(design.class_shares, mixture.counts)
        offsets = self.means @ V - centroids

        # The subclass means in the directions that the variates leave out, where G is I.
        variates = np.linalg.qr(design.whitening.basis.T @ self.GV)[0]
        outside = self.means @ design.whitening.basis
        outside -= outside @ variates @ variates.T
        moves = np.linalg.norm(offsets, axis=1)
        if self.data.rank is None or V.shape[1] < self.data.rank:
            moves = np.hypot(moves, np.linalg.norm(outside, axis=1))
        # A faint variate has a faint gradient however it is turned, so it is scaled up.
        lengths = np.minimum(np.sqrt((shares * centroids**2).sum(axis=0)), 1.0)
        turn = np.linalg.norm(outside.T @ (shares * centroids), axis=0) / lengths

        covariance = self.data.within(self.logs, V, centroids) - np.eye(V.shape[1])
        return worst_finding(
            (self.mixing_error, "the mixing proportions are not the mean responsibilities"),
            (float((mixing * moves).max()), "the centroids are not the means of their subclasses"),
            (
                float(np.append(np.abs(covariance), turn).max(initial=0.0)),
                "the covariance is not that within the subclasses",
            ),
        )

    @property
    def mixing_error(self) -> float:
        """The part of `stationarity` that costs nothing."""
        class_shares = np.repeat(self.data.design.class_shares, self.mixture.counts)
        return float(np.abs(self.shares / class_shares - self.mixture.mixing).max())

    def certificate(self, tol: float) -> Certificate:
        design, mixture = self.data.design, self.mixture
        sums = np.add.reduceat(mixture.mixing, np.cumsum(mixture.counts) - mixture.counts)
        V = mixture.scalings if mixture.scalings.size else np.zeros((len(design.mean), 1))
        floor = rounding_floor(design, V)
        # The subclasses may differ in a direction in which the classes do not.
        means = self.means.T * np.sqrt(self.shares)
        agreement = check_design(design, PlainRegression(design.problem), means)
        return certify(
            objectives=(self.objective, math.nan),
            measured={
                "primal_feasibility": (
                    float(np.abs(sums - 1).max()),
                    "the mixing proportions of a class do not sum to 1",
                ),
                "stationarity": worst_finding(agreement, self.stationarity),
            },
            rounding_floor=floor,
            tol=tol,
            claim="stationary",
            claim_note="A mixture has local optima, so another start may give a better fit.",
            precision_note=PRECISION_NOTE * (floor > tol),
        )
