"""The same pass on a Dask cluster: each part is a task, and their sums are merged in a tree."""

import operator
import pickle
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any

from streamfit import __version__
from streamfit.engine.parts import C, Consumer, Outcome, Part, read_part
from streamfit.engine.passes import Task, confirmed
from streamfit.engine.plan import Plan
from streamfit.errors import FileError, MissingPackageError, UsageError
from streamfit.formats.decoder import Tally
from streamfit.views.progress import progress_bar

try:
    import cloudpickle
    from distributed import Client, KilledWorker
    from distributed.comm.core import CommClosedError
except ImportError as error:
    raise MissingPackageError("a cluster needs Dask: run `pip install 'streamfit[dask]'`") from error

PATIENCE = 5
"""Seconds to wait for the scheduler, and then for a first worker."""
_FAN_IN = 8


@contextmanager
def connected(scheduler: str) -> Iterator[Any]:
    if not scheduler.strip():  # Dask would start a cluster of its own
        raise UsageError("the scheduler's address is empty")
    try:
        client = Client(scheduler, timeout=PATIENCE, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError, TypeError) as error:
        raise FileError(f"cannot reach a Dask scheduler at {scheduler}: {error}") from error
    with client:
        yield client


def consume_on(client: Any, plan: Plan, make: Callable[[], C], progress: bool = False) -> tuple[C, Tally]:
    if plan.once or not plan.inputs:
        raise UsageError("workers read files and URLs: they cannot read a pipe or a data frame")
    tally = Tally()
    with progress_bar(plan.size, wanted=progress) as advance:
        threads = _checked_threads(client)

        def start(part: Part) -> Task[Any]:
            # Pickled here, so that Dask neither searches the part for futures nor hashes it.
            both = client.submit(_read, cloudpickle.dumps((part, make)), pure=False)
            outcome = client.submit(operator.itemgetter(0), both, pure=False, priority=1)

            def result() -> Any:
                advance(part.size)
                return both

            return Task(outcome.result, result)

        levels: list[list[Any]] = []
        try:
            for result in confirmed(plan.parts(threads), start, 16 * threads, tally):
                _join(client, levels, result)
            rest = [result for level in reversed(levels) for result in level]
            return pickle.loads(
                client.submit(_merge, *rest, pure=False).result()[1]
            ) if rest else make(), tally
        except KilledWorker as error:
            raise FileError(f"workers keep dying on the same task: {error}") from error
        except (CancelledError, CommClosedError) as error:
            raise FileError(f"the cluster dropped the work: {error}") from error


def _join(client: Any, levels: list[list[Any]], result: Any) -> None:
    """Carries as in counting: a full level becomes one result of the next."""
    for level in levels:
        level.append(result)
        if len(level) < _FAN_IN:
            return
        result = client.submit(_merge, *level, pure=False)
        level.clear()
    levels.append([result])


def _checked_threads(client: Any) -> int:
    """The cluster's threads, once every worker has shown that it has this version."""

    def version() -> str | None:  # nested, so that it is sent by value and runs without streamfit
        try:
            import streamfit
            import streamfit._kernel
        except ImportError:
            return None
        return streamfit.__version__

    try:
        client.wait_for_workers(1, timeout=PATIENCE)
    except TimeoutError as error:
        raise FileError("the Dask cluster has no workers") from error
    for worker, found in client.run(version, on_error="ignore").items():
        if found != __version__:
            has = f"streamfit {found}" if found else "no working streamfit"
            raise MissingPackageError(
                f"worker {worker} has {has}, and this is {__version__}: "
                f"install streamfit {__version__} on each worker"
            )
    return max(sum(client.nthreads().values()), 1)


def _read(job: bytes) -> tuple[Outcome, bytes]:
    outcome, consumer = read_part(*pickle.loads(job))
    return outcome, cloudpickle.dumps(consumer)


def _merge(*results: tuple[object, bytes]) -> tuple[None, bytes]:
    """Sums travel as bytes, so a merge that is retried finds its inputs unchanged."""
    total: Consumer = pickle.loads(results[0][1])
    for _, later in results[1:]:
        total.merge(pickle.loads(later))
    return None, cloudpickle.dumps(total)
