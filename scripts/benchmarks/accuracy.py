"""Correct digits of the slope, against least squares in exact fractions. Time is Unix time at 10 Hz."""

import math
from fractions import Fraction

import duckdb
import numpy as np
import polars as pl

import streamfit
from benchmarks.harness import Figure, case
from benchmarks.text import sensor


def exact_slope(x, y):
    xs, ys = ([Fraction(value) for value in column] for column in (x, y))
    n, sum_x, sum_y = len(xs), sum(xs), sum(ys)
    covariance = n * sum(a * b for a, b in zip(xs, ys, strict=True)) - sum_x * sum_y
    return covariance / (n * sum(a * a for a in xs) - sum_x**2)


def digits(work, exact, slopes):
    for name, slope in slopes.items():
        error = abs(Fraction(slope) / exact - 1) if math.isfinite(slope) else 1
        yield Figure(f"{work}: {name}", round(max(0, -math.log10(max(error, 1e-16))), 1), "digits")


@case
def whole(bench):
    frame = sensor(200_000)
    x, y = frame["x"].to_numpy(), frame["y"].to_numpy()
    slopes = {
        "streamfit": streamfit.fit(frame).slope,
        "Polars": frame.select(pl.cov("x", "y") / pl.var("x")).item(),
        "DuckDB": duckdb.sql("select regr_slope(y, x) from frame").fetchall()[0][0],
        "NumPy": np.polyfit(x, y, 1)[0],
    }
    yield from digits(f"{len(x):,} rows", exact_slope(x, y), slopes)


@case
def rolling(bench):
    frame = sensor(200_000)
    x, y, table = frame["x"].to_numpy(), frame["y"].to_numpy(), frame.to_pandas()
    last = "select regr_slope(y, x) over (order by x rows 99 preceding) from frame order by x desc limit 1"
    slopes = {
        "streamfit": streamfit.rolling(x, y, 100).slope[-1],
        "Polars": frame.select(pl.rolling_cov("x", "y", window_size=100) / pl.col("x").rolling_var(100))[
            -1, 0
        ],
        "DuckDB": duckdb.sql(last).fetchall()[0][0],
        "pandas": (table.x.rolling(100).cov(table.y) / table.x.rolling(100).var()).iloc[-1],
    }
    yield from digits("The last window of 100 rows", exact_slope(x[-100:], y[-100:]), slopes)
