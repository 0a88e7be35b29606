"""One pass over a plan: its parts in parallel, or its batches in order."""

import itertools
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Generic, NamedTuple, TypeVar

from streamfit.batch import Batch
from streamfit.engine.parts import C, Outcome, Part, checked, read_part
from streamfit.engine.plan import Plan
from streamfit.formats.decoder import LineError, Tally
from streamfit.threads import cores
from streamfit.views.progress import progress_bar

_T = TypeVar("_T")


class Task(NamedTuple, Generic[_T]):
    """A part that is being read. The first call waits for it."""

    outcome: Callable[[], Outcome]
    result: Callable[[], _T]


class _Stopped(Exception):
    pass


def consume(
    plan: Plan, make: Callable[[], C], threads: int | None = None, progress: bool = False
) -> tuple[C, Tally]:
    """Gives each part a consumer of its own, and merges those in the order of the rows."""
    threads = 1 if plan.once else threads or cores()
    parts = plan.parts(threads if threads > 1 else None)
    tally = Tally()
    with progress_bar(plan.size, wanted=progress) as advance:
        if threads == 1 or len(parts) == 1:
            results = confirmed(parts, lambda part: _done(*read_part(part, make, advance)), 1, tally)
            return _merged(results, make), tally

        stopping = threading.Event()
        pool = ThreadPoolExecutor(threads, "streamfit")

        def advance_or_stop(size: int) -> None:
            if stopping.is_set():
                raise _Stopped
            advance(size)

        def start(part: Part) -> Task[C]:
            future = pool.submit(read_part, part, make, advance_or_stop)
            return Task(lambda: future.result()[0], lambda: future.result()[1])

        try:
            return _merged(confirmed(parts, start, 4 * threads, tally), make), tally
        finally:
            stopping.set()
            pool.shutdown(wait=False, cancel_futures=True)


def confirmed(
    parts: Sequence[Part], start: Callable[[Part], Task[_T]], at_once: int, tally: Tally
) -> Iterator[_T]:
    """The result of each part in order, once it is sure to begin where the one before ended.

    Raises the first error in the order of the rows, with its true line.
    """
    upcoming = ((part, start(part)) for part in parts)
    running: deque[tuple[Part, Task[_T]]] = deque()
    end = lines = 0
    while running.extend(itertools.islice(upcoming, at_once - len(running))) or running:  # type: ignore[func-returns-value]
        part, task = running.popleft()
        if part.is_first:
            end, lines = part.start, getattr(part.source, "lines_before", 0)
        outcome = task.outcome()
        if outcome.begin != end and not isinstance(outcome.error, OSError):
            task = start(replace(part, start=end))
            outcome = task.outcome()
        if outcome.error:
            raise outcome.error.moved(lines) if isinstance(outcome.error, LineError) else outcome.error
        tally.count(outcome.tally, lines)
        end, lines = outcome.end, lines + outcome.tally.lines
        yield task.result()


def batches(plan: Plan, tally: Tally | None = None, progress: bool = False) -> Iterator[Batch]:
    """All rows in their order. Each input has its own list of keys."""
    with progress_bar(plan.size, wanted=progress) as advance:
        for part in plan.parts():
            outcome = Outcome()
            with checked(part):
                yield from part.batches(outcome, advance)
            if tally:
                tally.count(outcome.tally)


def _done(outcome: Outcome, consumer: C) -> Task[C]:
    return Task(lambda: outcome, lambda: consumer)


def _merged(consumers: Iterator[C], make: Callable[[], C]) -> C:
    total = next(consumers, None)
    if total is None:
        return make()
    for later in consumers:
        total.merge(later)
    return total
