"""Sharing rows out among the processor's cores."""

from collections.abc import Callable
from typing import TypeVar

from streamfit.system import cores as cores

T = TypeVar("T")


def across_cores(work: Callable[[int, int], T], size: int, least: int) -> list[T]:
    """`work(start, stop)` for consecutive stretches of `size` rows, none shorter than `least`."""
    count = min(cores(), size // least) if size >= 2 * least else 1
    if count == 1:
        return [work(0, size)]
    from concurrent.futures import ThreadPoolExecutor

    edges = [size * part // count for part in range(count + 1)]
    with ThreadPoolExecutor(count - 1) as pool:
        later = pool.map(work, edges[1:-1], edges[2:])
        return [work(0, edges[1]), *later]
