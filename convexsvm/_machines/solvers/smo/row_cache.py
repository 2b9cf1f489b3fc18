"""Products with the kernel matrix of the active rows, through a cache of bounded size."""

import numpy as np

from convexsvm._base.arrays import Floats, Indices, spans
from convexsvm._base.threads import for_each
from convexsvm._kernels.cpu.inner_product import LinearOperator
from convexsvm._kernels.cpu.tiles import add_rows, gather
from convexsvm._kernels.operator import KernelOperator

# Columns that one thread sums at a time: 32 KB, which stays in the first-level cache.
_STRIP = 4096
# Cached values that make it worth waking another thread.
_VALUES_PER_THREAD = 2**18
# Nanoseconds to store a byte in memory that was never touched. A row is stored once computing it
# has cost that much, since most rows move only once or twice.
_STORING_COST = 1.0
# A value that takes fewer nanoseconds per byte than this is as quick to compute as to fetch.
_LEAST_COST = 0.7
_ABSENT = -1


class RowCache:
    """A ring of kernel rows in one buffer. The oldest rows make way for new ones."""

    def __init__(self, operator: KernelOperator, megabytes: float) -> None:
        # Memory that is never written costs nothing. A linear product is cheaper than any row.
        size = np.dtype(operator.dtype).itemsize
        entries = int(min(megabytes * 2**20 / size, len(operator) ** 2))
        useless = isinstance(operator, LinearOperator) or operator.cost < _LEAST_COST * size
        self._buffer = np.empty(0 if useless else entries, operator.dtype)
        self._uses_before_storing = _STORING_COST * size / max(operator.cost, _LEAST_COST)
        self._uses = np.zeros(len(operator), np.intp)  # by the row's number in the whole problem
        self.reset(operator)

    def reset(self, operator: KernelOperator) -> None:
        """Forget everything, and serve these rows."""
        width = len(operator)
        slots = min(len(self._buffer) // max(width, 1), width)
        self._operator = operator
        self._slab = self._buffer[: slots * width].reshape(slots, width)
        self._slot_of = np.full(width, _ABSENT)
        self._row_in = np.full(slots, _ABSENT)
        self._next = 0

    def restrict(self, operator: KernelOperator, kept: Indices) -> None:
        """Serve only the `kept` rows, whose operator is given, and keep what is known of them."""
        old_slab, old_slots = self._slab, self._slot_of[kept]
        self.reset(operator)
        rows = np.flatnonzero(old_slots != _ABSENT)
        # In order of their slots, rows only move towards the start of the buffer.
        rows = rows[np.argsort(old_slots[rows])]
        if rows.size:
            gather(old_slab, old_slots[rows], kept, self._slab, np.arange(rows.size))
            self._record(rows)

    def block(self, rows: Indices) -> Floats:
        """K[rows, rows], computing only the part that no cached row holds."""
        slots = self._slot_of[rows]
        known, new = np.flatnonzero(slots != _ABSENT), np.flatnonzero(slots == _ABSENT)
        members = self._operator[rows[new]]
        if not known.size:
            return members.block(members)
        block = np.empty((len(rows), len(rows)), self._slab.dtype)
        gather(self._slab, slots[known], rows, block, known)
        block[new[:, None], known] = block[known[:, None], new].T
        block[new[:, None], new] = members.block(members)
        return block

    def product(self, rows: Indices, weights: Floats) -> Floats:
        """K[:, rows] @ weights."""
        operator, total = self._operator, np.zeros(len(self._operator))
        if not self._slab.size:
            return operator.product(operator[rows], weights)
        cached = self._slot_of[rows] != _ABSENT
        self._add(rows[cached], weights[cached], total)

        self._uses[operator.ids[rows]] += 1
        worth_keeping = self._uses[operator.ids[rows]] > self._uses_before_storing
        stored = np.flatnonzero(~cached & worth_keeping)[: len(self._slab)]
        if stored.size:
            if self._next + stored.size > len(self._slab):
                self._next = 0
            room = self._slab[self._next : self._next + stored.size]
            operator[rows[stored]].block(operator, out=room)
            self._record(rows[stored])
            self._add(rows[stored], weights[stored], total)
            cached[stored] = True

        if not cached.all():
            total += operator.product(operator[rows[~cached]], weights[~cached])
        return total

    def _record(self, rows: Indices) -> None:
        slots = np.arange(self._next, self._next + len(rows))
        evicted = self._row_in[slots]
        self._slot_of[evicted[evicted != _ABSENT]] = _ABSENT
        self._row_in[slots], self._slot_of[rows] = rows, slots
        self._next += len(rows)

    def _add(self, rows: Indices, weights: Floats, total: Floats) -> None:
        if not rows.size:
            return
        slots = self._slot_of[rows]
        n_threads = min(self._operator.n_threads, 1 + rows.size * total.size // _VALUES_PER_THREAD)
        for_each(
            lambda strip: add_rows(self._slab, slots, weights, strip.start, strip.stop, total),
            list(spans(total.size, _STRIP)),
            n_threads,
        )
