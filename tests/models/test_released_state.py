"""State that a release wrote must open for ever. The files are never made again."""

import json
import pickle
import shutil
from pathlib import Path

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
