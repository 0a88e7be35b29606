"""Nonlinear fits, York's line, pictures and predict, each from a CSV file."""

import numpy as np

import streamfit
from benchmarks.harness import COMMAND, Figure, case, peak_megabytes
from streamfit.cli import commands

MODEL, START = "a*exp(-x/tau) + c", {"a": 50, "tau": 10, "c": 10}


def cooling(x, a, tau, c):
    return a * np.exp(-x / tau) + c


def csv_file(bench, name, rows, columns):
    import polars as pl

    def write(path):
        pl.DataFrame(columns(np.random.default_rng(0))).write_csv(path, float_precision=5)

    return bench.file(f"{name}-{rows}.csv", write)


def cooling_file(bench, rows):
    def columns(random):
        x = np.linspace(0, 100, rows)
        return {"x": x, "y": cooling(x, 60, 25, 20) + random.normal(0, 0.5, rows)}

    return csv_file(bench, "cooling", rows, columns)


@case
def curve(bench):
    import polars as pl
    from scipy.optimize import curve_fit

    for rows, must in ((bench.rows(10_000_000), 2), (1000, 1)):
        path = cooling_file(bench, rows)

        def ours(path=path):
            return [term.estimate for term in streamfit.curve(path, MODEL, START).terms]

        def theirs(path=path):
            frame = pl.read_csv(path)
            return curve_fit(cooling, frame["x"].to_numpy(), frame["y"].to_numpy(), list(START.values()))[0]

        yield bench.race(
            f"curve, 3 parameters, {rows:,} rows", ours, {"Polars and curve_fit": theirs}, must=must
        )
    call = [*COMMAND, "curve", cooling_file(bench, bench.rows(10_000_000)), "--model", "exponential"]
    yield Figure("curve, peak memory of the command", peak_megabytes(call), "MB", 200)


@case
def york(bench):
    import polars as pl

    rows = bench.rows(5_000_000)

    def columns(random):
        x, sx, sy = random.uniform(0, 10, rows), *random.uniform(0.1, 0.4, (2, rows))
        return {"x": random.normal(x, sx), "y": random.normal(2 * x + 1, sy), "sx": sx, "sy": sy}

    path = csv_file(bench, "york", rows, columns)

    def ours():
        return streamfit.fit(path, "x", "y", method="york", x_error="sx", y_error="sy").slope

    def theirs():
        x, y, vx, vy = pl.read_csv(path).with_columns(pl.col("sx", "sy") ** 2).to_numpy().T
        slope, before = np.cov(x, y)[0, 1] / x.var(), np.inf
        while abs(slope - before) > 1e-11 * abs(slope):
            w = 1 / (vy + slope**2 * vx)
            u, v = x - w @ x / w.sum(), y - w @ y / w.sum()
            pull = w * w * (u * vy + slope * v * vx)
            slope, before = pull @ v / (pull @ u), slope
        return slope

    yield bench.race(
        f"York's line, {rows:,} rows", ours, {"Polars and York's iteration in NumPy": theirs}, digits=9
    )


@case
def plot(bench):
    import polars as pl
    from matplotlib.figure import Figure as Canvas

    rows = bench.rows(10_000_000)
    path, few = cooling_file(bench, rows), cooling_file(bench, 10_000)
    picture = bench.folder / "picture.png"

    def ours():
        return streamfit.fit(path, plot=picture).slope

    def allowed():
        streamfit.fit(few, plot=picture)
        return [streamfit.fit(path).slope for _ in range(3)][0]  # noqa: RUF015

    def theirs():
        frame = pl.read_csv(path)
        slope = frame.select(pl.cov("x", "y") / pl.var("x")).item()
        x, y = frame["x"].to_numpy(), frame["y"].to_numpy()
        figure = Canvas((8, 5.6), dpi=150)
        for axes, values in zip(figure.subplots(2), (y, y - slope * x), strict=True):
            column, row = (
                ((v - v.min()) * (n / np.ptp(v))).astype(int) for v, n in ((x, 499), (values, 219))
            )
            axes.imshow(np.bincount(row * 500 + column, minlength=110_000).reshape(220, 500), norm="log")
        figure.savefig(picture)
        return slope

    yield bench.race(f"fit --plot, {rows:,} rows", ours, {"three fits and the drawing": allowed})
    yield bench.race(f"fit --plot, {rows:,} rows", ours, {"Polars, bincount and matplotlib": theirs})
    yield Figure("fit --plot, peak memory", peak_megabytes([*COMMAND, "fit", path, "--plot", picture]), "MB")


@case
def predict(bench):
    import polars as pl
    from scipy.special import stdtrit

    rows = bench.rows(5_000_000)
    path, state, output = (
        cooling_file(bench, rows),
        bench.folder / "line.state",
        bench.folder / "predicted.csv",
    )
    fit = streamfit.fit(path, save=state)

    def first_row():
        return pl.read_csv(output, n_rows=1).select("prediction", "low", "high", "residual").row(0)

    def ours():
        commands(["predict", str(state), str(path), "-o", str(output)], standalone_mode=False)
        return first_row()

    def theirs():
        x, (first, last) = pl.col("x"), fit.ranges[0]
        line = fit.intercept + fit.slope * x
        variance = fit.residual_std**2 + fit.centre.variance + (fit.terms[1].stderr * (x - fit.centre.x)) ** 2
        reach = float(stdtrit(fit.dof, 0.975)) * variance.sqrt()
        added = {
            "prediction": line,
            "low": line - reach,
            "high": line + reach,
            "residual": pl.col("y") - line,
        }
        outside = (~x.is_between(first, last)).cast(pl.Int8)
        pl.scan_csv(path).with_columns(**added, extrapolated=outside).sink_csv(output)
        return first_row()

    yield bench.race(f"predict, {rows:,} rows to CSV", ours, {"Polars streaming": theirs}, must=1.2, digits=9)
