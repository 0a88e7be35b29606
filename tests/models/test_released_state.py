"""State that a release wrote must open for ever. The files are never made again."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import streamfit
from streamfit.cli import commands

SAVED = Path(__file__).parent / "saved" / "format-1"
EXPECTED = json.loads((SAVED / "expected.json").read_text())


def assert_holds(found, expected):
    """Later releases may add fields."""
    if isinstance(expected, dict):
        for name, value in expected.items():
            assert_holds(found[name], value)
    elif isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_holds(*pair)
    else:
        assert found == (pytest.approx(expected, rel=1e-11) if isinstance(expected, float) else expected)


def records(*arguments):
    done = CliRunner().invoke(commands, [*map(str, arguments), "--json"])
    assert done.exit_code == 0, done.output
    return [json.loads(line) for line in done.stdout.splitlines()]


@pytest.mark.parametrize("name", EXPECTED["states"])
def test_state_shows_what_it_showed(name, tmp_path):
    streamfit.save(streamfit.load(SAVED / f"{name}.state"), tmp_path / "again.state")
    for path in (SAVED / f"{name}.state", tmp_path / "again.state"):
        assert_holds(records("show", path), EXPECTED["states"][name])


@pytest.mark.parametrize("name", EXPECTED["pickles"])
def test_a_pickle_gives_the_fit_that_it_gave(name):
    model = pickle.loads((SAVED / f"{name}.pickle").read_bytes())
    model = getattr(model, "accumulator_", None) or getattr(model, "_model", model)
    fits = model.fits().values() if isinstance(model, streamfit.Groups) else [model.fit()]
    for fit, expected in zip(fits, EXPECTED["pickles"][name], strict=True):
        assert [*filter(None, fit.group.values())] == [*expected["group"].values()]
        assert_holds(fit.to_dict(), expected | {"group": {}})


@pytest.mark.parametrize("name", EXPECTED["watch"])
def test_a_killed_watch_resumes_with_its_journal(name, tmp_path):
    for suffix in ("", ".journal"):
        shutil.copy(SAVED / f"watch-{name}.state{suffix}", tmp_path / f"feed.state{suffix}")
    options, series = EXPECTED["watch"][name]["options"], EXPECTED["watch"][name]["series"]
    keywords = {k.lstrip("-").replace("-", "_"): v for k, v in zip(options[::2], options[1::2], strict=True)}
    keywords |= {"outliers": 5} if "outliers" in keywords else {}
    with streamfit.watch(listen="tcp://127.0.0.1:0", state=tmp_path / "feed.state", **keywords) as feed:
        pass
    found = {one.name: one for one in feed.latest().series}
    assert len(found) == series
    for k in range(series):
        one = found[f"t{k}"]
        assert one.counts.rows == 8
        if name == "plain":
            assert one.fit.slope * 60 == pytest.approx(-(k + 1) / 4 + 1 / 168, rel=1e-13)
    assert {model.n for model in streamfit.load(tmp_path / "feed.state").values()} == {8}


SECOND = SAVED.with_name("format-2")


@pytest.mark.parametrize(("name", "expected"), json.loads((SECOND / "expected.json").read_bytes()).items())
def test_format_2_keeps_its_blocks_of_time(name, expected):
    model = streamfit.load(SECOND / f"{name}.state")
    fits = model.fits().values() if name == "groups" else [model.fit()]
    for fit, known in zip(fits, expected, strict=True):
        assert (fit.n, fit.se) == (known["n"], known["se"])
        np.testing.assert_allclose(
            [(term.estimate, term.stderr) for term in fit.terms], known["terms"], rtol=1e-8
        )


def test_format_1_takes_rows_and_merges_and_says_that_it_is_classical():
    old = streamfit.load(SAVED / "line.state")
    t = old.fit().ranges[0][1] + 60 * np.arange(1.0, 5001)
    y = old.predict(t) + np.random.default_rng(0).normal(size=len(t)).cumsum()
    new, grown = old.blank(), old.copy()
    for model in (new, grown):
        model.update_many(t, y)
    assert new.fit().se == "serial"
    for model in (grown, old + new, new + old, streamfit.loads(streamfit.dumps(grown))):
        assert (model.n, model.fit().se) == (old.n + len(t), "classical")
        assert model.slope == pytest.approx(grown.slope, rel=1e-14)
        assert "intervals are classical" in repr(model.fit()) and "format 1" in repr(model.fit())


def test_a_decay_of_format_1_widens_once_its_old_rows_have_faded():
    model = pickle.loads((SAVED / "decay-rows.pickle").read_bytes())
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(5000, len(model.names))), rng.normal(size=5000).cumsum()
    model.update_many(x[:2], y[:2], t=[0, 1])
    assert model.fit().se == "classical"
    model.update_many(x, y, t=np.arange(2, 5002))
    assert model.fit().se == "serial"
