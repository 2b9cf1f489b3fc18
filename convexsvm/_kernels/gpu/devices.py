"""Where kernel values are computed, if not by the CPU's own operators."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeAlias

import numpy as np

from convexsvm._base.arrays import Floats

# An array of a device's own library.
Array: TypeAlias = Any

# Beside the data, a solve needs room for this many tiles: rows, products and their temporaries.
TILES_AT_ONCE = 8
# Its exponential is 0 in float64.
VANISHING_EXPONENT = -750.0


class Device:
    """A library of the array API standard, and the way to its memory and back.

    The arithmetic is written here once, in the standard's terms. A subclass may fuse it.
    """

    # The most entries in a tile of kernel values, or of the rows that it is made from: 256 MB.
    tile_entries = 2**25

    def __init__(self, xp: Any) -> None:
        self.xp = xp

    def in_use(self) -> AbstractContextManager[Any]:
        """Around all work with this device's arrays. Any thread may enter."""
        return nullcontext()

    def wait(self) -> None:
        """Until this thread's work on the device is done, so that others can read its results."""

    def free_bytes(self) -> float:
        return np.inf

    def solves_at_once(self, wanted: int) -> int:
        """How many of the wanted solves have room for their tiles side by side."""
        with self.in_use():
            room = self.free_bytes() / (8 * TILES_AT_ONCE * self.tile_entries)
        return max(1, int(min(wanted, room)))

    def put(self, array: np.ndarray) -> Array:
        return self.xp.asarray(array)

    def get(self, array: Array) -> np.ndarray:
        return np.from_dlpack(array).copy()

    def get_block(self, array: Array) -> Floats:
        """`get`, for a large array that the caller will soon let go."""
        return self.get(array)

    def zeros(self, *shape: int) -> Array:
        return self.xp.zeros(shape, dtype=self.xp.float64)

    def rbf(self, products: Array, gamma: float, row_norms: Array, column_norms: Array) -> Array:
        """RBF values from inner products, which may be overwritten. The norms are γ‖x‖².

        A row so far out that its exponent overflows to NaN gets 0, as on the CPU.
        """
        products *= 2 * gamma
        products -= row_norms[:, None] + column_norms[None, :]
        products[self.xp.isnan(products)] = VANISHING_EXPONENT
        return self.xp.exp(self.xp.clip(products, None, 0.0))

    def add_rbf_sums(
        self,
        products: Array,
        gamma: float,
        row_norms: Array,
        column_norms: Array,
        weights: Array,
        sums: Array,
    ) -> None:
        """Add K @ w to `sums[0]` and K @ |w| to `sums[1]`, for the K that `rbf` gives."""
        values = self.rbf(products, gamma, row_norms, column_norms)
        sums += self.xp.stack([weights, self.xp.abs(weights)]) @ values.T


def required_device(name: Any) -> Device | None:
    """The device of that name, where None is the CPU. Raises if it cannot be had."""
    if not isinstance(name, str) or name not in ("cpu", "cuda"):
        raise ValueError(f'device must be "cpu" or "cuda", but is {name!r}.')
    return None if name == "cpu" else _cuda()


def available_device(name: Any) -> Device | None:
    """The device of that name if this machine has it, so that a stored model predicts anywhere."""
    try:
        return required_device(name)
    except (ImportError, RuntimeError):
        return None


def _cuda() -> Device:
    try:
        from convexsvm._kernels.gpu.cuda import CudaDevice
    except ImportError as error:
        raise ImportError(
            'device="cuda" needs CuPy. Install it with: pip install "cupy-cuda13x[ctk]>=14"'
        ) from error
    return CudaDevice()
