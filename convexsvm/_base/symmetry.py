"""Tell the rounding errors of a symmetric matrix from a matrix that is not symmetric."""

import numpy as np

from convexsvm._base.arrays import Floats, spans

# Mirrored entries may differ by the first share of the largest entry, and by the second share of
# their own scale. Squared distances computed from inner products lose several digits, and so does
# centring, so both lie well above each type's precision.
_TOLERANCES = {np.dtype(np.float64): (1e-10, 1e-6), np.dtype(np.float32): (1e-5, 1e-2)}
# Most rows of a computed penalty may be up to this many rounding errors of its largest entry, and
# nothing else. βᵀΩβ reads only the symmetric part of Ω, so allowing them cannot change an answer.
_NOISE_ROUNDINGS = 64
# The median of a row is taken from about this many of its entries.
_SAMPLED_COLUMNS = 64
# Symmetry is checked in bands of this many rows, so that a large Gram matrix is copied only once.
_BAND_ROWS = 256


def symmetrize(matrix: Floats, name: str, *, is_penalty: bool) -> None:
    """Overwrite M with (M + Mᵀ)/2, or raise if the two differ by more than rounding."""
    limits = None
    for rows in spans(len(matrix), _BAND_ROWS):
        band, mirror = matrix[rows, rows.start :], matrix[rows.start :, rows].T
        if (band == mirror).all():
            continue
        limits = limits or _Limits(matrix, is_penalty)
        excess = np.abs(band - mirror) - limits.of(rows, band)
        if excess.max() > 0:
            i, j = np.add(np.unravel_index(excess.argmax(), band.shape), rows.start)
            raise ValueError(
                f"{name} must be symmetric, but entry ({i}, {j}) is {matrix[i, j]:.10g} "
                f"and entry ({j}, {i}) is {matrix[j, i]:.10g}. If that is only rounding, average "
                "it with its transpose."
            )
        mirror[...] = band[...] = band / 2 + mirror / 2


class _Limits:
    """How far mirrored entries may differ.

    The scale of entry (i, j) is √(MᵢᵢMⱼⱼ), which bounds an inner product. Distances and indefinite
    kernels exceed that bound, so a row's median or the entry itself counts where it is larger.
    """

    def __init__(self, matrix: Floats, is_penalty: bool) -> None:
        of_largest, self._share = _TOLERANCES[matrix.dtype]
        sample = np.abs(matrix[:, :: max(len(matrix) // _SAMPLED_COLUMNS, 1)])
        sizes = np.maximum(np.abs(matrix.diagonal()), np.median(sample, axis=1))
        # A row that should be 0, such as that of the mean in a centred Gram matrix, holds the
        # rounding errors of the others. So no row counts as smaller than the lower quartile.
        self._roots = np.sqrt(np.maximum(sizes, np.quantile(sizes, 0.25, method="lower")))
        largest = max(matrix.max(), -matrix.min())
        self._least = _NOISE_ROUNDINGS * np.finfo(matrix.dtype).eps * largest if is_penalty else 0.0
        self._most = of_largest * largest

    def of(self, rows: slice, band: Floats) -> Floats:
        scales = np.maximum(np.outer(self._roots[rows], self._roots[rows.start :]), np.abs(band))
        return np.clip(self._share * scales, self._least, self._most)
