"""Many groups, from the command and from a frame."""

import csv
import json
import subprocess
import sys
from functools import partial

import polars as pl

import streamfit
from benchmarks.harness import COMMAND, Figure, case, peak_megabytes
from benchmarks.text import sensor, written


def many_groups(rows, each=20):
    return sensor(rows).with_columns(sensor=pl.int_range(rows) % (rows // each))


def tiny_groups(rows):
    return many_groups(rows, 4).with_columns(x=pl.int_range(rows) / 8)


def command(path, *options):
    return [*COMMAND, "fit", path, "-x", "x", "-y", "y", "--by", "sensor", *options]


@case
def tables(bench):
    rows = bench.rows(2_000_000)
    path, out = written(bench, many_groups, rows), bench.folder / "fits.csv"

    def duckdb(target):
        query = (
            f"copy (select sensor, count(*) n, regr_slope(y, x) slope, regr_intercept(y, x), regr_r2(y, x)"
            f" from '{path}' group by sensor order by sensor) to {target}"
        )
        return [sys.executable, "-c", f"import duckdb; duckdb.sql({query!r})"]

    def from_table(arguments):
        subprocess.run(arguments, check=True, stdout=subprocess.DEVNULL)
        with out.open() as table:
            return float(next(csv.DictReader(table))["slope"])

    def from_json(arguments):
        with out.open("w+") as records:
            subprocess.run(arguments, check=True, stdout=records)
            records.seek(0)
            return json.loads(next(records))["slope"]

    for label, read, ours, theirs, must in [
        ("a CSV table", from_table, ["-o", out, "--force"], f"'{out}'", 1),
        ("JSON", from_json, ["--json"], "'/dev/stdout' (format json)", 0.5),
    ]:
        yield bench.race(
            f"The command, {rows // 20:,} groups to {label}",
            partial(read, command(path, *ours)),
            {"DuckDB": partial(read, duckdb(theirs))},
            must=must,
        )
    rows = bench.rows(4_000_000)
    peak = peak_megabytes(command(written(bench, tiny_groups, rows), "-o", out, "--force"))
    yield Figure(f"The command, {rows // 4:,} groups to a CSV table: peak memory", peak, "MB", 600)


@case
def frames(bench):
    rows = bench.rows(5_000_000)
    for count in (1000, 100_000):
        numbers = pl.int_range(rows).shuffle(seed=1) % min(count, rows // 5)
        named = sensor(rows).with_columns(sensor=pl.format("s-{}", numbers))
        for label, frame in [
            ("named groups, x a time", named),
            ("named groups, x no time", named.with_columns(pl.col("x") - 1767225600)),
            ("numbered groups, x a time", named.with_columns(sensor=numbers)),
        ]:
            slope = pl.cov("x", "y") / pl.var("x")
            query = (
                frame.lazy()
                .group_by("sensor")
                .agg(slope=slope, intercept=pl.mean("y") - slope * pl.mean("x"))
            )
            yield bench.race(
                f"Polars frame, {rows:,} rows in {count:,} {label}",
                lambda f=frame: streamfit.fit(f, "x", "y", by="sensor").to_polars()["slope"].abs().mean(),
                {"Polars": lambda query=query: query.collect()["slope"].abs().mean()},
                digits=4,
            )
