import datetime as dt
import io
import uuid
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamfit

XY = {"x": [0, 1, 0, 1], "y": [0, 2, 0, 3]}
IDS = [uuid.UUID(int=1)] * 2 + [uuid.UUID(int=2**127 + 255)] * 2


def in_duckdb(key):
    return duckdb.sql(f"select {key} as g, i % 2 as x, i % 2 * (2 + i // 2) as y from range(4) t(i)")


@pytest.mark.parametrize(
    ("source", "keys"),
    [
        (lambda: pd.DataFrame(XY).assign(g=pd.cut([1, 2, 7, 8], [0, 5, 10])), ["(0, 5]", "(5, 10]"]),
        (lambda: pd.DataFrame(XY).assign(g=pd.Categorical([1, 1, None, None])), ["1", ""]),
        (lambda: pd.DataFrame(XY).assign(g=pd.Categorical([1, 1, "a", "a"])), ["1", "a"]),
        (lambda: pd.DataFrame(XY).assign(g=IDS), list(map(str, IDS[1:3]))),
        (lambda: pd.DataFrame(XY).assign(g=[1, 1.0, "a", "a"]), ["1", "a"]),
        (lambda: pd.DataFrame(XY).assign(g=[True, True, False, False]), ["true", "false"]),
        (
            lambda: pd.DataFrame(XY).assign(g=pd.PeriodIndex(["2026Q1"] * 2 + ["2026Q2"] * 2, freq="Q")),
            ["2026Q1", "2026Q2"],
        ),
        (
            lambda: pl.DataFrame(XY).with_columns(g=pl.Series(["a", "a", None, None], dtype=pl.Categorical)),
            ["a", ""],
        ),
        (
            lambda: pl.LazyFrame(XY).with_columns(g=pl.Series([1, 1, 2**100, 2**100], dtype=pl.Int128)),
            ["1", str(2**100)],
        ),
        (lambda: pl.DataFrame(XY).with_columns(g=pl.Series(IDS, dtype=pl.Object)), list(map(str, IDS[1:3]))),
        (
            lambda: pa.table(XY | {"g": pa.array([one.bytes for one in IDS], pa.uuid())}),
            list(map(str, IDS[1:3])),
        ),
        (lambda: pa.table(XY | {"g": [b"a", b"a", b"\xff", b"\xff"]}), ["a", "ff"]),
        (lambda: pa.table(XY | {"g": pa.RunEndEncodedArray.from_arrays([2, 4], ["a", "b"])}), ["a", "b"]),
        (lambda: in_duckdb("to_days((i // 2)::int)"), ["P0M0DT0S", "P0M1DT0S"]),
    ],
)
def test_groups_of_any_type(source, keys):
    fits = streamfit.fit(source(), "x", "y", by="g")
    assert {key: fit.slope for key, fit in fits.items()} == dict(zip(keys, [2, 3], strict=True))
    assert len(fits.to_polars()) == 2


def test_one_and_one_point_zero_are_one_group_with_its_first_spelling(tmp_path):
    (tmp_path / "a.csv").write_text("g,x,y\n1,0,0\n2.0,0,0\n1.0,1,2\n1.10,0,0\n1.1,0,0\n", "utf-8")
    (tmp_path / "b.csv").write_text("g,x,y\n2,1,3\n", "utf-8")
    fits = streamfit.fit(tmp_path / "*.csv", by="g")
    assert {key: fit.n for key, fit in fits.items()} == {"1": 2, "2.0": 2, "1.10": 1, "1.1": 1}


DAY, NOON = dt.date(2026, 1, 1), dt.datetime(2026, 1, 1, 12)


@pytest.mark.parametrize(
    ("x", "options", "per_day"),
    [
        (pd.Series([DAY, NOON, DAY + dt.timedelta(1)], dtype=object), {}, 2),
        (pd.Series([NOON, -999, NOON + dt.timedelta(1)], dtype=object), {"missing": -999}, 2),
        (pd.Series([NOON, np.nan, NOON + dt.timedelta(1)], dtype=object), {}, 2),
        ([NOON, None, NOON.replace(tzinfo=dt.UTC)], {"timezone": "+12:00"}, 4),
        (pd.period_range("2026-01-05", periods=3, freq="W"), {}, 1 / 7),
        (pd.PeriodIndex(["2026-01", None, "2026-02"], freq="M"), {}, 2 / 31),
        (pd.to_timedelta([0, 6, 12], "h"), {}, 4),
        (pa.array([pa.MonthDayNano([0, d, 0]) for d in (0, 2, 4)]), {}, 0.5),
        (pa.array([0, 2**31 - 1, 1], pa.date32()), {}, 2),
    ],
)
def test_times_of_any_type(x, options, per_day):
    assert streamfit.fit({"when": x, "v": [1, 2, 3]}, per="day", **options).rate == pytest.approx(per_day)


