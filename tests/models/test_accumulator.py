import inspect
import math
import threading
import tracemalloc
from datetime import UTC, datetime, timedelta, timezone
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest

import streamfit
from streamfit import Accumulator, StreamfitError
from tests.oracle import close, exact_line, exact_terms, fractions


def in_bulk(xs, ys, ws=None, **settings):
    acc = Accumulator(**settings)
    acc.update_many(xs, ys, ws)
    return acc


def one_by_one(xs, ys, ws=None, **settings):
    acc = Accumulator(**settings)
    for row in zip(xs, ys, [1.0] * len(ys) if ws is None else ws, strict=True):
        acc.update(*row)
    return acc


@pytest.fixture(params=[in_bulk, one_by_one])
def build(request):
    return request.param


@pytest.mark.parametrize("size", [10, 100])
def test_x_far_from_zero(build, size):
    acc = build(1.7e9 + np.arange(size), 2.0 * np.arange(size) + 1)
    assert (acc.slope, acc.intercept) == (2, 1 - 3.4e9)


@pytest.mark.parametrize("kind", [list, np.array, pd.Series, pl.Series, lambda x: np.array(x, np.uint64)])
def test_integers_past_two_to_the_53(build, kind):
    acc = build(kind([10**18 + i for i in range(406)]), 3 * np.arange(406) + 7)
    assert (acc.slope, acc.fit().r2, acc.predict(10**18 + 1)) == (3, 1, 10)


@pytest.mark.parametrize("dtype", ["f2", "f4", "i1", "u2", "i4", ">f8", ">i8", np.longdouble, object])
def test_any_dtype(build, dtype):
    acc = build(np.arange(30).astype(dtype), (3 * np.arange(30) + 7).astype(dtype))
    assert (acc.slope, acc.intercept) == (3, 7)


@pytest.mark.parametrize("scale", [1e-100, 1e100])
def test_tiny_and_huge(build, scale):
    x = np.arange(1, 6) * scale
    fit = build(x, 2 * x).fit()
    assert (fit.slope, fit.r2) == (2, 1)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_beyond_the_range_is_an_error(build, scale):
    x = np.arange(1, 6) * scale
    with pytest.raises(StreamfitError, match="supported range"):
        build(x, 2 * x).fit()


def test_flat_signal(build):
    acc = build(1.7e9 + 3600 * np.arange(661), [66094598367756] * 661)
    assert (acc.slope, acc.intercept, acc.fit().slope) == (0, 66094598367756, 0)


@pytest.mark.parametrize("size", [10, 1000, 3000])
def test_constant_x(build, size):
    acc = build([0.0125] * size, np.arange(size))
    assert math.isnan(acc.slope) and math.isnan(acc.predict(1.0)) and math.isnan(acc.fit().intercept)
    assert "constant" in acc.fit().status


def test_too_few_points(build):
    assert build([], []).fit().status == "no rows to fit"
    assert "too few rows" in build([1], [1]).fit().status
    term = build([0, 1], [0, 1]).fit().to_dict()["terms"][1]
    assert (term["estimate"], term["stderr"], term["p"]) == (1, None, None)


@pytest.mark.parametrize("gap", [None, math.nan, math.inf, pd.NA])
def test_half_a_row(build, gap):
    acc = build([2, 3, 3, 4, gap], [1, 2, 2, gap, 4])
    assert (acc.slope, acc.intercept, acc.n, acc.missing) == (1, -1, 3, 2)


def test_masked_values_are_missing():
    acc = in_bulk(np.ma.array([0, 1, 2], mask=[0, 0, 1]), [0, 1, 9])
    assert (acc.slope, acc.missing) == (1, 1)


def test_plain_sums(build):
    x, y, w = [1.7e9 + 0.1, 1.7e9 + 2.3, -4.0, 5.0], [0.3, 2.0, 7.5, 1.0], [1.0, 2.5, 0.1, 0.0]
    acc = build(x, y, w)
    rows = list(zip(*map(fractions, (x, y, w)), strict=True))
    expected = [
        float(sum(c * a**i * b**j for a, b, c in rows))
        for i, j in ((0, 0), (1, 0), (0, 1), (2, 0), (1, 1), (0, 2))
    ]
    assert [acc.sum_w, acc.sum_x, acc.sum_y, acc.sum_xx, acc.sum_xy, acc.sum_yy] == expected
    assert (acc.n, acc.missing) == (3, 0)


