"""What the blocks of time cost: the same work with them, and with rows that have no time."""

import numpy as np
import polars as pl

import streamfit
from benchmarks.groups import command
from benchmarks.harness import Figure, case, peak_megabytes
from benchmarks.text import START, written


def counted(rows):
    """The same digits whether x is called a time or not."""
    noise = np.random.default_rng(0).normal(0, 0.01, rows).cumsum()
    return pl.DataFrame({"x": (10**8 + np.arange(rows)) / 10, "y": np.round(50 + noise, 3)})


def series_in_turn(rows):
    turn, sensor = np.divmod(np.arange(rows), rows // 20)
    y = np.random.default_rng(0).integers(0, 100, rows)
    return pl.DataFrame({"x": START + 60 * turn, "y": y, "sensor": sensor})


@case
def blocks_of_time(bench):
    rows = bench.rows(20_000_000)
    path = written(bench, counted, rows)
    yield bench.race(
        f"CSV, {rows:,} rows, with intervals for dependent errors",
        lambda: streamfit.fit(path, x="x", y="y", time_unit="h").slope,
        {"the same with no time": lambda: streamfit.fit(path, x="x", y="y").slope},
        must=1 / 1.1,
    )

    points = counted(100_000).rows()

    def feed(model):
        for x, y in points:
            model.update(x, y)
        return model.slope

    yield bench.race(
        "`update`, with intervals for dependent errors",
        lambda: feed(streamfit.Accumulator(time_unit="h")),
        {"the same with no time": lambda: feed(streamfit.Accumulator())},
        must=1 / 1.15,
        per=len(points),
        runs=15,
    )

    rows = bench.rows(20_000_000)
    peak = peak_megabytes(command(written(bench, series_in_turn, rows), "-o", bench.folder / "series.csv"))
    yield Figure(f"The command, {rows // 20:,} groups of 20 times each: peak memory", peak, "MB", 2500)
