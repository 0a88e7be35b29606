import csv
import io
import random
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

import streamfit
from streamfit.cli import commands


def run(text, *arguments):
    return CliRunner().invoke(commands, ["rolling", "-", *map(str, arguments)], text, catch_exceptions=False)


def table(text, *arguments):
    return list(csv.DictReader(io.StringIO(run(text, *arguments).stdout)))


def exact_slope(points):
    n, (xs, ys) = len(points), ([Fraction(value) for value in column] for column in zip(*points, strict=True))
    xy = n * sum(x * y for x, y in zip(xs, ys, strict=True)) - sum(xs) * sum(ys)
    return float(xy / (n * sum(x * x for x in xs) - sum(xs) ** 2))


@pytest.mark.parametrize(("span", "rows"), [(7, 7), ("9.9s", 50)])
def test_each_row_is_a_fresh_fit_of_its_groups_window(span, rows):
    rng = random.Random(1)
    points = [(1.7e9 + i / 10, rng.gauss(20, 1)) for i in range(70_000)]
    text = "t,v,id\n" + "".join(f"{t},{v},{i % 2}\n" for i, (t, v) in enumerate(points))
    found = table(text, "--by", "id", "--window", span)
    assert len(found) == len(points)
    assert found[0] == {"id": "0", "t": "1700000000", "v": repr(points[0][1]), "slope": "", "intercept": ""}
    for i in range(100, len(points), 1777):
        expected = exact_slope(points[i - 2 * rows + 2 : i + 1 : 2])
        assert (found[i]["id"], float(found[i]["slope"])) == (str(i % 2), pytest.approx(expected, rel=1e-14))


def test_half_life_expanding_rate_and_statistics():
    assert float(table("t,v\n0,1\n5,0\n15,0\n", "--half-life", "5s")[-1]["slope"]) == pytest.approx(-13 / 345)
    last = table("t,slope\n1,2\n2,4\n3,5\n4,4\n5,5\n", "--expanding", "--stats", "--per", "minute")[-1]
    expected = {
        "slope_input": 5,
        "slope": 0.6,
        "rate": 36,
        "r2": 0.6,
        "slope_stderr": 0.282843,
        "residual": -0.5,
    }
    assert {name: float(last[name]) for name in expected} == pytest.approx(expected, abs=1e-6)


def test_times_keep_their_nanoseconds(tmp_path):
    text = "t,v\n2026-03-01T11:00:00.000000001+01:00,1\n,5\n2026-03-01T10:00:00.000000002Z,2\n"
    times = ["2026-03-01 10:00:00.000000001Z", "", "2026-03-01 10:00:00.000000002Z"]
    assert [row["t"] for row in table(text, "--window", 2)] == times
    assert table("t,v\n2026-03-01 10:00,1\n", "--window", 2)[0]["t"] == "2026-03-01 10:00:00Z"
    run(text, "--window", 2, "-o", tmp_path / "out.parquet")
    written = pq.read_table(tmp_path / "out.parquet")
    assert written["t"].cast("int64").to_pylist() == [1772359200000000001, None, 1772359200000000002]
    assert written["slope"].to_pylist() == [None, None, 1e9]


def test_text_cannot_run_as_a_formula():
    keys = ["=1+1", "+a", "-2+3", "@SUM(A1)", "-5", 'a,"b"']
    text = io.StringIO()
    csv.writer(text).writerows([("=id", "x", "y"), *((key, 1, 2) for key in keys)])
    found = table(text.getvalue(), "--by", "=id", "--window", 2)
    assert [row["'=id"] for row in found] == ["'=1+1", "'+a", "'-2+3", "'@SUM(A1)", "-5", 'a,"b"']


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_newest_first_file_is_refused_and_the_old_output_kept(tmp_path, name):
    (tmp_path / name).write_text("old")
    result = run(
        "t,v\n" + "".join(f"{100 - i},1\n" for i in range(100)),
        "--window",
        "10s",
        "-o",
        tmp_path / name,
        "--force",
    )
    assert (result.exit_code, "backwards" in result.stderr) == (1, True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    "arguments", [[], ["--window", 5, "--half-life", 5], ["--window", "soon"], ["--window", 0]]
)
def test_wrong_calls(arguments):
    assert run("x,y\n1,2\n", *arguments).exit_code == 2


