"""Points and arrays that are already in memory."""

import numpy as np
import polars as pl

import streamfit
from benchmarks.harness import case


class PlainSums:
    def __init__(self):
        self.n, self.x, self.y, self.xx, self.xy = 0, 0.0, 0.0, 0.0, 0.0

    def update(self, x, y):
        self.n += 1
        self.x += x
        self.y += y
        self.xx += x * x
        self.xy += x * y

    @property
    def slope(self):
        return (self.n * self.xy - self.x * self.y) / (self.n * self.xx - self.x * self.x)


def points(size, start=0.0):
    rng = np.random.default_rng(1)
    x = start + np.arange(size) * 0.1 if start else rng.normal(size=size)
    return x, 20 + 0.5 * (x - start) + rng.normal(size=size)


def slope_of(x, y, w=None, **settings):
    model = streamfit.Accumulator(**settings)
    model.update_many(x, y, w)
    return model.fit().terms[1].estimate if settings else model.slope


def polars_slope(frame):
    x, y = pl.col("x"), pl.col("y")
    return frame.select(pl.cov(x, y) / x.var(), x.mean().alias("mean x"), y.mean().alias("mean y")).item(0, 0)


@case
def one_point(bench):
    rows = list(zip(*(column.tolist() for column in points(100_000)), strict=True))

    def feed(model):
        for x, y in rows:
            model.update(x, y)
        return model.slope

    peer = {"plain sums in Python": lambda: feed(PlainSums())}
    yield bench.race(
        "`update`, one point", lambda: feed(streamfit.Accumulator()), peer, must=3, per=len(rows), runs=15
    )

    rows = [(1.7e9 + i, 2.0 * i) for i in range(100_000)]

    def follow(model):
        for x, y in rows:
            model.update(x, y)
            slope = model.slope
        return slope

    peer = {"the same on `Accumulator`": lambda: follow(streamfit.Accumulator())}
    for kind, span in (("Window", 100), ("Window", "1h"), ("Decay", 100), ("Decay", "1h")):
        yield bench.race(
            f"`{kind}({span!r})`, update and slope",
            lambda kind=kind, span=span: follow(getattr(streamfit, kind)(span)),
            peer,
            must=1 / 3,
            per=len(rows),
            runs=7,
        )


@case
def many_points(bench):
    size = bench.rows(20_000_000)
    x, y = points(size)
    inputs = {
        "": (x, y),
        ", Unix times": points(size, 1.7e9),
        ", float32": (x.astype(np.float32), y.astype(np.float32)),
        ", int64 x": (np.arange(size) * 1000 + 10**15, y + np.arange(size)),
    }
    for label, (xs, ys) in inputs.items():
        frame = pl.DataFrame({"x": xs, "y": ys})
        yield bench.race(
            f"`update_many`, {size:,} points{label}",
            lambda xs=xs, ys=ys: slope_of(xs, ys),
            {"Polars": lambda frame=frame: polars_slope(frame)},
            must=1 if label else 2,
            digits=4,
            runs=5,
        )

    w = np.random.default_rng(2).uniform(0.5, 2, size)
    frame = pl.DataFrame({"x": x, "y": y, "w": w})
    dx, dy = (pl.col(name) - pl.col(name).dot("w") / pl.col("w").sum() for name in "xy")
    weighted = (dx * pl.col("w")).dot(dy) / (dx * pl.col("w")).dot(dx)
    yield bench.race(
        f"`update_many`, {size:,} weighted points",
        lambda: slope_of(x, y, w),
        {"Polars": lambda: frame.select(weighted).item()},
    )

    x, y = points(1000)
    yield bench.race(
        "`update_many` and slope, 1,000 points",
        lambda: [slope_of(x, y) for _ in range(500)],
        {"`np.polyfit`": lambda: [np.polyfit(x, y, 1)[0] for _ in range(500)]},
        must=10,
        per=500,
        runs=7,
    )


@case
def features(bench):
    rng = np.random.default_rng(3)
    for usual, count, must in ((1_000_000, 10, 6), (200_000, 50, 5)):
        x = rng.normal(size=(bench.rows(usual), count))
        y = x @ np.arange(1.0, count + 1) + rng.normal(size=len(x))
        design = np.column_stack([np.ones(len(x)), x])
        yield bench.race(
            f"{len(x):,} rows of {count} features",
            lambda x=x, y=y, count=count: slope_of(x, y, features=count),
            {"`np.linalg.lstsq`": lambda design=design, y=y: np.linalg.lstsq(design, y)[0][1]},
            must=must,
            runs=5,
            rest=0.15,
        )
    x, y = points(bench.rows(5_000_000))
    yield bench.race(
        f"A cubic through {len(x):,} points",
        lambda: slope_of(x, y, degree=3),
        {"`np.polyfit`": lambda: np.polyfit(x, y, 3)[2]},
    )


@case
def rolling(bench):
    x, y = points(bench.rows(2_000_000))
    frame = pl.DataFrame({"x": x, "y": y, "t": (np.arange(len(x)) * 100).astype("datetime64[ms]")})
    by_rows = pl.rolling_cov("x", "y", window_size=100) / pl.col("x").rolling_var(100)

    def ratio(mean):
        a, b = pl.col("x"), pl.col("y")
        return (mean(a * b) - mean(a) * mean(b)) / (mean(a * a) - mean(a) ** 2)

    t = frame["t"].to_numpy()
    for label, options, expression, must in (
        ("window 100", {"window": 100}, by_rows, 2),
        ("window 10 s", {"window": "10s", "t": t}, ratio(lambda c: c.rolling_mean_by("t", "10s")), 1.5),
        ("half-life 100", {"half_life": 100}, ratio(lambda c: c.ewm_mean(half_life=100)), 1.5),
    ):
        yield bench.race(
            f"`rolling`, {len(x):,} points, {label}",
            lambda options=options: streamfit.rolling(x, y, **options).slope[-1],
            {"Polars": lambda expression=expression: frame.select(expression).item(-1, 0)},
            must=must,
            runs=5,
        )
