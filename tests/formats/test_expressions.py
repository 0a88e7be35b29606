import datetime as dt
import io
import random
import zoneinfo

import numpy as np
import pandas as pd
import polars as pl
import pytest

import streamfit

ROWS = """\
n,Run Time (h),site,time,flag,id
0,0.5,north,2026-02-28 23:30,true,007
1,1.5,south,2026-03-01 00:00,false,7
2,,it's,2026-03-01 09:15,true,8
3,3.5,,2026-03-02 18:00,false,9
4,4.5,Zürich,,true,10
"""


@pytest.fixture(params=["csv", "jsonl", "parquet", "pandas"])
def source(request, tmp_path):
    frame = pl.read_csv(io.StringIO(ROWS), try_parse_dates=True, schema_overrides={"id": pl.String})
    path = tmp_path / f"rows.{request.param}"
    writers = {"csv": lambda path: path.write_text(ROWS, "utf-8"), "jsonl": frame.write_ndjson}
    writers.get(request.param, frame.write_parquet)(path)
    return frame.to_pandas() if request.param == "pandas" else path


FILTERS = {
    "n >= 2 and site != 'south'": "234",
    "1 <= n < 3 OR `1` = 4": "124",
    "`Run Time (h)` > 1": "134",
    "Run Time (h) > 2 and site != 'Run Time (h)'": "34",
    "not `Run Time (h)` > 1": "0",
    "`Run Time (h)` != 1.5": "034",
    "`Run Time (h)` > 4 or n == 2": "24",
    "missing(`Run Time (h)`) | missing(site) | missing(time)": "234",
    "site in ('north', 'it''s')": "02",
    'site not in ["north"] && n % 2 == 0': "24",
    "site == 'Zu\u0308rich' or 'out' in site": "14",
    "n in (1, 3, 9)": "13",
    "n in (-1, 1 + 1)": "2",
    "id == '007'": "0",
    "id == 7": "01",
    "flag": "024",
    "flag == false": "13",
    "time >= '2026-03-01'": "123",
    "time < '2026-03-01T01:00+01:00'": "0",
    "date(time) == '2026-03-01'": "12",
    "time >= '09:15' and time < '18:00'": "2",
    "hour(time) in (0, 23) and weekday(time) > 5": "01",
    "time - '2026-03-01' > 3600 * 10": "3",
    "log(n - 1) >= 0": "234",
    "not 1 / n < 0.4": "12",
}


def test_filters(source):
    for where, rows in FILTERS.items():
        fits = streamfit.fit(source, "n", "n", by="n", where=where)
        assert "".join(fits) == rows, where
        assert fits[rows[0]].to_dict()["filtered"] == 5 - len(rows), where


def test_terms_equal_columns_worked_out_beforehand(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).uniform(-1, 9, (50_000, 3)), columns=["a", "b", "c"])
    frame.to_csv(tmp_path / "a.csv", index=False)
    with np.errstate(all="ignore"):
        ready = pd.DataFrame(
            {"p": np.log(frame.a), "q": frame.a + frame.b, "y": frame.b * frame.c, "w": frame.c**-2.0}
        )
    expected = streamfit.fit(ready[frame.b > 1], ["p", "q"], "y", weight="w")
    for source in (frame, tmp_path / "a.csv"):
        fit = streamfit.fit(source, ["log(a)", "a+b"], "b * c", weight="1/c^2", where="b > 1")
        assert (fit.names, fit.target, fit.n, fit.missing) == (
            ("log(a)", "a+b"),
            "b * c",
            expected.n,
            expected.missing,
        )
        assert [term.estimate for term in fit.terms] == pytest.approx(
            [term.estimate for term in expected.terms], 1e-11
        )


@pytest.mark.parametrize("x", ["exp(log(a))", "1 / (1 / a)", "log(a) ^ 0 * a", "1 ^ log(a) * a"])
def test_a_value_outside_the_domain_stays_missing(x):
    fit = streamfit.fit({"a": [0, 1, 2, np.inf], "y": [9, 1, 2, 9]}, x, "y")
    assert (fit.missing, fit.slope) == (2, pytest.approx(1))


def test_a_name_wins_over_an_expression_and_a_glob():
    columns = {"a": [1, 2], "b": [0, 0], "a-b": [1, 3], "t*": [0, 8], "t1": [0, 2], "e": [0, 4]}
    assert [streamfit.fit(columns, x, "t*").slope for x in ("a-b", "a - b", "2*e")] == [4, 8, 1]


