"""Whether a kernel matrix is positive semidefinite, and its factor if so."""

import numpy as np
import scipy.linalg

from convexsvm._base.arrays import EPS, Floats
from convexsvm._base.threads import interruptibly
from convexsvm._kernels.operator import KernelOperator

# The most rows whose kernel matrix is checked in full: 72 MB and under a second.
CHECKED_ROWS = 3000


def rounding_allowance(precision: float) -> float:
    """The relative error to expect in a matrix that was computed and stored in `precision`.

    float64 matrices get more, for the digits that distances made from inner products lose.
    """
    return 4 * precision + 128 * EPS


def is_semidefinite(gram: Floats, precision: float, *, centred: bool = True) -> bool:
    """Whether cᵀKc ≥ 0 to rounding for every c or, if `centred`, for every c with Σc = 0.

    The intercept confines the dual to those c, so this is what makes it convex.
    """
    # To a unit diagonal first, so that the allowance for large rows hides nothing in small ones.
    sizes = np.abs(gram.diagonal())
    sizes = np.where(sizes > 0, sizes, np.abs(gram).max(axis=1))
    scale = 1 / np.sqrt(np.where(sizes > 0, sizes, 1.0))
    matrix = gram * scale[:, None]
    matrix *= scale
    allowance = rounding_allowance(precision) * max(float(np.linalg.norm(matrix)), 1.0)
    if centred:
        _project_out(matrix, scale / np.linalg.norm(scale))
    matrix.flat[:: len(matrix) + 1] += allowance
    return scipy.linalg.lapack.dpotrf(matrix.T, overwrite_a=True)[1] == 0


def lowest_curvature(gram: Floats) -> float:
    """The smallest eigenvalue of the double-centred matrix."""
    centred = gram.copy()
    _project_out(centred, np.full(len(gram), len(gram) ** -0.5))
    return _smallest_eigenvalue(centred)


def describe_indefinite(gram: Floats) -> str:
    plain, after = _smallest_eigenvalue(gram), lowest_curvature(gram)
    return (
        f"The kernel matrix is not positive semidefinite: its smallest eigenvalue is {plain:.4g}, "
        f"and {after:.4g} after centring."
    )


def factor(operator: KernelOperator, max_rank: int, *, shifted: bool) -> Floats | None:
    """F with FFᵀ = K to rounding, by pivoted Cholesky. None if it needs over `max_rank` columns.

    `shifted` moves the origin of feature space to one of the points, which changes only the
    intercept, and makes a matrix that passes `is_semidefinite` semidefinite in the plain sense.
    """
    diagonal = operator.diagonal()
    origin = int(np.abs(diagonal).argmin())
    shift = np.zeros(len(operator))
    if shifted:
        shift = operator[[origin]].block(operator)[0] - diagonal[origin] / 2
    left = diagonal - 2 * shift
    noise = rounding_allowance(operator.precision) * (np.abs(diagonal) + 2 * np.abs(shift))
    columns = np.empty((min(max_rank, len(operator)), len(operator)))
    rank = 0
    while (left > noise).any():
        if rank == len(columns):
            return None
        pivot = int(np.where(left > noise, left, 0.0).argmax())
        column = operator[[pivot]].block(operator)[0] - shift - shift[pivot]
        column -= columns[:rank, pivot] @ columns[:rank]
        column[left == -np.inf] = 0.0  # earlier pivots: exact zeros keep F triangular
        columns[rank] = column / np.sqrt(left[pivot])
        left -= columns[rank] ** 2
        left[pivot] = -np.inf
        rank += 1
    return columns[:rank].T if rank else np.zeros((len(operator), 1))


def whole_factor(operator: KernelOperator, *, shifted: bool) -> Floats:
    """`factor`, with as many columns as it needs."""
    F = factor(operator, len(operator), shifted=shifted)
    assert F is not None
    return F


def _smallest_eigenvalue(matrix: Floats) -> float:
    return float(interruptibly(lambda: np.linalg.eigvalsh(matrix))[0])


def _project_out(matrix: Floats, unit: Floats) -> None:
    """Overwrite M with PMP, where P = I − unit·unitᵀ."""
    matrix -= np.outer(matrix @ unit, unit)
    matrix -= np.outer(unit, unit @ matrix)
