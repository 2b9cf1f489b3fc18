"""Rows of a checked matrix that has a copy on a device."""

import copy
from typing import Any, Self

import numpy as np

from convexsvm._base.arrays import Indices, Matrix, dense, spans
from convexsvm._kernels.gpu.devices import TILES_AT_ONCE, Device


class DeviceRows:
    """Stands for X in a problem, so that pairs of classes share one upload and copy no rows.

    Indexing gives rows on the host, as X itself would.
    """

    def __init__(self, X: Matrix, device: Device) -> None:
        self._host, self.device = X, device
        self.places: Indices = np.arange(X.shape[0])  # each row's number in `table`
        with device.in_use():
            _check_room(X, device)
            self.table = device.zeros(*X.shape)
            for span in spans(X.shape[0], device.tile_entries // X.shape[1]):
                self.table[span, :] = device.put(dense(X[span]))
            device.wait()

    @classmethod
    def of(cls, X: Matrix, device: Device) -> "DeviceRows":
        return X if isinstance(X, cls) else cls(X, device)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.places), self._host.shape[1]

    def __getitem__(self, rows: Any) -> Matrix:
        return self._host[self.places[rows]]

    def part(self, rows: Indices) -> Self:
        part = copy.copy(self)
        part.places = self.places[rows]
        return part


def _check_room(X: Matrix, device: Device) -> None:
    rows, width = X.shape
    tile = min(device.tile_entries, rows * max(rows, width))
    needed, free = 8 * (rows * width + TILES_AT_ONCE * tile), device.free_bytes()
    if needed > free:
        raise ValueError(
            f"X has {rows:,} rows and {width:,} columns. The GPU holds it dense, which with its "
            f"tiles takes {needed / 2**30:.3g} GB, but {free / 2**30:.3g} GB are free. "
            'Use device="cpu", which also keeps sparse rows sparse.'
        )
