"""Models match by name wherever there are names, and a file's keys meet a program's."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import streamfit
from streamfit import Accumulator, Decay, Groups, StateError, StreamfitError, UsageError, Window

FRAME = pd.DataFrame({"a": [1.0, 2, 3, 5], "b": [2.0, 1, 7, 3]})
Y = (1 + 2 * FRAME.a + 3 * FRAME.b).to_numpy()
SWAPPED = FRAME[["b", "a"]].assign(note="text")


def estimates(model):
    return [term.estimate for term in model.fit().terms]


@pytest.mark.parametrize(
    "table",
    [
        SWAPPED,
        pl.from_pandas(SWAPPED),
        pa.table(SWAPPED),
        SWAPPED.to_dict("list"),
        SWAPPED.to_dict("records"),
        SWAPPED.to_records(),
        list(SWAPPED.itertuples()),
    ],
    ids=lambda table: type(table).__name__,
)
@pytest.mark.parametrize("make", [Accumulator, lambda names: Window(9, names), lambda names: Decay(9, names)])
def test_many_rows_go_by_name(make, table):
    model = make(["a", "b"])
    model.update_many(table, Y)
    assert estimates(model) == pytest.approx([1, 2, 3])


@pytest.mark.parametrize(
    "rows",
    [
        [row for _, row in SWAPPED.iterrows()],
        list(SWAPPED.itertuples()),
        SWAPPED.to_records(),
        SWAPPED.to_dict("records"),
    ],
)
def test_one_row_goes_by_name(rows):
    model, groups = Accumulator(["a", "b"]), Groups(Accumulator(["a", "b"]))
    for row, y in zip(rows, Y, strict=True):
        model.update(row, y)
        groups.update("key", row, y)
    assert estimates(model) == estimates(groups["key"]) == pytest.approx([1, 2, 3])
    assert model.predict(rows[0]) == pytest.approx(Y[0])


def test_a_model_without_names_keeps_those_of_its_first_frame():
    model, other = Accumulator(2), Accumulator(2)
    model.update_many(FRAME[:2], Y[:2])
    model = streamfit.loads(streamfit.dumps(model))
    model.update_many(SWAPPED[2:3], Y[2:3])
    model.update(SWAPPED.iloc[3], Y[3])
    assert estimates(model) == pytest.approx([1, 2, 3])
    other.update_many(FRAME[["b", "a"]], Y)
    with pytest.raises(StateError, match="columns"):
        model.merge(other)


def test_no_other_column_stands_in_for_one_that_is_lacking():
    wrong = FRAME.rename(columns={"b": "c"})
    for call in (lambda m: m.update_many(wrong, Y), lambda m: m.update(wrong.iloc[0], 1)):
        with pytest.raises(UsageError, match="'b'"):
            call(Accumulator(["a", "b"]))
    with pytest.raises(StreamfitError, match="column 'b'"):
        Accumulator(["a", "b"]).update_many(FRAME.assign(b="text"), Y)


@pytest.fixture
def saved(tmp_path):
    def saved(text, **options):
        (tmp_path / "in.csv").write_text(text, encoding="utf-8")
        streamfit.fit(tmp_path / "in.csv", x="x", y="y", save=tmp_path / "state", **options)
        return streamfit.load(tmp_path / "state")

    return saved


def test_numbers_find_the_keys_that_a_file_spelled(saved):
    groups = saved("id,x,y\n1,1,1\n1,2,2\n2.0,1,1\n", by="id")
    groups.update_many(np.array([1, 2, 3]), [3, 2, 1], [3, 2, 1])
    groups.update(1.0, 4, 4)
    others = Groups()
    others.update(2, 3, 3)
    groups.merge(others)
    assert {key: model.n for key, model in groups.items()} == {"1": 4, "2.0": 3, "3": 1}
    assert groups[1] is groups["1"]


def test_missing_keys_are_one_group():
    groups = Groups()
    groups.update_many(np.array([np.nan, np.nan, 1.0]), [1, 2, 3], [1, 2, 3])
    groups.update(float("nan"), 3, 3)
    assert sorted(model.n for model in groups.values()) == [1, 3]


@pytest.mark.parametrize("options", [{"intercept": False}, {"ridge": 2}, {"method": "deming"}])
def test_a_loaded_model_has_the_line_of_its_fit(saved, options):
    model = saved("x,y\n1,2\n2,4\n3,5\n4,4\n5,5\n", **options)
    fit = model.fit()
    assert (model.slope, model.intercept, model.predict(7)) == (fit.slope, fit.intercept, fit.predict(7))
    assert model.slope != pytest.approx(0.6)


def test_integers_wider_than_numpy_s():
    model = Accumulator()
    model.update_many(pl.Series([2**70, 2**70 + 1, 2**70 + 2], dtype=pl.Int128), [1, 3, 5])
    assert model.slope == 2


@pytest.mark.parametrize(
    "call",
    [
        lambda: Accumulator(None),
        lambda: Accumulator(1, [2]),
        lambda: Accumulator(time_unit=["s"]),
        lambda: Accumulator(2).update({1, 2}, 3),
        lambda: Groups(max_keys="many"),
        lambda: Groups().update([1], 1, 1),
        lambda: Groups().update_many([[1]], [1], [1]),
        lambda: streamfit.loads("name.state"),
    ],
)
def test_a_wrong_type_is_our_error(call):
    with pytest.raises(StreamfitError):
        call()
