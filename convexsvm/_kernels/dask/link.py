"""The link to a cluster: send a task to each part of the data, and wait for the results.

Everything travels as a task, never by `scatter`, so the scheduler can redo whatever a worker loses.
"""

import asyncio
import pickle
import time
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, wait
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

from convexsvm._base.arrays import spans

# Dask warns of a graph above 10 MB. More than this goes in pieces of this size.
_PIECE_BYTES = 2**22
# Seconds between checks that the cluster still has workers.
_POLL = 1.0


@dataclass
class Traffic:
    """What the client has exchanged with the workers. A copy for each worker counts as sent."""

    exchanges: int = 0
    sent: int = 0
    received: int = 0


class Link:
    def __init__(self, array: Any) -> None:
        try:
            import distributed
        except ImportError:
            raise ImportError(
                'A Dask array needs a cluster. Install one with: pip install "dask[distributed]"'
            ) from None
        try:
            known = distributed.futures_of(array)
            self._client = (known and known[0].client) or distributed.get_client()
        except ValueError:
            raise ValueError(
                "X is a Dask collection, but there is no cluster to hold it. Start a "
                "dask.distributed.Client first, or pass X.compute() to work in this process."
            ) from None
        self.traffic = Traffic()
        self._last: list[Any] = []

    @property
    def client(self) -> Any:
        if self._client.status == "closed":
            raise RuntimeError(
                "X was on a Dask cluster whose client has been closed. Start a client and make X, "
                "and any problem on it, again. Solutions and fitted estimators need no cluster."
            )
        return self._client

    def start(
        self,
        task: Callable[..., Any],
        parts: Sequence[Any],
        each: Sequence[Any],
        common: Any = None,
        worker: str | None = None,
    ) -> list[Any]:
        """The futures of `task(parts[k], each[k], common)`, on `worker` for as long as it lives."""
        import cloudpickle

        # As bytes, in which Dask cannot mistake a caller's text or tuple for a key or a task.
        shared, *own = (cloudpickle.dumps(value) for value in ((task, common), *each))
        size = len(shared) * len(own) + sum(map(len, own))
        self.traffic.sent += size
        pack = self._in_pieces if size > _PIECE_BYTES else bytes
        # A group of its own for each call. The scheduler deals out large groups without regard
        # to where their inputs are.
        group = f"convexsvm-{uuid.uuid4().hex}"
        return self.client.map(
            _run,
            parts,
            [pack(data) for data in own],
            [pack(shared)] * len(own),
            key=[(group, number) for number in range(len(own))],
            workers=worker,
            allow_other_workers=worker is not None,
        )

    def _in_pieces(self, data: bytes) -> list[Any]:
        pieces = spans(len(data), _PIECE_BYTES)
        return [self.client.submit(bytes, data[piece], pure=False) for piece in pieces]

    def results(self, futures: list[Any]) -> list[Any]:
        from dask.sizeof import sizeof
        from distributed import KilledWorker, worker_client
        from distributed.worker import thread_state

        # Dask batches its messages, so releasing the last results before now would have made
        # these tasks wait for the next batch.
        self._last = futures
        # A fit that is itself a task has to give up its thread, which its own tasks may need.
        in_task = hasattr(thread_state, "execution_state")
        try:
            with worker_client() if in_task else nullcontext():
                results = self._gathered(futures)
        except CancelledError as error:
            raise RuntimeError(
                "Part of X is gone from the cluster and cannot be rebuilt. Scattered data dies "
                "with its worker, and all data with a restart. Make X from tasks that Dask can "
                "run again, such as reading files, and start over."
            ) from error
        except KilledWorker as error:
            raise RuntimeError(
                "One worker after another died on the same part of X, most likely for lack of "
                "memory. Give the workers more, or add workers."
            ) from error
        self.traffic.exchanges += 1
        self.traffic.received += sum(map(sizeof, results))
        return results

    def _gathered(self, futures: list[Any]) -> list[Any]:
        from dask import config
        from dask.utils import parse_timedelta

        setting, last_seen = "distributed.comm.timeouts.connect", time.monotonic()

        async def gather() -> list[Any]:
            return await self.client.gather(futures, asynchronous=True)

        outcome = asyncio.run_coroutine_threadsafe(gather(), self.client.loop.asyncio_loop)
        while not wait([outcome], _POLL).done:
            patience = parse_timedelta(config.get(setting))
            if self.client.nthreads():
                last_seen = time.monotonic()
            elif time.monotonic() - last_seen > patience:
                outcome.cancel()
                raise RuntimeError(
                    f"The cluster has had no worker for {patience:g} seconds. Start some, or "
                    f'wait longer by raising Dask\'s setting "{setting}".'
                )
        return outcome.result()


def _run(part: Any, *sent: bytes | list[bytes]) -> Any:
    own, (task, common) = (
        pickle.loads(data if isinstance(data, bytes) else b"".join(data)) for data in sent
    )
    return task(part, own, common)
