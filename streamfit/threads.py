"""Sharing rows out among the processor's cores."""

import os
from collections.abc import Callable
from functools import cache
from itertools import pairwise
from typing import Any, TypeVar

from streamfit.system import cores as cores

T = TypeVar("T")


def across_cores(work: Callable[[int, int], T], size: int, least: int) -> list[T]:
    """`work(start, stop)` for consecutive stretches of `size` rows, none shorter than `least`."""
    count = min(cores(), size // least) if size >= 2 * least else 1
    if count == 1:
        return [work(0, size)]
    edges = [size * part // count for part in range(count + 1)]
    later = [(_pool(os.getpid()).submit(work, *ends), ends) for ends in pairwise(edges[1:])]
    try:
        # What no thread has begun is done here, so callers that share the pool never wait for each other.
        return [work(0, edges[1]), *(work(*ends) if job.cancel() else job.result() for job, ends in later)]
    finally:
        for job, _ in later:
            if not job.cancel():
                job.exception()


@cache
def _pool(process: int) -> Any:
    """Kept, since starting a thread takes as long as adding 100,000 rows. A forked child needs its own."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(max(cores() - 1, 1), "streamfit")
