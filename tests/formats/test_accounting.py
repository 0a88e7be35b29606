"""Known rows among titles, comments, totals and awkward labels: just those rows, and all lines counted."""

import random
from fractions import Fraction

import numpy as np
import pytest

import streamfit
from streamfit.engine import plan as planning
from streamfit.engine.passes import consume
from streamfit.engine.plan import plan
from streamfit.errors import DataError
from streamfit.options.reading import Reading

LABELS = ["north", "Average", "Total", "STD", "count", "Std 1", "overall", "Max", "#12", "Rain total", "all"]
TOTALS = ["Total", "TOTAL:", "North Total", "Total for March", "Summe", "Subtotal", "Grand Total"]


class Rows:
    def __init__(self):
        self.rows = []

    def add(self, batch):
        self.rows += zip(batch.x[0].values.tolist(), batch.y.values.tolist(), strict=True)

    def merge(self, later):
        self.rows += later.rows


@pytest.fixture
def read(tmp_path, monkeypatch):
    """The rows of some texts and the tally, from parts small enough that there are several."""
    monkeypatch.setattr(planning, "SMALLEST_PART", 20_000)

    def read(*texts, x="x", y="y", threads=2, **options):
        paths = [tmp_path / f"{place:03}.csv" for place in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_bytes(text.encode())
        found, tally = consume(plan(paths, Reading(x=(x,), y=y, **options)), Rows, threads)
        return found.rows, tally

    return read


def lines(line, *span):
    return "".join(line(i) + "\n" for i in range(*span))


def points(*span):
    return [(i, 2 * i) for i in range(*span)]


@pytest.mark.parametrize("seed", range(60))
def test_known_rows_among_other_lines(read, seed):
    rng = random.Random(seed)
    size = rng.choice([8, 60, 900, 2600, 3000, 3400, 9000])
    separator, ending = rng.choice(",;\t"), rng.choice(["\n", "\r\n"])
    order = rng.sample(range(3), 3)
    labels = rng.sample(LABELS, rng.randint(1, 4))
    if order[0] == 0 and "#12" in labels:
        labels = ["#12", "#7"]

    def line(*cells):
        return separator.join(str(cells[place]) for place in order)

    def total(label, rows):
        return line(
            label, *(float(sum(Fraction(str(v)) for v in column)) for column in zip(*rows, strict=True))
        )

    top = rng.sample(["Tank log", "# exported 2026-03-01", f"Serial{separator}12345", ""], rng.randint(0, 3))
    header = line("site", "x", "y")
    body, rows, block, passed = [], [], [], 0
    has_subtotals = rng.random() < 0.3 and not {"Total", "overall", "Rain total", "all"} & set(labels)
    for i in range(size):
        block.append((round(rng.uniform(1, 500), 2), round(rng.gauss(20, 30), 3)))
        rows.append(block[-1])
        body.append(line(labels[i * len(labels) // size] if seed % 2 else rng.choice(labels), *block[-1]))
        if i > 3 and rng.random() < 4 / size:
            other = rng.choice(["", "# paused", f"# 5{separator}6{separator}7", "Sensor restarted", header])
            body.append(other)
            passed += bool(other)
        if has_subtotals and len(block) > 2 and rng.random() < 5 / size:
            body.append(total(rng.choice(TOTALS), block))
            block, passed = [], passed + 1
    if rng.random() < 0.6:
        body.append(total(rng.choice(TOTALS), rows))
        passed += 1
    found, tally = read(ending.join([*top, header, *body]) + rng.choice(["", ending]), threads=1 + seed % 3)
    assert found == rows
    assert (tally.passed_over, tally.bad) == (passed, 0)


def test_the_report_names_what_was_passed_over(read):
    _, tally = read("g,x,y\n-,s,m\na,1,2\n# pause\nb,2,4\nc,4,8\nTotal,7,14\nBye now\n")
    assert tally.notes() == [
        "Passed over line 2 (above the readings: '-,s,m'); line 4 (a comment: '# pause'); "
        "line 7 (a total: 'Total,7,14'); and 1 more."
    ]


@pytest.mark.parametrize("size", [10, 40_000])
@pytest.mark.parametrize("place", ["top", "bottom", "bottom without a word"])
def test_a_total_wherever_it_stands(read, size, place):
    rows = lines(lambda i: f"a,{i},{2 * i}", size)
    total = f"{'Kokku' if 'word' in place else 'Total'},{size * (size - 1) // 2},{size * (size - 1)}\n"
    found, tally = read("g,x,y\n" + (total + rows if place == "top" else rows + total))
    assert (found, tally.passed_over) == (points(size), 1)
    assert tally.first_passed[0].line == (2 if place == "top" else size + 2)


def test_subtotals_above_their_rows(read):
    groups = "".join(f"{g} total,45,90\n" + lines(lambda i: f"a,{i},{2 * i}", 10) for g in "NS")
    assert read("g,x,y\nAll,90,180\n" + groups)[0] == points(10) * 2


@pytest.mark.parametrize("seed", range(10))
def test_small_numbers_under_an_ordinary_label_are_no_totals(read, seed):
    rng = random.Random(seed)
    rows = [(rng.randint(1, 5), rng.randint(1, 5)) for _ in range(300)]
    labels = ["Total", *rng.choices(["Total", "Average", "Max", "BP", "Shell", "Esso"], k=299)]
    assert (
        read("g,x,y\n" + "".join(f"{g},{x},{y}\n" for g, (x, y) in zip(labels, rows, strict=True)))[0] == rows
    )


def test_totals_need_no_word(read):
    blocks = (lines(lambda i: f"a,{i},{2 * i}", 1000) + "a region,499500,999000\n") * 20
    assert read("g,x,y\n" + blocks)[0] == points(1000) * 20
    found, tally = read("x,y\n" + lines(lambda i: f"{i},{i * i}", 10) + "45,285\n")
    assert (len(found), tally.first_passed[0].line) == (10, 12)
    doubling = [1, 1, 2, 4, 8, 16, 32]
    assert len(read("x,y\n" + "".join(f"{x},{3 * x}\n" for x in doubling))[0]) == 7


def test_leading_rows_are_not_taken_for_titles(read):
    assert read(lines(lambda i: f"{'ab' if i < 30 else i},{i},{2 * i}", 100), x="2", y="3")[0] == points(100)
    with pytest.raises(DataError, match="another separator"):
        read("x;y\n" + "1;2\n" * 50 + "x,y\n" + "1,2\n" * 5000)


def test_other_statistics_are_proved_too(read):
    y = [3.5, 1.25, 8, 2, 7.5]
    works = {"Average": np.mean, "Median": np.median, "Min": np.min, "Max": np.max, "Count": len}
    works["StDev"] = lambda values: np.std(values, ddof=1)
    closing = "".join(f"{word},{work(range(5)):.3f},{work(y):.3f}\n" for word, work in works.items())
    assert read("g,x,y\n" + lines(lambda i: f"a,{i},{y[i]}", 5) + closing)[0] == list(enumerate(y))


def test_a_total_that_does_not_add_up_is_kept_and_named(read):
    found, tally = read("brand,x,y\nShell,1,2\nBP,2,4\nTotal,5,9\nEsso,3,6\n")
    assert len(found) == 4
    assert "Kept line 4" in tally.notes()[0]


@pytest.mark.parametrize("size", [30, 12_000])
@pytest.mark.parametrize(
    ("header", "row", "later", "message"),
    [
        ("x,y", "{},{}", "\nvolts,amps\n5,1", "starts a second table"),
        ("x,y", "{},{}", "volts,amps\n5,1", "header of another table"),
        ("x,y,z", "{},{},1", "x,hum,z\n5,1,1", "starts a second table"),
        ("g,x,y", "a,{},{}", "a;5;1", "1 field where 3"),
        ("g,x,y", "a,{},{}", "a 5 1", "1 field where 3"),
        ("x,y", "{},{}", "Time (s),Flow rate\n5,1", "header of another table"),
        ("x,y", "{},{} mV", "5,1 V", "marked 'mV'"),
        ("x,y,note", "{},{},", "5,1,000,", "4 fields"),
        ("x,y,site,note", "{},{},north,ok", "5,55,1,north,ok", "5 fields"),
        ("x,y,z,note", "{},{},55,ok", "5,55,ok", "3 fields"),
        ("x,y,note", "{},{},ok", "5,1,ok6,2,ok", "5 fields"),
        ("x,y", "{},{}", "5,1,7\n" * 50_000, "3 fields"),
    ],
    ids=lambda value: value[:20],
)
def test_a_contradiction_is_refused_on_either_side_of_the_sample(read, size, header, row, later, message):
    with pytest.raises(DataError, match=message):
        read(f"{header}\n" + lines(lambda i: row.format(i, 2 * i), size) + later + "\n")


@pytest.mark.parametrize("size", [2, 500, 12_000])
def test_a_log_may_gain_a_column_under_a_new_header(read, size):
    later = lines(lambda i: f"{i},{2 * i},1", size, size + 20_000)
    found, tally = read("x,y\n" + lines(lambda i: f"{i},{2 * i}", size) + "x,y,z\n" + later)
    assert (found, tally.passed_over) == (points(size + 20_000), 1)


@pytest.mark.parametrize("ending", [",late, wet", "", ",ok,"])
def test_ids_may_start_with_a_hash(read, ending):
    text = lines(lambda i: f"#{i},{i},{2 * i}{ending if i > 9000 else ',ok'}", 12_000)
    assert read("id,x,y,note\n" + text)[0] == points(12_000)


def test_files_that_disagree(read):
    with pytest.raises(DataError, match=r"'mV' in .* but in 'V'"):
        read("x,y\n1,1 mV\n2,2 mV\n", "x,y\n4,0.004 V\n5,0.005 V\n")
    with pytest.raises(DataError, match="midnight"):
        read("x,y\n23:00:00,0\n23:30:00,1\n", "x,y\n00:00:00,2\n00:30:00,3\n")
    with pytest.raises(DataError, match="thousands separator"):
        read("x;y\n" + "1;999\n" * 20_000 + "2;1.000\n")
    assert read("x;y\n1;1.000,0\n", "x;y\n3;3.000\n")[0] == [(1, 1000), (3, 3000)]


def test_a_row_that_the_filter_drops_cannot_be_bad(read):
    text = "g,x,y\na,1,2\nb,2,4x\nb\t7,8\nb,3\nb,1,2,3,4\na,2,4\nb,9,9\nTotal,12,15\n"
    found, tally = read(text, where="g == 'a'")
    assert (found, tally.filtered + tally.passed_over, tally.bad) == (points(1, 3), 6, 0)
    with pytest.raises(DataError, match="line 3"):
        read(text, where="g == 'b'")


def test_the_filter_picks_one_kind_of_record(read):
    text = lines(lambda i: f"$GSV,3,1,12,01,40,083\n$GSV,3,2,12,01,40,083\n$GGA,{i},N,{2 * i}", 3000)
    found, tally = read(text, x="2", y="4", where="`1` == '$GGA'")
    assert (found, tally.filtered) == (points(3000), 6000)


@pytest.mark.parametrize("odd", ["", "# pause\n", "Total,{x},{y}\n", "a,1,2x\n"])
def test_many_small_files(read, odd):
    texts = ["g,x,y\n" + lines(lambda i: f"dev{i},{i},{2 * i}", 12 * k, 12 * k + 12) for k in range(80)]
    texts[50] += odd.format(x=sum(range(600, 612)), y=2 * sum(range(600, 612)))
    found, tally = read(*texts, skip_bad=True)
    assert (found, tally.passed_over + tally.bad) == (points(960), bool(odd))
    assert all("050.csv, line 14" in note for note in tally.notes(True))


@pytest.mark.parametrize(
    ("top", "row"),
    [
        ("x;y;°C\n", "{x};{y},0;5"),
        ("x,y\ns,m\n", "{x},{y}"),
        ("", '{{"x":{x},"y":{y},"ch{x}":1}}'),
        ("", '{{"x":{x},"y":{y}}}'),
    ],
)
def test_files_that_look_alike_give_what_each_would(read, top, row):
    texts = [top + lines(lambda i: row.format(x=i, y=2 * i), 5 * k, 5 * k + 5) for k in range(40)]
    assert read(*texts, "y,x\n400,200\n402,201\n")[0] == points(202)


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
def test_the_partitions_of_a_folder_are_columns(tmp_path, kind):
    import polars as pl

    for site, slope in (("north pole", 2), ("south", 3)):
        for year in (2024, 2025, 2026):
            folder = tmp_path / f"site={site.replace(' ', '%20')}" / f"year={year}"
            folder.mkdir(parents=True)
            frame = pl.DataFrame({"x": [1, 2, 3], "y": [slope * i + year for i in (1, 2, 3)]})
            getattr(frame, f"write_{kind.replace('jsonl', 'ndjson')}")(folder / f"part.{kind}")
    fits = streamfit.fit(tmp_path, "x", "y", by="site", where="year == 2025")
    assert {site: (fit.n, fit.slope) for site, fit in fits.items()} == {"north pole": (3, 2), "south": (3, 3)}
    assert streamfit.fit(tmp_path, "year", "y").slope == pytest.approx(1)
    assert streamfit.fit(tmp_path).n == 18
