"""Passes over a plan: on threads, on a cluster, or from a copy of the rows that the first pass kept."""

import pickle
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import IO, Any, Self

from streamfit.batch import Batch
from streamfit.engine.parts import C
from streamfit.engine.passes import consume
from streamfit.engine.plan import Plan
from streamfit.errors import FileError
from streamfit.formats.decoder import Tally
from streamfit.options.running import Running

CLUSTER = "cluster"
"""The name among `Batch.labels` of each row's cluster."""


class Reader(ExitStack):
    """Makes passes over a plan, on threads or a cluster. Use in a `with` block.

    With `keeps`, the first pass copies its batches to a temporary file, and later ones read that.
    """

    def __init__(self, plan: Plan, running: Running, keeps: bool = False) -> None:
        super().__init__()
        self.plan, self.running, self._keeps = plan, running, keeps and not running.is_remote
        self._client = running.client
        self._kept: _Kept | None = None

    @property
    def y_names(self) -> tuple[str, ...]:
        return tuple(pick.name for pick in self.plan.readings[0].layout.choice.ys)

    def read(self, make: Callable[[], C]) -> tuple[C, Tally]:
        running = self.running
        if running.is_remote:
            from streamfit.engine.cluster import connected, consume_on

            if self._client is None:
                self._client = self.enter_context(connected(running.scheduler or ""))
            return consume_on(self._client, self.plan, make, running.progress)
        if self._kept:
            consumer = make()
            for batch in self._kept.batches():
                consumer.add(batch)
            return consumer, Tally()
        if not self._keeps:
            return consume(self.plan, make, running.threads, running.progress)
        import tempfile

        file = self.enter_context(tempfile.TemporaryFile(prefix="streamfit-"))  # noqa: SIM115
        keep = partial(_Kept, file, threading.Lock(), make)
        self._kept, tally = consume(self.plan, keep, running.threads, running.progress)
        return self._kept.consumer, tally


class _Kept:
    def __init__(self, file: IO[bytes], lock: threading.Lock, make: Callable[[], Any]) -> None:
        self._file, self._lock, self.consumer = file, lock, make()
        self._places: list[tuple[int, Any]] = []

    def add(self, batch: Batch) -> None:
        self.consumer.add(batch)
        try:
            with self._lock:
                self._places.append((self._file.tell(), batch.keys))
                pickle.dump(batch._replace(keys=()), self._file, 5)
                self._file.flush()
        except OSError as error:
            raise FileError(
                f"cannot keep the rows in a temporary file: {error.strerror}. Set TMPDIR"
            ) from error

    def merge(self, later: Self) -> None:
        self.consumer.merge(later.consumer)
        self._places += later._places

    def batches(self) -> Iterator[Batch]:
        for place, keys in self._places:
            self._file.seek(place)
            yield pickle.load(self._file)._replace(keys=keys)
