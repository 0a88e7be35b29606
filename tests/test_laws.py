"""What must hold for any data: seeded, so that a failure repeats."""

import inspect
import json
import math
import random

import numpy as np
import pytest
from click.testing import CliRunner

import streamfit
from streamfit.cli import commands
from streamfit.engine import plan
from streamfit.formats.detect.layout import SAMPLE_BYTES

START = 1_767_225_600


def readings(seed, count, groups):
    rng = random.Random(seed)
    names = [rng.choice(["tank ", "Å", "a-long-name-of-a-sensor/", ""]) + str(k) for k in range(groups)]
    return [
        (START + 60 * i, rng.choice(names), None if rng.random() < 0.02 else round(rng.gauss(i / 50, 3), 3))
        for i in range(count)
    ]


def text_of(rows, form):
    if form == "jsonl":
        return "".join(json.dumps({"level": y, "time": t, "tank": k}) + "\n" for t, k, y in rows)
    order = (2, 1, 0) if form == "time last" else (0, 1, 2)
    lines = [("time", "tank", "level"), *((t, k, "" if y is None else y) for t, k, y in rows)]
    return "".join(",".join(str(line[j]) for j in order) + "\n" for line in lines)


def figures(fit):
    return pytest.approx((fit.n, fit.missing, fit.slope, fit.r2, fit.terms[1].stderr), rel=1e-12, nan_ok=True)


@pytest.mark.parametrize("form", ["time first", "time last", "jsonl"])
@pytest.mark.parametrize("seed", range(3))
def test_fit_and_watch_agree_on_the_same_bytes(tmp_path, form, seed):
    path = tmp_path / "feed"
    path.write_text(text_of(readings(seed, 500, 4), form), encoding="utf-8")
    fits = streamfit.fit(path, by="tank")
    *_, last = streamfit.watch(path, by="tank", limit=500)
    assert {series.name for series in last.series} == set(fits)
    for series in last.series:
        assert series.fit.names == fits[series.name].names == ("time",)
        assert figures(series.fit).expected == figures(fits[series.name])


@pytest.mark.parametrize("seed", range(4))
def test_threads_and_the_end_of_the_sample_change_nothing(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(plan, "SMALLEST_PART", 5000)
    body = text_of(readings(seed, 4000, 30), "time first").encode()
    results = []
    for threads, padding in [
        (1, 0),
        (2, 7),
        (3, SAMPLE_BYTES - 90),
        (7, random.Random(seed).randrange(60_000)),
    ]:
        path = tmp_path / f"{threads}.csv"
        path.write_bytes(b"# a remark\n" * (padding // 11) + b"#" + b" " * (padding % 11) + b"\n" + body)
        results.append(streamfit.fit(path, "time", "level", by="tank", threads=threads))
    for other in results[1:]:
        assert list(other) == list(results[0])
        assert all(figures(other[key]).expected == figures(fit) for key, fit in results[0].items())


@pytest.mark.parametrize("options", [{}, {"ridge": 3.0}, {"intercept": False}, {"method": "deming"}])
def test_a_row_of_the_table_equals_that_group_fitted_alone(tmp_path, options):
    options = options | {"se": "classical"}  # a model in Python does not take a name for a time
    rows = readings(1, 300, 70)
    (tmp_path / "in.csv").write_text(text_of(rows, "time first"), encoding="utf-8")
    table = streamfit.fit(tmp_path / "in.csv", by="tank", per="hour", **options).to_pandas()
    assert len(table) == len({key for _, key, _ in rows}) and table.n.min() == 1
    for row in table.itertuples():
        alone = streamfit.Accumulator("time")
        alone.update_many(*zip(*[(t, y) for t, key, y in rows if key == row.tank], strict=True))
        fit = alone.fit(per="hour", **options)
        slope = fit.terms["time"]
        assert (row.status, row.n, row.missing) == (fit.status, fit.n, fit.missing)
        found = [row.slope, row.slope_low, row.slope_high, row.intercept, row.r2, row.rate, row.rate_high]
        expected = [fit.slope, slope.low, slope.high, fit.intercept, fit.r2, fit.rate, slope.high * 3600]
        np.testing.assert_allclose(found, expected, rtol=1e-12)


@pytest.mark.parametrize("options", [[], ["--per", "day"], ["--degree", "2"]])
def test_the_records_of_a_table_are_those_of_its_fits(tmp_path, options):
    rows = [*readings(2, 200, 60), (1, 'q"\\\x07', 5), (2, 'q"\\\x07', 5), (3, 'q"\\\x07', 5)]
    (tmp_path / "in.jsonl").write_text(text_of(rows, "jsonl"))
    done = CliRunner().invoke(
        commands, ["fit", str(tmp_path / "in.jsonl"), "--by", "tank", "--json", *options]
    )
    keywords = {name[2:]: value for name, value in zip(options[::2], options[1::2], strict=True)}
    fits = streamfit.fit(tmp_path / "in.jsonl", by="tank", **keywords)
    assert done.stdout.isascii()
    records = {record["group"]["tank"]: record for record in map(json.loads, done.stdout.splitlines())}
    assert records == {key: fit.to_dict() for key, fit in fits.items()}


@pytest.mark.parametrize("name", ["fit", "curve", "watch"])
def test_python_has_a_typed_keyword_for_each_flag(name):
    function = getattr(streamfit, name)
    keywords = inspect.signature(function).parameters
    flags = {one.name for one in commands.get_command(None, name).params}
    assert flags - {"files", "sources", "as_json", "json", "http"} <= set(keywords)
    spelled_out = function.__code__.co_varnames[
        : function.__code__.co_argcount + function.__code__.co_kwonlyargcount
    ]
    typed = function.__annotations__["options"].__args__[0].__annotations__
    assert set(keywords) - {"sources", "threshold"} == {*spelled_out, *typed}


def test_t_and_f_equal_scipys():
    from scipy import special

    from streamfit.inference.terms import critical_t, p_of_f

    rng = np.random.default_rng(0)
    dof = np.append(10 ** rng.uniform(-0.3, 7, 3000), np.arange(1.0, 40))
    t = 10 ** rng.uniform(-3, 1.4, len(dof))
    np.testing.assert_allclose(p_of_f(1, dof, t * t), 2 * special.stdtr(dof, -t), rtol=1e-11)
    terms, f = rng.integers(1, 200, len(dof)), 10 ** rng.uniform(-1, 0.7, len(dof))
    np.testing.assert_allclose(p_of_f(terms, dof, f), special.fdtrc(terms, dof, f), rtol=1e-9)
    for level in (0.01, 0.5, 0.95, 0.999999):
        np.testing.assert_allclose(critical_t(dof, level), -special.stdtrit(dof, (1 - level) / 2), rtol=1e-11)
    assert critical_t(math.inf, 0.95) == pytest.approx(1.959963984540054, rel=1e-14)
