"""Compile a loop with Numba, and keep the result on disk wherever that is possible."""

import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from numba import config, njit
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.serialize import dumps


class _WithChecksum(CompileResultCacheImpl):
    """Damaged machine code would crash the process, or compute something else."""

    def reduce(self, result: Any) -> tuple[int, bytes]:
        stored = dumps(super().reduce(result))
        return zlib.crc32(stored), stored

    def rebuild(self, context: Any, payload: tuple[int, bytes]) -> Any:
        checksum, stored = payload
        if zlib.crc32(stored) != checksum:
            raise ValueError("The cached code is damaged.")
        return super().rebuild(context, pickle.loads(stored))


class _OptionalCache(FunctionCache):
    """A cache only saves time, so a file that cannot be read or written costs a compilation."""

    _impl_class = _WithChecksum

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # unpickling damaged bytes can raise anything
            self._forget()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        try:
            super().save_overload(signature, result)
        except Exception:
            # Numba writes the index first, which may now name a file of older code.
            self._forget()

    def _forget(self) -> None:
        with suppress(OSError):
            self.flush()


def compiled(*, fastmath: set[str] | bool = False) -> Callable[[Callable[..., Any]], Any]:
    """A decorator. The loop releases the GIL, and overflows or divides by zero in silence."""

    def decorate(function: Callable[..., Any]) -> Any:
        if config.DISABLE_JIT:
            return np.errstate(all="ignore")(function)
        loop = njit(nogil=True, error_model="numpy", fastmath=fastmath)(function)
        # With no folder to write to, there is no cache, and each process compiles.
        with suppress(RuntimeError):
            loop._cache = _OptionalCache(function)
        return loop

    return decorate
