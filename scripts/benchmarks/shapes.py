"""Options and shapes of input that the kernels were not tuned to."""

from functools import partial

import numpy as np
import polars as pl

import streamfit
from benchmarks.harness import case
from benchmarks.text import polars_slope, sensor, slope, ten_columns, written

MUSTS = {"2 of 100 columns": 1.5, "quoted remarks with line breaks": 1.5, "exponents": 1.5}
MUSTS["in a running process"] = 0.5


def with_gaps(rows):
    return sensor(rows).with_columns(y=pl.when(pl.int_range(rows) % 10 > 0).then("y"))


def hundred_columns(rows):
    values = np.random.default_rng(3).normal(50, 20, (98, rows)).round(2)
    return sensor(rows).with_columns(**{f"c{number}": column for number, column in enumerate(values)})


def with_remarks(rows):
    remarks = pl.Series(["ok", 'valve "B", checked', "door open\nclosed again", ""])
    return sensor(rows).with_columns(remark=remarks.gather(np.arange(rows) % 4))


def integers(rows):
    return sensor(rows).select(x=(pl.col("x") * 1000).cast(pl.Int64), y=(pl.col("y") * 100).cast(pl.Int64))


@case
def layouts(bench):
    for label, table, usual, name, options in [
        ("a tenth of y missing", with_gaps, 10_000_000, "", {}),
        ("2 of 100 columns", hundred_columns, 500_000, "", {}),
        ("quoted remarks with line breaks", with_remarks, 5_000_000, "", {}),
        ("integers", integers, 10_000_000, "", {}),
        ("exponents", sensor, 10_000_000, "-e", {"float_scientific": True}),
        ("CRLF", sensor, 10_000_000, "-crlf", {"line_terminator": "\r\n"}),
        ("in a running process", sensor, 10_000, "", {}),
    ]:
        rows = bench.rows(usual)
        path = written(bench, table, rows, name, **options)
        peers = {"Polars": partial(polars_slope, path)}
        must = MUSTS.get(label, 1.0)
        yield bench.race(f"CSV, {rows:,} rows, {label}", partial(slope, path), peers, must=must, digits=4)


@case
def small_files(bench):
    count = bench.rows(10_000)

    def write(folder):
        folder.mkdir()
        for place, frame in enumerate(sensor(50 * count).iter_slices(50)):
            frame.write_csv(folder / f"{place:05}.csv")

    folder = bench.file(f"small-files-{count}", write)
    peers = {"Polars": partial(polars_slope, folder / "*.csv")}
    yield bench.race(f"CSV, {count:,} files of 50 rows", partial(slope, folder), peers, must=0.5, digits=4)


@case
def options(bench):
    rows = bench.rows(5_000_000)
    path = written(bench, ten_columns, rows)
    x, y = pl.col("x") - 1767225600, pl.col("y")

    def solved(columns, weight=1):
        products = [
            (weight * a * b).sum().alias(f"{i} {j}")
            for i, a in enumerate(columns)
            for j, b in enumerate([*columns, y])
        ]
        sums = np.reshape(
            pl.scan_csv(path).select(products).collect(engine="streaming").row(0), (len(columns), -1)
        )
        return np.linalg.solve(sums[:, :-1], sums[:, -1])[-1]

    one, others = x * 0 + 1, [f"other{number}" for number in range(4)]
    for label, asked, peer in [
        ("weighted", {"x": "x", "weight": "y"}, partial(solved, [one, x], y)),
        ("4 features", {"x": others}, partial(solved, [one, *map(pl.col, others)])),
        ("a cubic", {"x": "x", "degree": 3}, partial(solved, [one, x, x * x, x * x * x])),
    ]:
        yield bench.race(
            f"CSV, {rows:,} rows of 10 columns, {label}",
            lambda asked=asked: streamfit.fit(path, y="y", **asked).terms[-1].estimate,
            {"Polars": peer},
            digits=4,
        )
