"""One pass over a plan: its parts in parallel, or its batches in order."""

import itertools
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Generic, NamedTuple, TypeVar

from streamfit.batch import Batch
from streamfit.engine.parts import Bundle, C, Outcome, Part, TextPart, checked, read_part
from streamfit.engine.plan import Plan
from streamfit.errors import DataError
from streamfit.formats.decoder import Carry, LineError, Tally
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
    parts = plan.parts(threads)
    tally = Tally()
    with progress_bar(plan.size, wanted=progress) as advance:
        if threads == 1 or len(parts) == 1:
            results = confirmed(parts, lambda part: _done(*read_part(part, make, advance)), 1, tally)
            return _merged(results, make), tally

        from concurrent.futures import ThreadPoolExecutor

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
    carry, clock = Carry(), None
    while running.extend(itertools.islice(upcoming, at_once - len(running))) or running:  # type: ignore[func-returns-value]
        part, task = running.popleft()
        if part.is_first:
            end, lines = part.start, getattr(part.source, "lines_before", 0)
        outcome = task.outcome()
        if isinstance(part, Bundle) and not part.is_confirmed_by(outcome):
            yield from confirmed(part.parts, start, at_once, tally)
            continue
        is_in_place = outcome.begin == end or isinstance(outcome.error, OSError)
        if part.is_first or not isinstance(part, TextPart):
            carry = outcome.carry
        elif is_in_place and outcome.error and not carry.width:
            pass
        elif is_in_place and (joined := carry.joined(outcome.carry)):
            carry = joined
        else:
            task = start(replace(part, start=end, carry=carry))
            outcome = task.outcome()
            carry = outcome.carry
        if outcome.error:
            raise outcome.error.moved(lines) if isinstance(outcome.error, LineError) else outcome.error
        tally.count(outcome.tally, lines)
        clock = _followed(clock, part, outcome)
        end, lines = outcome.end, lines + outcome.tally.lines
        yield task.result()


def batches(plan: Plan, tally: Tally | None = None, progress: bool = False) -> Iterator[Batch]:
    """All rows in their order. Each input has its own list of keys."""
    with progress_bar(plan.size, wanted=progress) as advance:
        clock = None
        for part in plan.parts():
            outcome = Outcome()
            with checked(part):
                yield from part.batches(outcome, advance)
            clock = _followed(clock, part, outcome)
            if tally:
                tally.count(outcome.tally)


def _followed(clock: float | None, part: Part, outcome: Outcome) -> float | None:
    """The latest time of day. Midnight between two inputs is refused as it is within one."""
    if clock is not None and outcome.clock and outcome.clock[0] + 12 * 3600 < clock <= 24 * 3600:
        raise DataError(
            f"the clock seems to pass midnight where {part.name} begins: "
            "add the column with the date, as in -x Date+Time"
        )
    return outcome.clock[1] if outcome.clock else clock


def _done(outcome: Outcome, consumer: C) -> Task[C]:
    return Task(lambda: outcome, lambda: consumer)


def _merged(consumers: Iterator[C], make: Callable[[], C]) -> C:
    total = next(consumers, None)
    if total is None:
        return make()
    for later in consumers:
        total.merge(later)
    return total
