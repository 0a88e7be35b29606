"""Formats other than plain CSV, the whole command, its memory, the rolling command and Dask."""

import json
import subprocess
import sys
from functools import partial

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

import streamfit
from benchmarks.harness import COMMAND, Figure, case, peak_megabytes

POLARS_SLOPE = "pl.cov('time', 'temp') / pl.var('time')"


def readings(rows, first=0):
    """Unix time at 10 Hz, and a temperature that drifts."""
    steps = np.arange(first, first + rows)
    noise = np.random.default_rng(first).normal(size=rows)
    return pl.DataFrame({"time": (17672256000 + steps) / 10, "temp": (20 + steps * 1e-6 + noise).round(3)})


def records(rows):
    rng = np.random.default_rng(1)
    sensors = pl.Series(rng.integers(0, 1000, rows)).cast(str)
    return readings(rows).with_columns(sensor="s" + sensors, hum=rng.uniform(30, 60, rows).round(1))


def csv_file(bench, usual):
    rows = bench.rows(usual)

    def write(path):
        with path.open("wb") as file:
            for first in range(0, rows, 5_000_000):
                readings(min(rows - first, 5_000_000), first).write_csv(file, include_header=not first)

    return bench.file(f"readings-{rows}.csv", write)


def ours(source):
    return lambda: streamfit.fit(source, "time", "temp").slope


def polars(scan):
    return lambda: scan().select(pl.cov("time", "temp") / pl.var("time")).collect(engine="streaming").item()


def duck(path):
    return lambda: duckdb.sql(f"select regr_slope(temp, time) from '{path}'").fetchall()[0][0]


def program(code, *arguments, **options):
    return float(subprocess.check_output([sys.executable, "-c", code, *arguments], **options))


def command(*arguments, **options):
    return json.loads(subprocess.check_output([*COMMAND, "fit", *arguments, "--json"], **options))["slope"]


@case
def parquet(bench):
    rows = bench.rows(20_000_000)
    writers = {
        "snappy": lambda path: pq.write_table(readings(rows).to_arrow(), path),
        "zstd": lambda path: readings(rows).write_parquet(path),
    }
    for codec, write in writers.items():  # the defaults of pyarrow and of Polars
        path = bench.file(f"readings-{rows}-{codec}.parquet", write)
        work = f"Parquet in {codec}, {rows:,} rows"
        yield bench.race(work, ours(path), {"DuckDB": duck(path)}, must=1.3)
        yield bench.race(
            work, ours(path), {"Polars": polars(partial(pl.scan_parquet, path))}, must=int(codec == "snappy")
        )


@case
def filter_and_term(bench):
    path = csv_file(bench, 20_000_000)

    def scan():
        kept = pl.scan_csv(path).filter(pl.col("temp") > 21)
        return kept.select(time=pl.col("temp").log(), temp="time")

    yield bench.race(
        f"CSV with `--where` and `log(x)`, {bench.rows(20_000_000):,} rows",
        lambda: streamfit.fit(path, "log(temp)", "time", where="temp > 21").slope,
        {"Polars": polars(scan)},
        must=2,
    )


@case
def json_lines(bench):
    rows = bench.rows(4_000_000)
    path = bench.file(f"records-{rows}.jsonl", lambda path: records(rows).write_ndjson(path))
    peers = {"Polars": polars(lambda: pl.scan_ndjson(path)), "DuckDB": duck(path)}
    yield bench.race(f"JSON Lines, {rows:,} rows", ours(path), peers)


@case
def json_array(bench):
    rows = bench.rows(1_000_000)
    path = bench.file(f"records-{rows}.json", lambda path: records(rows).write_json(path))
    peers = {"Polars": polars(lambda: pl.read_json(path).lazy()), "DuckDB": duck(path)}
    yield bench.race(f"JSON array, {rows:,} rows", ours(path), peers)


@case
def line_protocol(bench):
    from line_protocol_parser import parse_line

    rows = bench.rows(500_000)
    stamp = (pl.col("time") * 10).round().cast(pl.Int64) * 10**8
    line = pl.format("air,sensor={} temp={},hum={} {}", "sensor", "temp", "hum", stamp)
    path = bench.file(
        f"records-{rows}.lp",
        lambda path: records(rows).select(line).write_csv(path, include_header=False, quote_style="never"),
    )

    def parsed():
        with path.open() as file:
            points = [(point["time"] / 1e9, point["fields"]["temp"]) for point in map(parse_line, file)]
        return pl.LazyFrame(points, ["time", "temp"], orient="row")

    yield bench.race(f"Line protocol, {rows:,} rows", ours(path), {"line-protocol-parser": polars(parsed)})


@case
def arrow_and_npy(bench):
    rows = bench.rows(20_000_000)
    arrow = bench.file(f"readings-{rows}.arrow", lambda path: readings(rows).write_ipc(path))
    yield bench.race(
        f"Arrow IPC, {rows:,} rows", ours(arrow), {"Polars": polars(lambda: pl.scan_ipc(arrow))}, must=0
    )
    npy = bench.file(f"readings-{rows}.npy", lambda path: np.save(path, readings(rows).to_numpy(order="c")))

    def with_numpy():
        covariance = np.cov(np.load(npy, mmap_mode="r"), rowvar=False)
        return covariance[0, 1] / covariance[0, 0]

    yield bench.race(f".npy, {rows:,} rows", lambda: streamfit.fit(npy).slope, {"NumPy": with_numpy})


