import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import streamfit


def york(frame, **options):
    return streamfit.fit(frame, x="x", y="y", method="york", x_error="sx", y_error="sy", **options)


def points(rows, error=0.3, seed=0):
    random = np.random.default_rng(seed)
    true, sx, sy = random.uniform(0, 10, rows), *random.uniform(error / 2, 2 * error, (2, rows))
    return pd.DataFrame(
        {"x": random.normal(true, sx), "y": random.normal(2 * true + 1, sy), "sx": sx, "sy": sy}
    )


def textbook(frame):
    """The fixed-point iteration of York and others, 2004."""
    x, y, vx, vy = (column.to_numpy() for column in (frame.x, frame.y, frame.sx**2, frame.sy**2))
    slope = 2
    for _ in range(60):
        w = 1 / (vy + slope**2 * vx)
        u, v = x - np.average(x, weights=w), y - np.average(y, weights=w)
        beta = w * (u * vy + slope * v * vx)
        slope = (w * beta) @ v / ((w * beta) @ u)
    return slope, np.average(y - slope * x, weights=w)


def test_pearsons_data_with_yorks_weights(reference, tmp_path):
    folder = reference / "errors-in-x"
    expected = json.loads((folder / "answers.json").read_text())["pearson_york.csv"]["york"]
    frame = pd.read_csv(folder / "pearson_york.csv")
    text = frame.assign(sx=frame.w_x**-0.5, sy=frame.w_y**-0.5).to_csv(index=False)
    call = "-m streamfit fit - -x x -y y --method york --x-error sx --y-error sy --json"
    record = json.loads(subprocess.check_output([sys.executable, *call.split()], input=text, text=True))
    assert record["mswd"] == pytest.approx(expected["mswd"], abs=5e-10)
    for term, name in zip(record["terms"], ("intercept", "slope"), strict=True):
        assert record[name] == term["estimate"] == pytest.approx(expected[name], rel=1e-10)
        assert term["stderr"] == pytest.approx(expected[f"se_{name}"], abs=5e-10)
        scaled = term["stderr"] * record["mswd"] ** 0.5
        assert scaled == pytest.approx(expected[f"se_{name}_scaled_by_sqrt_mswd"], rel=1e-10)


@pytest.mark.parametrize(("rows", "error"), [(30, 0.3), (500, 3), (150_000, 1)])
def test_agrees_with_the_textbook_iteration(rows, error):
    frame = points(rows, error)
    fit = york(frame)
    assert (fit.slope, fit.intercept) == pytest.approx(textbook(frame), rel=1e-10)


def test_an_exact_x_gives_weighted_least_squares_even_as_a_time():
    frame = points(50).assign(sx=0.0, x=np.arange(50))
    slope, intercept = np.polyfit(frame.x, frame.y, 1, w=1 / frame.sy)
    times = np.datetime64("2026-01-01T00:00:00") + np.arange(50).astype("m8[s]")
    fit = york(frame.assign(x=times), per="hour")
    assert (fit.slope, fit.rate, fit.predict(times[0])) == pytest.approx(
        (slope, 3600 * slope, intercept), rel=1e-11
    )


def test_groups_and_missing_uncertainties():
    first, second = points(20, seed=1), points(20, seed=2)
    frame = pd.concat([first.assign(g="a"), second.assign(g="b"), second[:3].assign(g="b", sy=np.nan)])
    fits = york(frame, by="g")
    assert [fits[g].slope for g in "ab"] == pytest.approx(
        [textbook(first)[0], textbook(second)[0]], rel=1e-10
    )
    assert (fits["b"].n, fits["b"].missing) == (20, 3)


@pytest.mark.parametrize(
    ("x", "y", "word"),
    [
        ([1, 1, 1], [1, 2, 3], "vertical"),
        ([0, 1, 0, 1], [0, 0, 5, 5], "vertical"),
        ([0, 1, 0, 1], [0, 0, 1, 1], "undetermined"),
    ],
)
def test_a_line_without_a_slope(x, y, word):
    fit = york(pd.DataFrame({"x": x, "y": y, "sx": 0.1, "sy": 0.1}))
    assert word in fit.status
    assert np.isnan([fit.slope, fit.predict(1)]).all()


def test_refusals(tmp_path):
    for wrong in ({"sx": -1.0}, {"sx": 0.0, "sy": 0.0}):
        with pytest.raises(streamfit.DataError, match="standard deviations"):
            york(points(5).assign(**wrong))
    for options in ({"degree": 2}, {"weight": "sx"}, {"intercept": False}, {"save": tmp_path / "s"}):
        with pytest.raises(streamfit.UsageError, match="york"):
            york(points(5), **options)
    with pytest.raises(streamfit.UsageError, match="--y-error"):
        streamfit.fit(points(5), x="x", y="y", method="york", x_error="sx")
