import pickle

import numpy as np
import pytest

from streamfit import Accumulator, Groups, StreamfitError, Window
from tests.oracle import close, exact_line


def test_each_key_has_its_own_exact_fit():
    rng = np.random.default_rng(0)
    keys, x, y = rng.choice(["a", "b", "c"], 300), 1.7e9 + np.arange(300), rng.normal(size=300)
    bulk, single = Groups(Window(20)), Groups(Window(20))
    bulk.update_many(keys, x, y)
    for row in zip(keys.tolist(), x, y, strict=True):
        single.update(*row)
    for key in "abc":
        assert (
            bulk[key].slope
            == single[key].slope
            == close(exact_line(x[keys == key][-20:], y[keys == key][-20:])[0])
        )


def test_a_group_that_cannot_be_fitted_does_not_stop_the_others():
    groups = Groups()
    groups.update_many(list("aabcc"), [0, 1, 0, 1e-200, 2e-200], [0, 2, 0, 1, 2])
    fits = groups.fits()
    assert (fits["a"].slope, fits["a"].to_dict()["group"]) == (2, {"key": "a"})
    assert "too few" in fits["b"].status and "range" in fits["c"].status


@pytest.mark.parametrize("bulk", [False, True])
@pytest.mark.parametrize("rule", [{"max_keys": 2}, {"idle": 3}, {"idle": "2s"}])
def test_the_stalest_key_is_evicted(rule, bulk):
    groups, keys = Groups(**rule), list("abacaca")
    if bulk:
        groups.update_many(keys, range(7), range(7))
    for t, key in enumerate([] if bulk else keys):
        groups.update(key, t, t)
    assert (sorted(groups), groups.evicted, groups["a"].n) == (["a", "c"], 1, 4)


def test_one_wild_time_evicts_nobody_but_the_clock_does():
    groups = Groups(Window("10s"), idle="1min")
    for key, t in (("a", 1), ("b", 2), ("a", 1e9), ("a", 3), ("a", 50)):
        groups.update(key, t, 0)
    assert sorted(groups) == ["a", "b"]
    groups.advance(100)
    assert list(groups) == ["a"]


def test_groups_save_and_merge():
    left, right = Groups(max_keys=5), Groups(max_keys=5)
    left.update_many([("a", 1), 7], [0, 0], [0, 1])
    right.update_many([("a", 1), "new"], [1, 1], [3, 1])
    total = pickle.loads(pickle.dumps(left + right))
    assert (list(total), total["a", 1].slope, total.max_keys) == ([("a", 1), 7, "new"], 3, 5)
    assert (left.n, right.n) == (2, 2)
    with pytest.raises(StreamfitError, match="degree"):
        left.merge(Groups(Accumulator(degree=2)))


def test_a_refused_row_makes_no_key():
    groups = Groups()
    with pytest.raises(StreamfitError):
        groups.update("a", 1, 1, -1)
    with pytest.raises(StreamfitError):
        groups.update_many(["a"], [1], [1], [-1])
    assert not groups


def test_one_wild_time_keeps_no_idle_key_alive():
    groups = Groups(idle="1h")
    for key, t in [("a", 0), ("a", 1), ("wild", 4e9), *((j, 600 * j) for j in range(100))]:
        groups.update(key, t, 1)
    assert list(groups) == list(range(91, 100))


@pytest.mark.parametrize("unit", ["ns", "s", "D"])
def test_numpys_times_are_the_same_keys_one_by_one_and_in_bulk(unit):
    groups, days = Groups(), np.array(["2026-01-01"] * 2, f"M8[{unit}]")
    groups.update_many(days, [1, 2], [1, 2])
    groups.update(days[0], 3, 3)
    assert [model.n for model in groups.values()] == [3]


def test_a_late_key_that_cannot_be_one_changes_nothing():
    groups, size = Groups(), 150_000
    with pytest.raises(TypeError, match="list"):
        groups.update_many(["a"] * (size - 1) + [[1]], np.arange(size), np.arange(size))
    assert not groups