def test_a_glob_takes_the_other_columns_of_numbers():
    columns = {"time": [0, 1], "t1": [0, 1], "t2": [0, 2], "type": ["a", "b"], "u": [0, 3]}
    assert [fit.target for fit in streamfit.fit(columns, "time", "t*").values()] == ["t1", "t2"]


def test_a_row_that_the_filter_drops_cannot_be_bad(tmp_path):
    columns = {"kind": ["a", "b", "a", "c"], "x": ["0", "?!", "1", "2"], "y": ["0", "1", "2", "1..2"]}
    pl.DataFrame(columns).write_csv(tmp_path / "a.csv")
    for source in (columns, tmp_path / "a.csv"):
        assert streamfit.fit(source, where="kind == 'a' and x < 5").slope == 2
        with pytest.raises(streamfit.DataError, match=r"1\.\.2"):
            streamfit.fit(source, where="kind != 'b'")


def test_large_whole_numbers_stay_exact():
    columns = {"t": [1767225600000000001 + i for i in range(4)], "y": [0, 2, 4, 9]}
    fit = streamfit.fit(columns, "t - 1767225600000000000", "y", where="t != 1767225600000000004")
    assert (fit.slope, fit.intercept) == (2, -2)
    assert streamfit.fit(columns, "t", "y", where="t > '2026-01-01 00:00:00.000000002'").n == 2


def test_a_filter_sees_unix_times_as_they_are_written():
    columns = {"t": [1000, 2000, 3000], "y": [9, 1, 2]}
    assert streamfit.fit(columns, "t", "y", time_unit="ms", where="t > 1500").slope == 1


@pytest.mark.parametrize("zone", ["UTC", "Europe/Berlin", "Australia/Lord_Howe"])
def test_parts_of_times_equal_pythons(zone):
    rng = random.Random(0)
    seconds = [rng.randrange(-(10**8), 3 * 10**9) for _ in range(150)] + [*range(1774740000, 1774750000, 900)]
    epoch = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)  # fromtimestamp knows no earlier time on Windows
    times = [(epoch + dt.timedelta(seconds=second)).astimezone(zoneinfo.ZoneInfo(zone)) for second in seconds]
    parts = {
        name: [getattr(t, name) for t in times]
        for name in ("year", "month", "day", "hour", "minute", "second")
    }
    parts |= {"week": [t.isocalendar().week for t in times], "weekday": [t.isoweekday() for t in times]}
    parts |= {
        "dayofyear": [t.timetuple().tm_yday for t in times],
        "quarter": [(t.month + 2) // 3 for t in times],
    }
    where = " and ".join(f"{name}(t) == {name}" for name in parts)
    assert streamfit.fit(parts | {"t": pd.Series(times)}, "day", "hour", where=where).n == len(times)
    assert streamfit.fit(
        parts | {"t": seconds}, "t", "hour", where=where, timezone=zone, time_unit="s"
    ).n == len(times)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (
            {"where": "n > 1 and sitte == 'a'"},
            r"character 11: there is no column 'sitte' \(did you mean 'site'",
        ),
        ({"where": "site == north"}, "put it in quotes"),
        ({"where": "n >"}, "missing at its end"),
        ({"where": "site == 'north"}, "never closes"),
        ({"where": "Run Tme (h) > 2"}, "back quotes"),
        ({"where": '"Run Time (h)" > 2'}, "back quotes"),
        ({"where": "n == 1 or 2"}, "in \\(1, 2\\)"),
        ({"where": "n + 1"}, "not a condition"),
        ({"where": "time > 2026-03-01"}, "goes in quotes"),
        ({"where": "time > '01/03/2026'"}, "such as '2026-03-01"),
        ({"where": "n > '2026-03-01'"}, "where a date"),
        ({"where": "__import__('os').system('x')"}, "filter"),
        ({"where": "(" * 500 + "n" + ")" * 500}, "nested"),
        ({"where": "+".join("n" * 3000) + " > 1"}, "nested"),
        ({"x": "lgo(n)"}, "did you mean log"),
        ({"x": "log(nn)"}, "character 5: there is no column 'nn'"),
        ({"x": "Run Tme (h)"}, r"did you mean 'Run Time \(h\)'"),
        ({"x": "n * C(site)"}, "whole of an -x"),
        ({"y": "temp*"}, "no column of numbers matches"),
        ({"weight": "time + 1"}, "cannot be weights"),
    ],
)
def test_mistakes(tmp_path, options, words):
    (tmp_path / "rows.csv").write_text(ROWS, "utf-8")
    with pytest.raises(streamfit.StreamfitError, match=words):
        streamfit.fit(tmp_path / "rows.csv", **{"x": "n", "y": "n"} | options)