def random_rows(rng, size):
    def column():
        values = rng.normal(size=size) * 10.0 ** rng.integers(-8, 8) + rng.choice([0, 1, 1.7e9, -1e15])
        values[rng.integers(size) * rng.integers(2)] *= rng.choice([1, 1, 1e9])
        return values + np.arange(size)

    x = column()
    return x, column() + rng.choice([0, 3]) * x, rng.choice([None, 1, 20])


@pytest.mark.parametrize("seed", range(60))
def test_any_order_chunking_and_merging_is_exact(seed):
    rng = np.random.default_rng(seed)
    x, y, decades = random_rows(rng, int(rng.choice([3, 40, 1500])))
    w = None if decades is None else 10 ** rng.uniform(-decades, decades, len(x))
    slope, intercept = exact_line(x, y, w)
    # The promise: 1e-15, or 1e-26 of the data's scale for a value that cancels to almost nothing.
    scales = np.ptp(y) / np.ptp(x), abs(y).max() + abs(slope) * abs(x).max()
    expected = tuple(
        pytest.approx(value, rel=1e-15, abs=1e-26 * scale)
        for value, scale in zip((slope, intercept), scales, strict=True)
    )
    parts = [
        rng.choice([in_bulk, one_by_one])(x[rows], y[rows], None if w is None else w[rows])
        for rows in np.split(rng.permutation(len(x)), np.sort(rng.integers(len(x), size=4)))
    ]
    left = (((parts[0] + parts[1]) + parts[2]) + parts[3]) + parts[4]
    right = parts[4] + (parts[3] + (parts[2] + (parts[1] + parts[0])))
    for acc in (in_bulk(x, y, w), one_by_one(x, y, w), left, right):
        assert (acc.slope, acc.intercept) == expected
        assert (acc.fit().slope, acc.fit().intercept) == expected


def test_a_light_first_row_far_away_costs_no_digits(build):
    x, y, w = [0.0, *(1e15 + np.arange(9))], [5.0, *np.sin(np.arange(9))], [1e-45] + [1.0] * 9
    assert build(x, y, w).slope == close(exact_line(x, y, w)[0])


@pytest.mark.parametrize("seed", range(6))
def test_features_and_polynomials_are_exact(build, seed):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(60, 4)) + np.array([0, 1e6, -3, 1.7e9]), rng.normal(size=60)
    w = rng.uniform(0.1, 9, 60) if seed % 2 else None
    acc = build(x[:25], y[:25], w if w is None else w[:25], features=4) + build(
        x[25:], y[25:], w if w is None else w[25:], features=4
    )
    assert [term.estimate for term in acc.fit().terms] == close(exact_terms([[1, *row] for row in x], y, w))
    t = x[:, seed % 4]
    acc = build(t[:25], y[:25], degree=4) + build(t[25:], y[25:], degree=4)
    design = [[value**power for power in range(5)] for value in fractions(t)]
    assert [term.estimate for term in acc.fit().terms] == close(exact_terms(design, y))


def test_predicting_between_updates_equals_a_fresh_fit():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400, 5)) + 1e6
    x[:200, 3] = x[:200, 1]
    y = x @ np.arange(5) + rng.normal(size=400)
    acc = Accumulator(5)
    for row, value in zip(x, y, strict=True):
        acc.update(row, value)
        assert acc.predict(x[-1]) == close(acc.fit().predict(x[-1]), 1e-14)


def test_large_inputs_are_threaded_exact_and_not_copied():
    i = np.arange(3_000_000)
    table = np.column_stack([i, i * i % 1009]).astype(np.int32)
    table.flags.writeable = False
    tracemalloc.start()
    acc = in_bulk(table[::-1, 0], table[::-1, 1])
    assert tracemalloc.get_traced_memory()[1] < table.nbytes / 2
    tracemalloc.stop()
    n, y = len(i), table[:, 1].astype(np.int64)
    sx, sxx = n * (n - 1) // 2, (n - 1) * n * (2 * n - 1) // 6
    assert acc.slope == close(float(Fraction(n * int(i @ y) - sx * int(y.sum()), n * sxx - sx * sx)))


