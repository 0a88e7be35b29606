import csv
import datetime
import io
import os
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from click.testing import CliRunner

import streamfit
from streamfit.cli import commands


def run(*arguments):
    return CliRunner().invoke(commands, list(map(str, arguments)))


@pytest.fixture
def fleet(tmp_path, monkeypatch):
    """Device k loses k an hour."""
    monkeypatch.chdir(tmp_path)
    lines = [f"2026-01-01 0{h}:00,d{k},{9 - k * h + h % 2}\n" for h in range(5) for k in range(300, 0, -1)]
    (tmp_path / "in.csv").write_text("time,device,charge\n" + "".join(lines))
    return ["fit", "in.csv", "--by", "device", "--per", "hour"]


@pytest.mark.parametrize(("name", "read"), [("fits.csv", pl.read_csv), ("fits.parquet", pl.read_parquet)])
def test_the_devices_that_degrade_fastest(fleet, name, read):
    assert run(*fleet, "--sort", "rate", "--top", 3, "-o", name, "--save", "state").exit_code == 0
    table = read(name)
    assert table["device"].to_list() == ["d300", "d299", "d298"]
    assert table["rate"].to_list() == pytest.approx([-300, -299, -298])
    assert (table["rate_low"] < table["rate"]).all() and table["per"][0] == "hour"
    assert run("show", "state", "--sort=-RATE", "--top", 2, "-o", name).exit_code == 0
    assert read(name)["device"].to_list() == ["d1", "d2"]


def test_groups_come_by_name_with_numbers_by_size(fleet):
    rows = list(csv.DictReader(io.StringIO(run(*fleet, "-o", "-").stdout)))
    assert [row["device"] for row in rows] == [f"d{k}" for k in range(1, 301)]


@pytest.mark.parametrize(
    "wrong", [["--sort", "speed"], ["-o", "fits.xlsx"], ["-o", "in.csv"], ["--top", "0"]]
)
def test_a_wrong_listing_is_refused_before_anything_is_saved(fleet, wrong):
    assert run(*fleet, *wrong, "--save", "state").exit_code == 2
    assert os.listdir() == ["in.csv"]


def test_a_terminal_gets_a_summary_of_very_many_groups(fleet):
    ours, theirs = os.openpty()
    subprocess.run([sys.executable, "-m", "streamfit", *fleet], stdout=theirs, check=True)
    shown = os.read(ours, 1 << 16).decode()
    os.close(ours), os.close(theirs)
    assert "first 20 of 300 groups: -o fits.csv" in shown and "from -300 to -1 per hour" in shown
    assert "d21 " not in shown and "d21 " in run(*fleet).stdout


def test_names_stay_text_in_a_spreadsheet(tmp_path):
    frame = {"n": ["=1+1", 'a"b', "é,\n"] * 2, "x": [0, 0, 0, 1, 1, 1], "y": [0, 0, 0, 1, 2, 3]}
    streamfit.fit(frame, "x", "y", by="n", output=tmp_path / "out.csv")
    table = pl.read_csv(tmp_path / "out.csv")
    assert table["n_input"].to_list() == ["'=1+1", 'a"b', "é,\n"] and table["n"].to_list() == [2, 2, 2]


@pytest.mark.parametrize(
    "keys",
    [
        pl.Series([-7, 2**62, None]),
        pl.Series([3, 10, 200], dtype=pl.UInt8),
        pl.Series([0.5, 2.0, 1e-9]),
        pl.Series([True, False, None]),
        pl.Series(["007", "more than twelve bytes", "é"]),
        pl.Series([datetime.date(2026, 1, day) for day in (1, 2, 3)]),
        pl.Series([datetime.datetime(2026, 1, day, 12) for day in (1, 2, 3)]).dt.replace_time_zone(
            "Europe/Oslo"
        ),
    ],
    ids=lambda keys: str(keys.dtype),
)
def test_group_columns_keep_their_type(keys):
    frame = pl.DataFrame({"k": pl.concat([keys, keys]), "x": [0, 0, 0, 1, 1, 1], "v": [0, 0, 0, 1, 2, 3]})
    fits = pickle.loads(pickle.dumps(streamfit.fit(frame, "x", "v", by="k")))
    table = fits.to_polars().sort("slope")
    assert table["k"].dtype == keys.dtype and table["k"].to_list() == keys.to_list()
    assert pa.table(fits).num_rows == len(fits.to_pandas()) == 3


def test_curves_terms_and_rolling_fits_are_tables():
    x = np.tile(np.arange(1.0, 9), 2)
    frame = pd.DataFrame({"k": np.repeat([1, 2], 8), "x": x, "v": np.repeat([3, 5], 8) * x**2})
    curves = streamfit.curve(frame, "a*x^n", "a=1,n=1", x="x", y="v", by="k", sort="-a").to_pandas()
    assert curves[["k", "a", "n_term"]].to_numpy() == pytest.approx(np.array([[2, 5, 2], [1, 3, 2]]))
    assert streamfit.fit(frame, "x", "v").terms.to_polars()["name"].to_list() == ["intercept", "x"]
    assert streamfit.rolling([0, 1, 2], [0, 1, 4], 2).to_polars()["slope"].to_list() == [None, 1, 3]
    groups = streamfit.Groups(streamfit.Window(3))
    groups.update_many(frame.k, frame.x, frame.v)
    assert groups.fits().to_polars().select("key", "slope").rows() == [(1, 42), (2, 70)]


def test_small_and_large_numbers_are_groups_alike():
    rng = np.random.default_rng(0)
    keys = np.append(rng.choice([-3, 0, 1, 7, 2**18 - 1, 2**18, 2**18 + 1, 2**40], 600_000), 1)
    frame = pl.DataFrame({"k": keys, "x": (x := rng.random(len(keys))), "v": keys % 1000 * x})
    table = streamfit.fit(frame, "x", "v", by="k", threads=1).to_polars().sort("k")
    assert table.select("k", "n").rows() == frame["k"].value_counts().sort("k").rows()
    assert table["slope"].to_list() == pytest.approx((table["k"] % 1000).to_list())
