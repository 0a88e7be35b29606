import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib import dates
from matplotlib.figure import Figure

import streamfit


def drawn(frame, **options):
    figure = Figure()
    streamfit.fit(frame, plot=figure.subplots(), **{"x": "x", "y": "y", **options})
    return [axes for axes in figure.axes if axes.get_visible()]


def noisy(rows):
    x = np.linspace(0, 10, rows)
    return pd.DataFrame({"x": x, "y": 3 * x + np.random.default_rng(0).uniform(-1, 1, rows)})


def test_few_rows_are_points_with_their_residuals():
    frame = noisy(40)
    top, bottom = drawn(frame)
    line = np.polyfit(frame.x, frame.y, 1)
    assert top.lines[0].get_xydata().tolist() == frame.to_numpy().tolist()
    assert top.lines[1].get_ydata() == pytest.approx(np.polyval(line, top.lines[1].get_xdata()))
    assert bottom.lines[0].get_ydata() == pytest.approx(frame.y - np.polyval(line, frame.x))
    assert (len(top.collections), top.get_ylabel(), bottom.get_xlabel()) == (2, "y", "x")


@pytest.mark.parametrize("degree", [1, 3])
def test_many_rows_are_a_density_in_which_one_outlier_is_a_dot(degree):
    frame = noisy(200_001)
    frame.loc[50_000, "y"] = 25
    top, bottom = drawn(frame, degree=degree)
    assert top.images[0].get_array().sum() == bottom.images[0].get_array().sum() == 200_001
    assert top.lines[0].get_xydata() == pytest.approx(np.array([[2.5, 25]]), abs=0.1)
    residuals = frame.y - np.polyval(np.polyfit(frame.x, frame.y, degree), frame.x)
    assert bottom.images[0].get_extent()[2:] == pytest.approx([residuals.min(), residuals.max()])


def test_times_are_dates():
    times = np.datetime64("2026-03-01T00") + np.arange(40).astype("m8[h]")
    top, _ = drawn(noisy(40).assign(x=times))
    assert top.lines[0].get_xdata() == pytest.approx(dates.date2num(times), abs=1e-8)


def test_several_x_are_drawn_against_the_fitted_value():
    frame = noisy(6000).assign(z=np.arange(6000) % 7, y=lambda f: 2 * f.x - f.z)
    top, bottom = drawn(frame, x=["x", "z"])
    assert top.images[0].get_extent() == pytest.approx([frame.y.min(), frame.y.max()] * 2)
    assert bottom.get_xlabel() == "fitted y"


def test_groups_are_the_first_few_dozen_even_if_undefined():
    frame = noisy(400).assign(g=np.arange(400) % 40 + 1)
    frame.loc[0, "g"] = 0
    tops = drawn(frame, by="g")[::2]
    assert [top.get_title("left") for top in tops] == [str(g) for g in range(36)]
    assert tops[5].lines[0].get_ydata().tolist() == frame.y[frame.g == 5].tolist()


def test_standard_input_and_names_that_stay_text(tmp_path):
    name = r"$\broken{$ <b>&"
    text = noisy(20).rename(columns={"y": name}).to_csv(index=False)
    for suffix, magic in ((".svg", b"<?xml"), (".PNG", b"\x89PNG"), (".pdf", b"%PDF")):
        call = [sys.executable, "-m", "streamfit", "fit", "-", "--plot", tmp_path / f"p{suffix}"]
        assert subprocess.run(call, input=text, text=True, capture_output=True, check=True).stderr == ""
        assert (tmp_path / f"p{suffix}").read_bytes().startswith(magic)
    assert name in [element.text for element in ElementTree.parse(tmp_path / "p.svg").iter()]


def test_a_fit_with_arrays():
    line = streamfit.Accumulator()
    line.update_many([1, 2, 3], [2, 4, 7])
    axes = streamfit.plot(line.fit(), [1, 2, 3], [2, 4, 7], Figure().subplots())
    assert axes.lines[0].get_ydata().tolist() == [2, 4, 7]


@pytest.mark.parametrize("target", ["p.txt", "absent/p.png", 5])
def test_a_wrong_target_is_refused_before_reading(target):
    with pytest.raises(streamfit.StreamfitError, match=r"picture|folder"):
        streamfit.fit("absent.csv", plot=target)