@case
def frames(bench):
    frame = readings(bench.rows(20_000_000))
    yield bench.race(f"Polars frame, {len(frame):,} rows", ours(frame), {"Polars": polars(frame.lazy)})
    table = frame.to_pandas()
    peers = {"pandas": lambda: table["time"].cov(table["temp"]) / table["time"].var()}
    yield bench.race(f"pandas frame, {len(frame):,} rows", ours(table), peers)


@case
def compressed(bench):
    plain = csv_file(bench, 5_000_000)
    for codec, suffix in (("gzip", "gz"), ("zstd", "zst")):

        def write(path, codec=codec):
            with pa.output_stream(path, codec) as stream:
                stream.write(plain.read_bytes())

        path = bench.file(f"{plain.name}.{suffix}", write)
        peers = {"Polars": polars(partial(pl.scan_csv, path)), "DuckDB": duck(path)}
        yield bench.race(f"CSV in {codec}, {bench.rows(5_000_000):,} rows", ours(path), peers)


@case
def standard_input(bench):
    path = csv_file(bench, 20_000_000)
    code = f"import sys, polars as pl; print(pl.read_csv(sys.stdin.buffer).select({POLARS_SLOPE}).item())"

    def piped(run, *arguments):
        with subprocess.Popen(["cat", path], stdout=subprocess.PIPE) as cat:
            return run(*arguments, stdin=cat.stdout)

    work = f"The command, {bench.rows(20_000_000):,} rows of CSV on a pipe"
    yield bench.race(work, lambda: piped(command, "-"), {"Polars": lambda: piped(program, code)})


@case
def whole_command(bench):
    path = csv_file(bench, 1000)
    with_statsmodels = (
        "import sys, pandas, statsmodels.api as sm; d = pandas.read_csv(sys.argv[1]);"
        "print(sm.OLS(d.temp, sm.add_constant(d.time - d.time[0])).fit().params.iloc[1])"
    )
    with_duckdb = (
        f"import duckdb; print(duckdb.sql(\"select regr_slope(temp, time) from '{path}'\").fetchall()[0][0])"
    )
    work, fit = "The whole command, 1,000 rows", lambda: command(path)
    yield bench.race(work, fit, {"pandas and statsmodels": lambda: program(with_statsmodels, path)}, must=4)
    yield bench.race(work, fit, {"DuckDB": lambda: program(with_duckdb)}, must=0.8)


@case
def rolling_command(bench):
    path = csv_file(bench, 5_000_000)
    code = """
import sys, polars as pl
x, y = pl.col("time") - 1767225600, pl.col("temp")
slope = pl.rolling_cov(x, y, window_size=100) / x.rolling_var(100)
rows = pl.scan_csv(sys.argv[1]).with_columns(slope=slope)
rows = rows.with_columns(intercept=y.rolling_mean(100) - pl.col("slope") * pl.col("time").rolling_mean(100))
getattr(rows, "sink_" + sys.argv[2].rpartition(".")[2])(sys.argv[2])
"""
    for suffix, read in (("csv", pl.read_csv), ("parquet", pl.read_parquet)):
        out = bench.folder / f"rolling.{suffix}"

        def run(*arguments, out=out, read=read):
            out.unlink(missing_ok=True)
            subprocess.run([*arguments, out], check=True, stderr=subprocess.DEVNULL)
            return read(out, n_rows=200)["slope"][150]

        yield bench.race(
            f"The rolling command, {bench.rows(5_000_000):,} rows of CSV to {suffix}",
            lambda run=run: run(*COMMAND, "rolling", path, "--window", "100", "-o"),
            {"Polars": lambda run=run: run(sys.executable, "-c", code, path)},
            must=1.2 if suffix == "csv" else 1,
        )
        out.unlink()


@case
def dask(bench):
    import dask.dataframe as dd
    from distributed import Client, LocalCluster

    path = csv_file(bench, 100_000_000)

    def with_dask():
        covariance = dd.read_csv(path).cov().compute()
        return covariance.loc["time", "temp"] / covariance.loc["time", "time"]

    on_loopback = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs=on_loopback,
        ) as cluster,
        Client(cluster) as client,
    ):
        work = f"Two Dask workers, {path.stat().st_size / 1e6:,.0f} MB of CSV"
        peers = {"dask.dataframe": with_dask}
        yield bench.race(work, lambda: streamfit.fit(path, client=client).slope, peers, must=3, runs=2)


@case
def ten_times(bench):
    for usual in (10_000_000, 100_000_000):
        path = csv_file(bench, usual)
        work = f"CSV, {path.stat().st_size / 1e6:,.0f} MB"
        yield bench.race(work, ours(path), {"Polars": polars(partial(pl.scan_csv, path))}, must=2.5)
        yield Figure(
            f"{work}: peak memory of the command", peak_megabytes([*COMMAND, "fit", path]), "MB", 100
        )
