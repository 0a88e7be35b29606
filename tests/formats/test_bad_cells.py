"""What a bad cell, a column of words or a value past the limits does to several y and to terms."""

import numpy as np
import pandas as pd
import pytest

import streamfit
from streamfit.errors import DataError, UsageError

ROWS = pd.DataFrame(
    {
        "x": ["1", "2", "3", "4", "5", "6.1.1", "7", "8", "9"],
        "a": ["1", "2.1", "2.9", "4.2", "5", "6.1", "1e200", "8.3", "9"],
        "b": ["2", "2.1.3", "6", "8.1", "9.9", "12", "14.2", "16", "1.2.3"],
        "site": list("nsnsnsnsn"),
    }
)


@pytest.fixture(params=["csv", "jsonl", "parquet", "frame"])
def source(request, tmp_path):
    path = tmp_path / "rows"
    if request.param == "csv":
        ROWS.to_csv(path, index=False)
    elif request.param == "jsonl":
        ROWS.to_json(path, orient="records", lines=True)
    elif request.param == "parquet":
        ROWS.to_parquet(path)
    return ROWS if request.param == "frame" else path


@pytest.mark.parametrize("where", [None, "x < 9"])
@pytest.mark.parametrize("ys", [["a", "b"], ["2 * a", "2 * b"]])
def test_a_bad_cell_in_one_y_leaves_the_others_their_row(source, ys, where):
    fits = streamfit.fit(source, "x", ys, skip_bad=True, where=where)
    for name, fit in fits.items():
        alone, record = streamfit.fit(source, "x", name, skip_bad=True, where=where), fit.to_dict()
        assert (fit.n, fit.slope) == (alone.n, pytest.approx(alone.slope, rel=1e-14))
        assert record["bad"] == 1
        assert sum(record[count] for count in ("n", "missing", "bad", "filtered")) == len(ROWS)
    assert "The other y keep that row" in str(fits[ys[1]])


def test_without_skip_bad_it_stops_the_fit(source):
    with pytest.raises(DataError, match=r"'b'.*2\.1\.3"):
        streamfit.fit(source, "x", ["a", "b"])


@pytest.mark.parametrize("options", [{"y": "a", "where": "site > 1"}, {"y": "a * site"}])
def test_words_where_an_expression_needs_numbers_are_refused(source, options):
    with pytest.raises(DataError, match=r"'site' holds text such as '[ns]', not numbers as '.*site.*' needs"):
        streamfit.fit(source, "x", skip_bad=True, **options)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"x": "x", "weight": "x - 1.5"}, "the weight 'x - 1.5' comes to -0.5"),
        ({"x": "x + 1e130 * (x == 1)"}, r"the term 'x \+ .*' comes to 1e\+130"),
    ],
)
def test_a_term_past_the_limits_is_named_or_skipped(options, complaint):
    rows = {"x": np.arange(1.0, 6), "y": np.arange(1.0, 6) ** 2}
    with pytest.raises(DataError, match=complaint):
        streamfit.fit(rows, y="y", **options)
    fit = streamfit.fit(rows, y="y", skip_bad=True, **options)
    assert (fit.n, fit.missing) == (4, 1)


@pytest.mark.parametrize("date", ["2026-01-10", "2026-03", "3/1/2026", "2026/3/1"])
def test_a_date_without_quotes_is_not_taken_for_arithmetic(date):
    rows = {"ts": 1.7e9 + np.arange(5.0), "y": np.arange(5.0)}
    with pytest.raises(UsageError, match="A date goes in quotes"):
        streamfit.fit(rows, "ts", "y", where=f"ts > {date}")
