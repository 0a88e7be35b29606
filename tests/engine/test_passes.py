import csv
import io
import json
import random

import pytest

import streamfit
from streamfit.engine.passes import batches, consume
from streamfit.engine.plan import plan
from streamfit.options.reading import Reading


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr("streamfit.engine.plan.SMALLEST_PART", 1)


class Rows(list):
    def add(self, batch):
        self += zip(batch.x[0].values.tolist(), batch.y.values.tolist(), strict=True)

    merge = list.extend


@pytest.mark.parametrize("seed", range(30))
def test_any_split_gives_each_row_once_and_in_order(tmp_path, seed):
    rng = random.Random(seed)
    end = rng.choice(["\n", "\r\n", "\r"])
    notes = ["plain", "", 'say "hi"', f"two{end}lines", f"{end}7,fake,8{end}9,fake,9{end}", f"long{end}" * 40]
    rows = [(i, rng.random()) for i in range(rng.choice([12, 300]))]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator=end)
    writer.writerows([("x", "note", "y"), *((x, rng.choice(notes), y) for x, y in rows)])
    (tmp_path / "a.csv").write_bytes(text.getvalue().removesuffix(end * (seed % 2)).encode())
    planned = plan(tmp_path / "a.csv", Reading(x=("x",), y="y"))
    assert len(planned.parts(2)) > 1
    for threads in (1, 2, 7):
        assert consume(planned, Rows, threads)[0] == rows
    assert sum(batch.size for batch in batches(planned)) == len(rows)


@pytest.mark.parametrize("threads", [1, 5])
def test_the_first_bad_row_is_named_by_its_true_line(tmp_path, threads):
    lines = ["x,note,y", *(f'{i},"a\nb",{i}' for i in range(5000))]
    lines[3000] = lines[4500] = "1,c,2.3.4"
    (tmp_path / "a.csv").write_text("\n".join(lines))
    with pytest.raises(streamfit.DataError, match=r"a.csv, line 6000\b.*2\.3\.4"):
        streamfit.fit(tmp_path / "a.csv", "x", "y", threads=threads)
    fit = streamfit.fit(tmp_path / "a.csv", "x", "y", threads=threads, skip_bad=True)
    assert (fit.n, fit.bad) == (4998, 2)
    assert "line 6000" in str(fit)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_json_lines_are_split_too(tmp_path, end):
    lines = [json.dumps({"x": i, "y": 2 * i}) for i in range(3000)]
    (tmp_path / "a.jsonl").write_text(end.join(lines))
    assert streamfit.fit(tmp_path / "a.jsonl", threads=4).n == 3000
    (tmp_path / "a.jsonl").write_text(end.join(lines)[:-3])
    with pytest.raises(streamfit.DataError, match="line 3000"):
        streamfit.fit(tmp_path / "a.jsonl", threads=4)


def test_files_may_differ_in_layout_and_column_order_and_one_may_be_empty(tmp_path):
    (tmp_path / "1.csv").write_text("x,y\n1,10\n2,13\n")
    (tmp_path / "2.csv").write_text("Y;X\n17,5;3,5\n19;4\n")
    (tmp_path / "3.csv").write_text("x,y\n")
    (tmp_path / "4.csv").write_text("")
    for fit in streamfit.fit(tmp_path / "*.csv", "x", "y"), streamfit.fit(sorted(tmp_path.iterdir())):
        assert (fit.slope, fit.intercept, fit.n) == (3, 7, 4)
        assert "No rows in" in str(fit)


def test_one_file_settles_the_date_order_of_another(tmp_path):
    (tmp_path / "a.csv").write_text("day,v\n01/02/2026,1\n02/02/2026,2\n")
    (tmp_path / "b.csv").write_text("day,v\n13/02/2026,13\n")
    assert streamfit.fit(tmp_path / "*.csv", per="day").rate == pytest.approx(1, rel=1e-15)
    (tmp_path / "b.csv").write_text("day,v\n2026-02-13,13\n")
    with pytest.raises(streamfit.DataError, match=r"a.csv.*--date-order"):
        streamfit.fit(tmp_path / "*.csv")


def test_times_in_one_file_and_numbers_in_another_are_refused(tmp_path):
    (tmp_path / "a.csv").write_text("t,v\n2026-03-01T10:00:00Z,1\n")
    (tmp_path / "b.csv").write_text("t,v\n1772359201,2\n")
    with pytest.raises(streamfit.DataError, match="--time-unit"):
        streamfit.fit(tmp_path / "*.csv")
    assert streamfit.fit(tmp_path / "*.csv", time_unit="s").slope == 1


@pytest.mark.parametrize("change", [lambda path: path.write_text("x,y\n1,"), lambda path: path.unlink()])
def test_a_file_that_changes_or_vanishes_is_an_error(tmp_path, change):
    path = tmp_path / "a.csv"
    path.write_text("x,y\n" + "1,2\n" * 1000)
    planned = plan(path, Reading())
    change(path)
    with pytest.raises(OSError, match=r"a.csv( changed|: No such file|: File not found)"):
        consume(planned, Rows, 3)


def test_a_fill_value_is_pointed_out_but_an_ordinary_9999_is_not():
    x = list(range(10_000))
    y = [-9999 if i % 10 == 0 else 20 + i % 7 for i in x]
    (hint,) = streamfit.fit({"x": x, "y": y}, threads=2).to_dict()["hints"]
    assert "y is -9999 in 1,000 rows" in hint
    assert "--missing" not in str(streamfit.fit({"x": x, "y": y}, missing=-9999))
