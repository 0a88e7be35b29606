"""What every model promises alike."""

import math
import pickle
from datetime import datetime

import numpy as np
import pytest

import streamfit
from streamfit import Accumulator, Decay, StreamfitError, Window
from tests.oracle import close

MODELS = {
    "accumulator": Accumulator,
    "window of rows": lambda **settings: Window(20, **settings),
    "window of time": lambda **settings: Window("20s", **settings),
    "decay by rows": lambda **settings: Decay(7, **settings),
    "decay by time": lambda **settings: Decay("7s", **settings),
}


@pytest.fixture(params=MODELS)
def make(request):
    return MODELS[request.param]


def rows(features=1, size=90):
    rng = np.random.default_rng(features)
    x = rng.normal(size=(size, features)) + 1e6
    return x, x.sum(axis=1) + rng.normal(size=size), rng.uniform(0.5, 2, size), 1.7e9 + np.arange(size)


def test_empty(make):
    model = make()
    assert (model.n, model.missing, model.sum_w, model.sum_xy) == (0, 0, 0, 0)
    assert all(map(math.isnan, (model.slope, model.intercept, model.predict(1), model.fit().r2)))
    assert "no rows" in str(model.fit())


def test_online_from_the_start(make):
    model = make()
    assert model.update(0, 0) is None
    model.update(1, 1)
    assert (model.predict(0.5), model.predict([2, 3]).tolist()) == (0.5, [2, 3])


@pytest.mark.parametrize("features", [1, 3])
def test_bulk_equals_one_by_one(make, features):
    x, y, w, t = rows(features)
    y[[5, 80]] = math.nan
    bulk, single = make(features=features), make(features=features)
    bulk.update_many(x, y, w, t)
    for row in zip(x, y, w, t, strict=True):
        single.update(*row)
        single.predict(x[0])
    assert (bulk.n, bulk.missing) == (single.n, 2)
    assert single.predict(x[0]) == close(bulk.fit().predict(x[0]))
    for ours, theirs in zip(bulk.fit().terms, single.fit().terms, strict=True):
        assert (ours.estimate, ours.stderr) == close((theirs.estimate, theirs.stderr), 1e-14)


@pytest.mark.parametrize(
    "call",
    [
        lambda model: model.update("1", 2),
        lambda model: model.update([1, 2], 2),
        lambda model: model.update(1, 2, -1),
        lambda model: model.update(1, 10**400),
        lambda model: model.update(1, datetime(2026, 1, 1)),
        lambda model: model.update_many([1, 2], [1]),
        lambda model: model.update_many([1, 2], [1, "x"]),
        lambda model: model.update_many(np.ones(2), np.ones(3)),
        lambda model: model.update_many([1, None, 2], [1, 2, 3], [1, 1, -1]),
        lambda model: model.update_many(np.ones(600_000), np.r_[np.ones(599_999), 1e200]),
        lambda model: model.update_many(np.ones(2), np.ones(2, complex)),
        lambda model: model.update_many(3, 4),
        lambda model: model.merge(3),
    ],
)
def test_a_call_that_raises_changes_nothing(make, call):
    model = make()
    model.update_many([0, 1], [0, 1])
    before = streamfit.dumps(model)
    with pytest.raises(StreamfitError) as caught:
        call(model)
    assert isinstance(caught.value, (ValueError, TypeError))
    assert streamfit.dumps(model) == before


@pytest.mark.parametrize("features", [1, 3])
def test_saved_and_pickled_models_carry_on_alike(make, features, tmp_path):
    x, y, w, t = rows(features)
    model = make(features=features)
    model.update_many(x[:50], y[:50], w[:50], t[:50])
    model.update(x[0], None, t=t[49])
    model.update(x[0], 1, t=t[49] + 1e6)
    streamfit.save(model, tmp_path / "state")
    assert b"streamfit." not in pickle.dumps(model)
    twins = [streamfit.load(tmp_path / "state"), pickle.loads(pickle.dumps(model)), model.copy()]
    for each in (model, *twins):
        each.update_many(x[50:], y[50:], w[50:], t[50:])
    for twin in twins:
        assert type(twin) is type(model)
        assert (twin.fit().to_dict(), twin.late) == (model.fit().to_dict(), model.late)


def test_a_fit_is_frozen(make):
    model = make()
    model.update_many([0, 1, 2], [0, 1, 3])
    fit = model.fit()
    before = fit.predict(5), fit.interval(5)
    model.update(3, 100)
    assert (fit.predict(5), fit.interval(5)) == before
    assert pickle.loads(pickle.dumps(fit)).interval(5) == before[1]
    with pytest.raises(AttributeError):
        fit.n = 1


def test_merging_equals_one_stream_or_is_refused(make):
    x, y, w, t = rows()
    whole, even, odd = make(), make(), make()
    if whole.spec.span and not whole.spec.timed:
        with pytest.raises(StreamfitError, match="count rows"):
            even.merge(odd)
        return
    assert (even + odd).n == 0
    whole.update_many(x, y, w, t)
    even.update_many(x[::2], y[::2], w[::2], t[::2])
    odd.update_many(x[1::2], y[1::2], w[1::2], t[1::2])
    before = streamfit.dumps(odd)
    for total in (even + odd, odd + even, make() + whole, whole + make()):
        assert total.n == whole.n
        assert (total.slope, total.sum_w, total.fit().terms[1].stderr) == close(
            (whole.slope, whole.sum_w, whole.fit().terms[1].stderr), 1e-13
        )
    assert streamfit.dumps(odd) == before
