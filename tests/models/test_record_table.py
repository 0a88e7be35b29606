"""A table's rows equal single models, whether a batch is sorted into runs or added row by row."""

import numpy as np
import pandas as pd
import pytest

import streamfit
from streamfit import Accumulator, DataError


def frame_of(groups, rows=6000):
    rng = np.random.default_rng(groups)
    frame = pd.DataFrame(
        {
            "key": rng.integers(0, groups, rows),
            "time": pd.to_datetime(1_700_000_000_000_000_001 + 1_000_000_007 * np.arange(rows)),
            "x": rng.normal(size=rows).astype(np.float32),
            "y": rng.normal(size=rows).cumsum(),
            "w": rng.integers(0, 4, rows) / 2,
        }
    )
    frame.loc[(frame.key == 0) | (rng.random(rows) < 0.05), "y"] = np.nan
    return frame


@pytest.mark.parametrize("groups", [4, 400])
@pytest.mark.parametrize(
    ("x", "options"),
    [(["x"], {}), (["time"], {}), (["time", "x"], {"weight": "w"}), (["x"], {"time": "time"})],
)
def test_each_group_equals_its_own_model(groups, x, options):
    frame = frame_of(groups)
    table = streamfit.fit(frame, x=x, y="y", by="key", **options)
    assert len(table) == groups
    for key, rows in list(frame.groupby("key"))[:12]:
        model = Accumulator(x)
        model.update_many(
            rows, rows.y, *(rows[options[n]] if n in options else None for n in ("weight", "time"))
        )
        ours, theirs = table[str(key)], model.fit()
        assert (ours.n, ours.missing, ours.se) == (theirs.n, theirs.missing, theirs.se)
        assert ours.figures.estimates == pytest.approx(theirs.figures.estimates, rel=1e-14, nan_ok=True)
        assert ours.figures.stderrs == pytest.approx(theirs.figures.stderrs, rel=1e-7, nan_ok=True)


@pytest.mark.parametrize("groups", [4, 400])
def test_a_refused_row_is_named(groups):
    frame = frame_of(groups)
    frame.loc[4321, ["y", "w"]] = 1.0, -1.0
    with pytest.raises(DataError, match=r"4,?32[12].*weight"):
        streamfit.fit(frame, x="x", y="y", by="key", weight="w")
