"""Delimited text through `streamfit.fit`, beside Polars and DuckDB and beside clean CSV."""

from functools import partial

import duckdb
import numpy as np
import polars as pl

import streamfit
from benchmarks.harness import case

START = 1767225600


def sensor(rows):
    """Ten readings a second, as in 1767225600.1,20.411."""
    i = np.arange(rows)
    noise = np.random.default_rng(0).normal(0, 0.5, rows)
    return pl.DataFrame({"x": (10 * START + i) / 10, "y": np.round(20 + 5 * i / rows + noise, 3)})


def long_floats(rows):
    x, noise = np.random.default_rng(1).normal(size=(2, rows))
    return pl.DataFrame({"x": 100 * x, "y": 3 * x + noise})


def ten_columns(rows):
    rng = np.random.default_rng(2)
    names = pl.Series([f"sensor-{number}" for number in range(1000)])
    return sensor(rows).select(
        time=(pl.col("x") * 1000).round().cast(pl.Int64).cast(pl.Datetime("ms")),
        sensor=names.gather(rng.integers(0, 1000, rows)),
        x="x",
        **{f"other{number}": np.round(rng.normal(50, 20, rows), 2) for number in range(6)},
        y="y",
    )


def each_second(rows):
    return sensor(rows).with_columns(x=pl.from_epoch(START + pl.int_range(rows)))


def written(bench, table, rows, name="", **options):
    return bench.file(
        f"{table.__name__}{name}-{rows}.csv", lambda path: table(rows).write_csv(path, **options)
    )


def slope(path):
    return streamfit.fit(path, x="x", y="y").slope


def polars_slope(path):
    x, y = pl.col("x"), pl.col("y")
    sums = pl.scan_csv(path).select(cov=pl.cov(x, y), var=x.var(), x=x.mean(), y=y.mean())
    covariance, variance, *_ = sums.collect(engine="streaming").row(0)
    return covariance / variance


@case
def csv_shapes(bench):
    for table, usual, shape, must in [
        (sensor, 20_000_000, "of a Unix time and a reading", 3),
        (long_floats, 10_000_000, "of two 17-digit floats", 2.5),
        (ten_columns, 5_000_000, "2 of 10 columns", 2.2),
    ]:
        rows = bench.rows(usual)
        path = written(bench, table, rows)
        peers = {"Polars": partial(polars_slope, path)}
        yield bench.race(f"CSV, {rows:,} rows, {shape}", partial(slope, path), peers, must=must)


@case
def csv_groups(bench):
    rows = bench.rows(5_000_000)
    path = written(bench, ten_columns, rows)

    def ours():
        fits = streamfit.fit(path, x="time", y="y", by="sensor")
        return [fits[key].slope for key in sorted(fits)]

    def theirs():
        query = "select regr_slope(y, epoch(time)) from read_csv(?) group by sensor order by sensor"
        return [row[0] for row in duckdb.execute(query, [str(path)]).fetchall()]

    yield bench.race(
        f"CSV, {rows:,} rows, ISO time, 1,000 groups", ours, {"DuckDB": theirs}, must=2.5, digits=4
    )


@case
def csv_spellings(bench):
    rows = bench.rows(10_000_000)
    for label, table, name, options in [
        ("semicolons and decimal commas", sensor, "-commas", {"separator": ";", "decimal_comma": True}),
        ("every cell quoted", sensor, "-quoted", {"quote_style": "always"}),
        ("day-first dates", each_second, "-dmy", {"datetime_format": "%d.%m.%Y %H:%M:%S"}),
        (
            "month-first dates with AM and PM",
            each_second,
            "-mdy",
            {"datetime_format": "%-m/%-d/%Y %-I:%M:%S %p"},
        ),
    ]:
        path, clean = written(bench, table, rows, name, **options), written(bench, sensor, rows)
        # The dated rows are the same readings, ten times as far apart.
        stretch = 10 if table is each_second else 1
        yield bench.race(
            f"CSV, {rows:,} rows, {label}",
            lambda path=path, stretch=stretch: stretch * slope(path),
            {"clean CSV": partial(slope, clean)},
            must=0.5,
        )
