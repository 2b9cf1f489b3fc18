"""An NVIDIA GPU, through CuPy. No other module imports CuPy."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import cupy
import cupyx
import numpy as np

from convexsvm._base.arrays import Floats
from convexsvm._kernels.gpu.devices import VANISHING_EXPONENT, Array, Device

_WARP = 32
_WARPS_PER_BLOCK = 8

# `Device.rbf`, for one value. fmax goes first, since it and fmin both replace a NaN by their bound.
_RBF_VALUE = f"""
    __device__ double rbf_value(double product, double gamma, double norms) {{
        return exp(fmin(fmax(2 * gamma * product - norms, {VANISHING_EXPONENT}), 0.0));
    }}
"""
# Step by step, an RBF value would pass through the card's memory a dozen times.
_rbf = cupy.ElementwiseKernel(
    "float64 product, float64 gamma, float64 row_norm, float64 column_norm",
    "float64 value",
    "value = rbf_value(product, gamma, row_norm + column_norm)",
    "convexsvm_rbf",
    preamble=_RBF_VALUE,
)
# One warp sums each row, in an order that is fixed, so that results repeat to the last digit.
_add_rbf_sums = cupy.RawKernel(
    _RBF_VALUE
    + """
    extern "C" __global__ void convexsvm_add_rbf_sums(
        const double* __restrict__ products, const double* __restrict__ row_norms,
        const double* __restrict__ column_norms, const double* __restrict__ weights,
        double gamma, long long rows, long long columns, double* sums)
    {
        const long long row = (long long)blockIdx.x * blockDim.y + threadIdx.y;
        if (row >= rows) return;
        const double* own = products + row * columns;
        const double norm = row_norms[row];
        double sum = 0.0, size = 0.0;
        #pragma unroll 4
        for (int j = threadIdx.x; j < columns; j += 32) {
            const double value = rbf_value(own[j], gamma, norm + column_norms[j]);
            sum += value * weights[j];
            size += value * fabs(weights[j]);
        }
        for (int step = 16; step > 0; step /= 2) {
            sum += __shfl_down_sync(0xffffffff, sum, step);
            size += __shfl_down_sync(0xffffffff, size, step);
        }
        if (threadIdx.x == 0) {
            sums[row] += sum;
            sums[rows + row] += size;
        }
    }
    """,
    "convexsvm_add_rbf_sums",
)


class CudaDevice(Device):
    """The card that is CuPy's current one when this is made."""

    def __init__(self) -> None:
        super().__init__(cupy)
        try:
            cupy.cuda.runtime.getDeviceCount()  # raises if there is no card
        except RuntimeError as error:
            raise RuntimeError(
                f'device="cuda" needs an NVIDIA GPU and its driver, but CuPy reports: {error}. '
                "Check that nvidia-smi shows a card and the CUDA version that CuPy was built for, "
                'and that CUDA_VISIBLE_DEVICES does not hide it. Or use device="cpu".'
            ) from error
        self._card = cupy.cuda.runtime.getDevice()

    @contextmanager
    def in_use(self) -> Iterator[None]:
        # A stream for each thread, so that pairs of classes do not wait for each other's copies.
        with cupy.cuda.Device(self._card), cupy.cuda.Stream.ptds:
            yield

    def wait(self) -> None:
        cupy.cuda.get_current_stream().synchronize()

    def free_bytes(self) -> float:
        return cupy.cuda.runtime.memGetInfo()[0] + cupy.get_default_memory_pool().free_bytes()

    def put(self, array: np.ndarray) -> Array:
        # `asarray` would stage the copy in page-locked memory of the same size, and keep that.
        there = cupy.empty(array.shape, array.dtype)
        there.set(np.ascontiguousarray(array))
        return there

    def get(self, array: Array) -> np.ndarray:
        return array.get()

    def get_block(self, array: Array) -> Floats:
        return array.get(out=cupyx.empty_pinned(array.shape))

    def rbf(self, products: Array, gamma: float, row_norms: Array, column_norms: Array) -> Array:
        return _rbf(products, gamma, row_norms[:, None], column_norms, products)

    def add_rbf_sums(
        self,
        products: Array,
        gamma: float,
        row_norms: Array,
        column_norms: Array,
        weights: Array,
        sums: Array,
    ) -> None:
        # A raw kernel gets bare addresses, and would misread any other type or layout.
        inputs = [
            cupy.ascontiguousarray(array, np.float64)
            for array in (products, row_norms, column_norms, weights)
        ]
        _add_rbf_sums(
            (math.ceil(len(products) / _WARPS_PER_BLOCK),),
            (_WARP, _WARPS_PER_BLOCK),
            (*inputs, np.float64(gamma), *map(np.int64, products.shape), sums),
        )
