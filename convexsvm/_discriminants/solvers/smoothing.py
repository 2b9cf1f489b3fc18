"""The choice of lam, by degrees of freedom or by generalized cross-validation.

One basis diagonalises both HᵀWH and Ω. In it the regression shrinks direction j by
1/(1 + lam/γⱼ), so that after one factorisation each lam costs a sum over the directions.
"""

import numpy as np
import scipy.linalg
from scipy.optimize import brentq

from convexsvm._base.arrays import EPS, Floats, typical
from convexsvm._base.threads import interruptibly
from convexsvm._discriminants.design import ScoringDesign

# A direction in which the data or the penalty is under this share of the two together has none.
_NEGLIGIBLE = 1e-10
# GCV searches from where no direction is shrunk by more than this share, to where no penalized one
# keeps more than it. With more features than rows it would otherwise fall all the way to 0.
_GCV_REACH = 1e-3
# The grid finds lam to about 2%, over which GCV is flat.
_GCV_STEPS_PER_DECADE = 50
# A df this close to the rank is the rank.
_DF_ROUNDING = 1e-9


class Shrinkage:
    def __init__(self, design: ScoringDesign) -> None:
        self.design = design
        # γ, infinite in Ω's null space, and the scores' sum of squares that each direction fits.
        self.halving_lams, self.fits = interruptibly(self._diagonalise)
        self.finite = self.halving_lams[np.isfinite(self.halving_lams)]

    def lam_for(self, df: float) -> float:
        """The lam at which the hat matrix has this trace."""
        most = len(self.halving_lams)
        least = most - len(self.finite)
        if abs(df - most) <= _DF_ROUNDING:
            return 0.0
        if not least + _DF_ROUNDING < df < most:
            possible = f"above {least} and at most {most}" if least < most else f"exactly {most}"
            raise ValueError(
                f"df is {df:g}, but here it must be {possible}. The centred X has rank {most}, "
                f"and omega leaves {least} of those directions unpenalized."
            )
        reach = np.log(2 * most / _DF_ROUNDING)
        ends = np.log(self.finite.min()) - reach, np.log(self.finite.max()) + reach
        return float(np.exp(brentq(lambda t: self._kept(np.exp(t)).sum() - df, *ends, xtol=1e-13)))

    def lam_by_gcv(self) -> float:
        """The lam of least ASR/(1 − (df + 1)/N)², for the regression of all the scores."""
        if not self.finite.size:
            return 0.0
        design = self.design
        # Weights that were scaled to sum to 1 do not count rows.
        n_rows = max(design.total_weight, len(design.H))
        low, high = np.log10([self.finite.min() * _GCV_REACH, self.finite.max() / _GCV_REACH])
        lams = 10 ** np.arange(low, high, 1 / _GCV_STEPS_PER_DECADE)
        unexplained = max(len(design.class_shares) - 1 - self.fits.sum(), 0.0)
        kept = self._kept(lams[:, None])
        spare = np.maximum(1 - (kept.sum(axis=1) + 1) / n_rows, EPS)
        return float(lams[np.argmin((unexplained + (1 - kept) ** 2 @ self.fits) / spare**2)])

    def _kept(self, lam: Floats | float) -> Floats:
        return 1 / (1 + lam / self.halving_lams)

    def _diagonalise(self) -> tuple[Floats, Floats]:
        design, omega = self.design, self.design.problem.omega
        root, targets = design.data_root, design.R @ design.score_basis
        if design.wide:
            _, data, directions = np.linalg.svd(root, full_matrices=False)
            kept = data > _NEGLIGIBLE * data[0]
            lams = design.total_weight * data[kept] ** 2
        else:
            # Whitened at a lam that balances them, data² + penalty² = 1 in each direction. Each
            # comes from its own factor, since 1 − data² would lose the lightly penalized ones.
            unit = 1.0 if omega is None else typical(np.abs(omega.diagonal(), dtype=np.float64))
            balance = design.total_weight * typical(design.column_spreads**2) / unit
            balanced = design.with_lam(balance)
            basis = balanced.whitening.basis
            _, data, directions = np.linalg.svd(root @ basis, full_matrices=False)
            values = scipy.linalg.svdvals(np.sqrt(balanced.penalty) * balanced.omega_root @ basis)
            penalty = np.concatenate([np.zeros(basis.shape[1] - len(values)), values[::-1]])
            penalty, kept, targets = penalty[: len(data)], data > _NEGLIGIBLE, basis.T @ targets
            ratios = np.full(len(data), np.inf)
            np.divide(data, penalty, out=ratios, where=penalty > _NEGLIGIBLE)
            lams = balance * ratios[kept] ** 2
        return lams, ((directions[kept] @ targets / data[kept, None]) ** 2).sum(axis=1)