def test_threads_may_share_one():
    acc = Accumulator()
    x = np.arange(5000.0)

    def work():
        for i in range(60):
            acc.update_many(x, 2 * x)
            acc.update(float(i), 2.0 * i)

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (acc.n, acc.sum_x, acc.slope) == (240 * 5001, 240 * x.sum() + 4 * sum(range(60)), 2)


@pytest.mark.parametrize(
    "times",
    [
        np.datetime64("2026-03-01T00:00:00", "ns") + np.arange(5).astype("m8[ns]"),
        pd.Series(pd.date_range("2026-03-01 01:00", periods=5, freq="ns", tz="Europe/Berlin")),
    ],
)
def test_no_nanosecond_is_lost(build, times):
    acc = build(times, np.arange(5))
    assert (acc.slope, acc.intercept) == (1e9, -1772323200e9)
    assert acc.fit().predict(times[3]) == acc.predict(times[3]) == 3


def test_times_in_any_form_are_seconds_since_1970(build):
    start = datetime(2026, 3, 1, tzinfo=UTC)
    days = [start + timedelta(days=i) for i in range(3)]
    expected = exact_line([day.timestamp() for day in days], [1, 2, 4])
    forms = [days, [day.replace(tzinfo=None) for day in days], [day.date() for day in days]]
    forms += [[day.astimezone(timezone(timedelta(hours=5))) for day in days], np.array(forms[2], "M8[D]")]
    for acc in [
        *(build(x, [1, 2, 4]) for x in forms),
        build([d.timestamp() * 1000 for d in days], [1, 2, 4], time_unit="ms"),
    ]:
        assert (acc.slope, acc.intercept) == close(expected)
        assert acc.sum_x == sum(day.timestamp() for day in days)


def test_a_high_polynomial_in_time(build):
    seconds = 1772323200 + 10**7 * np.arange(30)
    y = np.sin(np.arange(30) / 5)
    fit = build(seconds.astype("M8[s]"), y, degree=10).fit()
    design = [[second**power for power in range(11)] for second in seconds.tolist()]
    assert [term.estimate for term in fit.terms] == close(exact_terms(design, y), 1e-13)


@pytest.mark.parametrize("other", [{"features": ["b"]}, {"features": 2}, {"degree": 2}, {"time_unit": "ms"}])
def test_different_records_do_not_merge(other):
    with pytest.raises(StreamfitError, match="cannot merge"):
        Accumulator().merge(Accumulator(**other))


def test_times_and_numbers_do_not_mix():
    plain = in_bulk([1], [1])
    with pytest.raises(StreamfitError, match="time"):
        plain.merge(in_bulk([datetime(2026, 1, 1)], [1]))
    with pytest.raises(StreamfitError, match="time"):
        plain.update(datetime(2026, 1, 1), 1)


def test_slope_belongs_to_a_line():
    acc = Accumulator(features=["a", "b"])
    for name in ("slope", "sum_x"):
        with pytest.raises(StreamfitError, match="terms"):
            getattr(acc, name)
    assert acc.fit().to_dict()["slope"] is None


def test_a_frame_is_matched_by_name():
    frame = pd.DataFrame({"b": [0, 0, 1, 3], "other": list("wxyz"), "a": [0, 1, 0, 2]})
    fit = in_bulk(frame, 1 + 2 * frame.a + 5 * frame.b, features=["a", "b"]).fit()
    assert [(term.name, term.estimate) for term in fit.terms] == [("intercept", 1), ("a", 2), ("b", 5)]
    assert fit.predict({"b": 1, "a": 1}) == 8


@pytest.mark.parametrize("kind", ["f8", "f4", "i8"])
@pytest.mark.parametrize("stride", [0, 1])
def test_columns_at_odd_addresses(kind, stride):
    x = np.ndarray(2000, kind, bytearray(20_000), 1, np.dtype(kind).itemsize + stride)
    x[:] = np.arange(2000)
    y = 3 * np.arange(2000.0) + 7
    acc = in_bulk(x, y)
    assert (acc.slope, acc.intercept) == (3, 7)
    assert streamfit.rolling(x, y, 10).slope[-1] == streamfit.fit({"x": x, "y": y}).slope == 3


def test_sum_merges_and_update_shows_its_signature():
    parts = [in_bulk([0, 1], [1, 3]), in_bulk([2], [5])]
    assert (sum(parts).n, sum(parts).slope, parts[0].n) == (3, 2, 2)
    assert str(inspect.signature(parts[0].update)) == "(x, y, w=1.0, t=None)"