def test_a_row_of_dashes_for_units_is_no_reading():
    rows = "id,x,y\n,-,-\na,1,2\na,2,4\n"
    result = CliRunner().invoke(commands, ["rolling", "-", "--by=id", "--window=2"], input=rows)
    assert result.stdout.splitlines()[1:] == ['"a",1,2,,', '"a",2,4,2,0']


def test_batches_join_up_across_missing_rows():
    rng = np.random.default_rng(0)
    x, y = np.arange(70_000.0), rng.normal(size=70_000).round(3)
    y[rng.random(70_000) < 0.2], y[32_760:32_775], y[65_000:66_000] = np.nan, np.nan, np.nan
    found = pl.read_csv(run(pl.DataFrame({"x": x, "y": y}).write_csv(), "--window", 20).stdout_bytes)
    np.testing.assert_allclose(found["slope"], streamfit.rolling(x, y, 20, w=1.0).slope, 4e-16)


RETURNS = "date,mkt,size,ret,note\n" + "".join(
    f"2026-01-{day:02},{day % 3},{day % 2},{day % 3 * (1 if day < 10 else 4) + day % 2},n{day}\n"
    for day in range(1, 21)
)


@pytest.mark.parametrize("time", [[], ["--time", "date"]])
def test_a_duration_follows_the_date_and_not_x(time):
    found = table(
        RETURNS,
        "-x",
        "mkt",
        "-x",
        "size",
        "-y",
        "ret",
        "--window",
        "6d",
        "--keep",
        "note",
        "--min-rows",
        5,
        *time,
    )
    assert list(found[0]) == ["note", "date", "mkt", "size", "ret", "slope_mkt", "slope_size", "intercept"]
    assert [found[i]["slope_mkt"] for i in (3, 4, 8, 19)] == ["", "1", "1", "4"]


@pytest.mark.parametrize("x", ["mkt", "latency (ms)"])
def test_a_duration_asks_for_a_clock(x):
    result = run(f"{x},ret\n1,2\n2,3\n", "--window", "90d")
    assert (result.exit_code, "--time" in result.stderr) == (2, True)


def test_the_unit_in_a_name_sets_durations_and_rates():
    found = table("Year,v\n2000,0\n2001,9\n2002,2\n2003,3\n", "--window", "2y", "--per", "decade")
    assert (found[-1]["slope"], found[-1]["rate"]) == ("1", "10")


def test_a_filter_and_terms():
    result = run(
        RETURNS, "-x", "2 * mkt", "-y", "ret - size", "--expanding", "--where", "date >= '2026-01-10'"
    )
    assert result.stdout.splitlines()[0::11] == ["2 * mkt,ret - size,slope,intercept", "4,8,2,0"]
    assert "Filtered out 9 rows." in result.stderr


@pytest.mark.parametrize("library", [pd, pl])
def test_a_frame_in_groups_keeps_its_rows(library):
    frame = library.DataFrame(
        {"id": list("abababab"), "t": [0, 0, 1, 1, 2, 2, 3, 3], "v": [0, 0, 1, 5, 99, 6, 7, 9]}
    )
    nan = np.nan
    np.testing.assert_array_equal(
        streamfit.rolling(frame, "t", "v", 2, by="id").slope, [nan, nan, 1, 5, 98, 1, -92, 3]
    )
    if library is pd:
        frame.index = frame.index * 10
    lines = streamfit.rolling(frame, x="t", y="v", window=2, by="id", where="v < 50", keep="id")
    np.testing.assert_array_equal(lines.slope, [nan, nan, 1, 5, nan, 1, 3, 3])
    assert lines.to_polars()["id"].to_list() == [*"abab", "", *"bab"]
    assert lines.to_pandas().index[-1] == (70 if library is pd else 7)


def test_an_index_of_times_is_the_clock():
    frame = pd.DataFrame({"a": [1, 2, 4], "y": [0, 9, 11]}, pd.date_range("2026-01-01", periods=3))
    assert streamfit.rolling(frame, "a", "y", "2d").slope[-1] == 1
    with pytest.raises(streamfit.UsageError, match="name of a column"):
        streamfit.rolling(frame, "a", "y", 2, by=frame.a)


def test_one_and_one_point_zero_are_one_group():
    assert table("id,x,y\n1,0,0\n1.0,1,2\n", "--by", "id", "--window", 2)[1]["slope"] == "2"