def test_infinite_timestamps_are_missing():
    rows = "('2026-01-01', 0), ('2026-01-02', 1), ('infinity', 9), ('-infinity', 9)"
    fit = streamfit.fit(duckdb.sql(f"select t::timestamp as t, v from (values {rows}) rows(t, v)"), per="day")
    assert (fit.rate, fit.missing) == (pytest.approx(1), 2)


@pytest.mark.parametrize("years", [(1600, 1700), (2000, 2100)])
def test_old_parquet_times(tmp_path, years):
    times = [dt.datetime(year, 1, 1) for year in years]
    pq.write_table(
        pa.table({"t": times, "v": [0, 1]}), tmp_path / "a.parquet", use_deprecated_int96_timestamps=True
    )
    assert streamfit.fit(tmp_path / "a.parquet").slope == pytest.approx(
        1 / (times[1] - times[0]).total_seconds()
    )


def test_parquet_columns_of_one_name_go_by_position(tmp_path):
    pq.write_table(pa.table([[0, 1], [0, 5], [0, 7]], ["x", "v", "v"]), tmp_path / "a.parquet")
    assert [streamfit.fit(tmp_path / "a.parquet", 1, y).slope for y in (2, 3)] == [5, 7]


@pytest.mark.parametrize("y", [[Decimal("1.500"), Decimal("3.750")], pd.Series([1.5, "3,75"], dtype=object)])
def test_the_decimal_mark_is_only_for_text(y):
    assert streamfit.fit({"x": [0, 1], "y": y}, decimal=",").slope == 2.25


@pytest.mark.parametrize("lazy", [False, True])
def test_polars_columns_that_arrow_lacks(lazy):
    frame = pl.DataFrame(XY).with_columns(big=pl.col("y").cast(pl.Int128), s=pl.struct(a="y"))
    source = frame.lazy() if lazy else frame
    assert [streamfit.fit(source, "x", y).slope for y in ("y", "big", "s.a")] == [2.5] * 3


def test_chunks_whose_types_change():
    text = "id,x,y\n1,0,0\n1,1,2\n1,2,4.0\n,3,\n1,4,8\n"
    fit = streamfit.fit(pd.read_csv(io.StringIO(text), chunksize=2), "x", "y", by="id")["1"]
    assert (fit.slope, fit.n) == (2, 4)
    assert streamfit.fit([pl.DataFrame(XY), pd.DataFrame(XY)[["y", "x"]]], "x", "y").n == 8


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (lambda: pd.DataFrame(XY).assign(x=pd.Categorical([5, 6, 5, 6])), r"'x' is categorical.*C\(x\)"),
        (lambda: pl.DataFrame(XY).cast({"x": str}).cast({"x": pl.Categorical}), "'x' is categorical"),
        (lambda: pd.DataFrame(XY).assign(x=[NOON, NOON, -999, NOON]), "row 3: column 'x'"),
        (lambda: pd.DataFrame(XY).assign(x=[1j] * 4), "column 'x'"),
        (lambda: pd.DataFrame(XY).assign(x=[[1]] * 4), "column 'x'"),
        (lambda: pd.DataFrame(XY).assign(x=[0, 1e200, 0, 0]), "row 2: column 'x'"),
        (lambda: pl.Series("y", [1, 2]), "no column 'x'"),
        (lambda: {"x": 1, "y": [1]}, "column 'x'"),
        (lambda: {"x": [1, 2], "y": [1]}, "'x' has 2"),
        (lambda: pa.chunked_array([[1, 2]]), "ChunkedArray"),
        (lambda: pd.read_csv(io.StringIO("x,y\n1,1\n2,2\n3,oops\n"), chunksize=2), "column 'y'"),
        (lambda: pl.LazyFrame({"x": ["a"], "y": [1]}).cast({"x": int}), "LazyFrame"),
        (lambda: [1, 2], "cannot fit"),
    ],
)
def test_errors_are_ours_and_name_the_column(source, words):
    with pytest.raises(streamfit.StreamfitError, match=words):
        streamfit.fit(source(), "x", "y")
