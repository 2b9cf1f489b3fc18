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
    of_largest, of_own = _TOLERANCES[matrix.dtype]
    largest, roots = max(matrix.max(), -matrix.min()), None
    most = of_largest * largest
    least = _NOISE_ROUNDINGS * np.finfo(matrix.dtype).eps * largest if is_penalty else 0.0
    # No entry is allowed less than this, so most matrices need no scale for each entry.
    harmless = min(max(of_own * np.abs(matrix.diagonal()).min(), least), most)
    for rows in spans(len(matrix), _BAND_ROWS):
        band, mirror = matrix[rows, rows.start :], matrix[rows.start :, rows].T
        difference = np.abs(band - mirror)
        if (worst := difference.max()) > harmless:
            roots = np.sqrt(_row_sizes(matrix)) if roots is None else roots
            scales = np.maximum(np.outer(roots[rows], roots[rows.start :]), np.abs(band))
            excess = difference - np.clip(of_own * scales, least, most)
            if excess.max() > 0:
                i, j = np.add(np.unravel_index(excess.argmax(), band.shape), rows.start)
                raise ValueError(
                    f"{name} must be symmetric, but entry ({i}, {j}) is {matrix[i, j]:.10g} "
                    f"and entry ({j}, {i}) is {matrix[j, i]:.10g}. If that is only rounding, "
                    "average it with its transpose."
                )
        if worst > 0:
            mirror[...] = band[...] = band / 2 + mirror / 2


def _row_sizes(matrix: Floats) -> Floats:
    """s, such that √(sᵢsⱼ) is the scale of entry (i, j). For inner products it is the diagonal."""
    # Distances and indefinite kernels can have a small diagonal beside large entries.
    sample = np.abs(matrix[:, :: max(len(matrix) // _SAMPLED_COLUMNS, 1)])
    sizes = np.maximum(np.abs(matrix.diagonal()), np.median(sample, axis=1))
    # A row that should be 0, such as that of the mean in a centred Gram matrix, holds the rounding
    # errors of the others. So no row counts as smaller than the lower quartile.
    return np.maximum(sizes, np.sort(sizes)[(len(sizes) - 1) // 4])
