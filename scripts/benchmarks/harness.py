"""What the cases share: inputs made once, alternating runs, and the check that answers agree.

A case is a generator that takes the `Bench` and yields what `bench.race` or `Figure` gives.
"""

import math
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

CASES: list[Callable[["Bench"], Iterator["Race | Figure"]]] = []
COMMAND = [sys.executable, "-m", "streamfit"]


def case(function):
    CASES.append(function)
    return function


@dataclass
class Race:
    work: str
    ours: float
    peer: str
    theirs: float
    must: float = 1.0
    """The least ratio of the peer's time to ours."""

    @property
    def is_met(self) -> bool:
        return self.theirs / self.ours >= self.must

    def cells(self) -> list[str]:
        peer = f"{self.peer}, {_duration(self.theirs)}"
        target = f"{self.must:.2g}x" if self.must else ""
        return [self.work, _duration(self.ours), peer, f"{self.theirs / self.ours:.2f}x", target]


@dataclass
class Figure:
    """A measurement without a peer, such as peak memory."""

    work: str
    value: float
    unit: str
    most: float = math.inf

    @property
    def is_met(self) -> bool:
        return self.value <= self.most

    def cells(self) -> list[str]:
        limit = f"under {self.most:g}" if math.isfinite(self.most) else ""
        return [self.work, f"{self.value:.3g} {self.unit}", "", "", limit]


@dataclass
class Bench:
    folder: Path
    scale: float = 1.0
    runs: int = 3

    def rows(self, usual: int) -> int:
        return max(1000, int(usual * self.scale))

    def file(self, name: str, write: Callable[[Path], object]) -> Path:
        """An input, written on first use. Its name should hold its size."""
        path = self.folder / name
        if not path.exists():
            draft = path.with_name(f"draft-{name}")
            write(draft)
            draft.rename(path)
        return path

    def race(self, work, ours, peers, *, must=1.0, digits=6, per=1, runs=None, rest=0.0) -> Race:
        """Times `ours` and each of `peers`, a dict from name to function, against the fastest.

        Each function returns its answer, a number or an array, and they must agree to `digits`.
        `per` divides the times, for functions that repeat the work. `rest` is a pause before each run:
        BLAS threads spin for a while after a call, and would take a core from whatever is timed next.
        """
        best, answers = {}, {}
        for _ in range(runs or self.runs):
            for name, function in {None: ours, **peers}.items():
                time.sleep(rest)
                start = time.perf_counter()
                answers[name] = function()
                best[name] = min(best.get(name, math.inf), time.perf_counter() - start)
        for name in peers:
            if not np.allclose(answers[None], answers[name], rtol=10.0**-digits, atol=0, equal_nan=True):
                raise AssertionError(f"{work}: streamfit gives {answers[None]} and {name} {answers[name]}")
        peer = min(peers, key=best.get)
        return Race(work, best[None] / per, peer, best[peer] / per, must)


def peak_megabytes(arguments) -> float:
    """The peak memory of a command. A small parent starts it, since a child inherits its parent's peak."""
    parent = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    return int(subprocess.check_output([sys.executable, "-c", parent, *map(str, arguments)])) * 1024 / 1e6


def _duration(seconds: float) -> str:
    size, unit = next(
        pair
        for pair in ((1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns"))
        if seconds >= pair[0] or pair[1] == "ns"
    )
    return f"{seconds / size:.3g} {unit}"
