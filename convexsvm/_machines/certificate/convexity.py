"""Whether a kernel machine is convex, so that its KKT conditions prove a global optimum."""

from convexsvm._base.arrays import EPS, Floats
from convexsvm._base.lazy import cached_property
from convexsvm._kernels.definiteness import CHECKED_ROWS, is_semidefinite, lowest_curvature
from convexsvm._kernels.operator import KernelOperator
from convexsvm._machines.problems.kernel_problem import KernelProblem

# A float32 matrix is semidefinite only to its own rounding. That is forgiven while the negative
# curvature times ‖α‖² is under this share of the objective. At a share of 0.3, stationary points
# were seen to differ by 1e-4.
_FORGIVEN_CURVATURE = 1e-3


class Convexity:
    def __init__(self, problem: KernelProblem, operator: KernelOperator) -> None:
        self._kernel, self._rows, self._operator = problem.kernel, problem._present, operator
        self.centred = problem._free_origin

    @cached_property
    def _curvature(self) -> float | None:
        """The negative curvature that the input's rounding explains. None if there is more."""
        if self._kernel._psd_by_construction:
            return 0.0
        # Past the limit, a sample can still refute a matrix that was declared semidefinite.
        sample = self._operator[self._rows[:: -(-len(self._rows) // CHECKED_ROWS)]]
        gram = sample.block(sample)
        if not is_semidefinite(gram, sample.precision, centred=self.centred):
            return None
        if sample.precision == EPS or is_semidefinite(gram, EPS, centred=self.centred):
            return 0.0
        return -lowest_curvature(gram)

    @property
    def semidefinite(self) -> bool | None:
        """Whether the kernel matrix is positive semidefinite, or None if that is unknown."""
        if self._curvature is None:
            return False
        vouched = self._kernel._psd_by_construction or self._kernel._declared_psd
        return True if vouched or len(self._rows) <= CHECKED_ROWS else None

    def doubt(self, alpha: Floats, objective: float) -> str:
        """Why only a stationary point can be claimed for this α, or "" if nothing is in doubt."""
        if self._curvature is None:
            return (
                "The kernel matrix is not positive semidefinite, so these conditions can prove "
                "only a stationary point."
            )
        if self.semidefinite is None:
            return (
                f"A kernel matrix of over {CHECKED_ROWS:,} rows is not checked in full, so only a "
                "stationary point can be claimed. If it is positive semidefinite, say so with "
                "psd=True on Precomputed or Custom."
            )
        if self._curvature * float(alpha @ alpha) > _FORGIVEN_CURVATURE * abs(objective):
            return (
                "Rounding to float32 has given the kernel matrix an eigenvalue of "
                f"{-self._curvature:.1e}, which matters for multipliers this large, so only a "
                "stationary point can be claimed. Compute the matrix in float64."
            )
        return ""
