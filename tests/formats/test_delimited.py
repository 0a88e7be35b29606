"""Layouts and the decoder, held to Python's csv module and to tables whose values are known."""

import csv
import io
import itertools
import json
import pickle
import random
from datetime import UTC, datetime

import numpy as np
import pytest

from streamfit.errors import DataError
from streamfit.formats.decoder import LineError
from streamfit.formats.detect.layout import SAMPLE_BYTES, Layout, NoRowsYet, detect_layout
from streamfit.formats.detect.separators import split
from streamfit.formats.text.delimited import settle_date_order
from streamfit.limits import MAX_ROW_BYTES
from streamfit.options.reading import Reading

POINTS = [(1, 20.5), (2, 21.25), (3, -4)]
NOON = datetime(2024, 3, 15, 12, tzinfo=UTC).timestamp()
TIMED = [(NOON, 20.5), (NOON + 60, 21.25)]


def drain(decoder, pieces):
    """The rows as tuples of x (times in seconds), y and any key, with None for what is missing."""
    rows = []
    for piece in [*pieces, None]:
        for batch in decoder.finish() if piece is None else decoder.feed(piece):
            columns = [(c.values / (1e9 if c.is_time else 1)).tolist() for c in batch.numbers]
            keys = [] if batch.codes is None else [[batch.keys[code] for code in batch.codes]]
            rows += [tuple(v if v == v else None for v in row) for row in zip(*columns, *keys, strict=True)]
    return rows


def decode(text, x=None, y=None, **options):
    data = text.encode() if isinstance(text, str) else text
    request = Reading(x=(x,) if x else (), y=y, **options)
    layout = detect_layout(data[:SAMPLE_BYTES], request, len(data) <= SAMPLE_BYTES)
    decoder = Layout.decoder(pickle.loads(pickle.dumps(settle_date_order(layout, lambda: [data]))), "in.csv")
    return drain(decoder, [data]), decoder


@pytest.mark.parametrize(
    "text",
    [
        "x,y\n1,20.5\n2,21.25\n3,-4",
        "x;y\r\n1;20,5\r\n2;21,25\r\n3;-4\r\n",
        "x\ty\r1\t20,5\r2\t21,25\r3\t-4\r",
        "x | y\n--|---\n1 | 20.5\n2 | 21.25\n3 | -4\n",
        "| x | y |\n|---|---|\n| 1 | 20.5 |\n| 2 | 21.25 |\n| 3 | -4 |\n",
        "   x      y\n   1  20.50 \n   2  21.25\n   3     -4\n",
        "x y\n1 20,5\n2 21,25\n3 -4\n",
        "x\ty\n1\t\t20.5\n2\t21.25\n3\t\t-4\n",
        '"x", "y"\n"1", "20,5"\n"2", "21,25"\n"3", "-4"\n',
        "x,y,\n1,20.5,\n2,21.25,,,\n\n,,\n3,-4\n\x1a",
        "x,y\n1,20.5,\n2,21.25,\n3,-4,\n",
        "\ufeffX , Y\n1,20.5\n2,21.25\n3,-4\n",
        "Tank log, March\nSerial,12345\n\nx,y\ns,m3/h\n1,20.5\n2,21.25\n3,-4\n",
        "Export,,\nSite:,52.1,4.3\n,,\nid,x,y\n7,1,20.5\n8,2,21.25\n9,3,-4\n",
        "sep=;\nx;y\n[s];[°C]\n1;20.5\n2;21.25\n3;-4\n",
        '# made by "hand, in 2024\n# x,y\n1,20.5\n# pause, "then on\n2,21.25\n#end\n3,-4\n',
        "# x y\n1 20.5\n2 21.25\n3 -4\n",
        "Log 7\nx,y\n1,20.5\n\ufeffLog 7\nx,y\n2,21.25\nX,Y\n3,-4\n",
        "x,y\nBooting v1.2\n1,20.5\nSensor lost, trying again\n2,21.25\n3 sensors found\n3,-4\n",
        "x,y\n1,20.5\n2,21.25\n3,-4\nTotal,37.75\n",
        "id,x,y\n1,1,20.5\n2,2,21.25\nSubtotal,3,41.75\n3,3,-4\nAverage:,2,12.58\n",
        "id,site,x,y\n1,a,1,20.5\n2,b,2,21.25\n3,c,3,-4\n,TOTAL,6,37.75\n",
        "site,x,y\nMax,1,20.5\nTotal Station,2,21.25\nc,3,-4\nTotal (3 rows),6,37.75\n",
        "id,x,y\n1,1,20.5\n2,2,21.25\n3,3,-4\n,6,37.75\n",
        'x,y,note\n1,20.5,5" pipe\n2,21.25,"two\nlines, ""quoted"""\n3,-4,well, fine\n',
        'x,note,y\n1,"open,20.5\n2,fine,21.25\n3,"again,-4\n9,"shut",\n',
        "x,y,note\n1,20.5\n2,21.25,checked\n3,-4\n",
        "x,y,note\n1,20.5\n2,21.25\n3,-4\n",
        "id,x,y\n#1,1,20.5\n#2,2,21.25\n#3,3,-4\n",
        "x,y\n1 s,20.5 kg\n2 s,21.25 kg\n3 s,-4 kg\n",
        "x y\n1 20.5 kg\n2 21.25 kg\n3 -4 kg\n",
        "site     x   y\nTank A   1   20.5\nTank B   2   21.25\nWell     3   -4\n",
        "lat,lon\n52.5,13.4\n\nx,y\n1,20.5\n2,21.25\n3,-4\n",
        "Maker\tModel\nGain\t5\nRate\t2,5\nDate\t2024/03/01\nx\ty\tComment\n1\t20,5\n2\t21,25\n3\t-4\n",
        "x,y,Start,Step,\nIndex,Volt,-6e-03,1e-05\n1,20.5,\n2,21.25,\n3,-4,\n",
        '"x" "y"\n"1" 1 20.5\n"2" 2 21.25\n"3" 3 -4\n',
        "   x      y\n0  1  20.50\n1  2  21.25\n2  3  -4.00\n",
        ",x,y\n0,1,20.5\n1,2,21.25\n2,3,-4\n",
    ],
)
def test_a_table_reads_the_same_however_it_is_saved(text):
    assert [row for row in decode(text, "x", "y")[0] if row != (9, None)] == POINTS


@pytest.mark.parametrize(
    "text",
    [
        "1,20.5\n2,21.25\n3,-4\n",
        "\ufeff1;20,5\n2;21,25\n3;-4\n",
        "Readings of 2024\n\n1 20.5\n2 21.25\n3 -4\n",
        "Time (s)   Level (m)\n1   20.5\n2   21.25\n3   -4\n",
        "Model,M20\nInterval,8e-07\nLength,3\nScale,0.01\nOffset,0\nTIME,CH1\n1,20.5\n2,21.25\n3,-4\n",
        "lat,lon,height\n52.5,13.4,38\n\nhour,temp\n1,20.5\n2,21.25\n3,-4\n",
        "2024,7\nx,y\n1,20.5\n2,21.25\n3,-4\n",
        "x,y\n1,20.5\nSensor lost,trying again\n2,21.25\n3,-4\n",
        "t:1\tv:20.5\nt:2\tv:21.25\nt:3\tv:-4\n",
    ],
)
def test_two_columns_need_no_names(text):
    assert decode(text)[0] == POINTS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_encodings(encoding):
    data = "Zeit;Wärme °C;Ort\n1;20,5;Köln\n2;21,25;Köln\n3;-4;Zürich\n".encode(encoding)
    rows, _ = decode(data, "zeit", "wärme °c", by=("Ort",))
    assert rows == [(1, 20.5, "Köln"), (2, 21.25, "Köln"), (3, -4, "Zürich")]


@pytest.mark.parametrize(
    ("text", "x"),
    [
        ("t,y\n2024-03-15T13:00:00+01:00,20.5\n2024-03-15T12:01:00Z,21.25\n", "t"),
        ("t y\n2024-03-15 12:00:00 20.5\n2024-03-15 12:01:00 21.25\n", "t"),
        ("t;y\n15.03.24 12:00;20,5\n15.03.24 12:01;21,25\n", "t"),
        ('t,y\n"Mar 15, 2024 12:00 PM",20.5\n"Mar 15, 2024 12:01 PM",21.25\n', "t"),
        ("Date,y,Time\n3/15/2024,20.5,12:00:00 PM\n3/15/2024,21.25,12:01:00 PM\n", "Date+Time"),
        ("Date,Time,y\n2024-03-15 00:00:00,12:00,20.5\n2024-03-15 00:00:00,12:01,21.25\n", "Date+Time"),
        ("Y M D h m y\n2024 3 15 12 0 20.5\n2024 3 15 12 1 21.25\n", "Y+M+D+h+m"),
        ("year,doy,hhmm,y\n2024,75,1200,20.5\n2024,75,1201,21.25\n", "year+doy+hhmm"),
        ("date,time,y\n20240315,120000,20.5\n20240315,120100,21.25\n", "date+time"),
        ("TIMESTAMP,y\n202403151200,20.5\n202403151201,21.25\n", "timestamp"),
    ],
)
def test_times(text, x):
    assert decode(text, x, "y")[0] == TIMED


def test_names_may_be_numbers():
    assert decode("Country,1990,1991\nA,1,20.5\nB,2,21.25\nC,3,-4\n", "1990", "1991")[0] == POINTS


def test_each_guess_can_be_overridden():
    assert decode("7:8\n1:20,5\n2:21,25\n3:-4\n", separator=":", header=1, decimal=",")[0] == POINTS
    assert decode("a,b\n1,2\n", "1", "2", header=0)[1].layout.header_line is None
    assert decode("x,温度\n1,2\n".encode("gbk"), "x", "温度", encoding="gbk")[0] == [(1, 2)]


def test_the_name_says_that_a_clock_shows_minutes():
    assert decode("t (mm:ss),y\n00:59,1\n01:00,2\n")[0] == [(59, 1), (60, 2)]
    assert decode("t (hh:mm),y\n00:59,1\n01:00,2\n")[0] == [(3540, 1), (3600, 2)]


def test_a_time_that_lacks_a_part_is_missing():
    rows, _ = decode("d,t,y\n2024-03-15,12:00,1\n2024-03-15,,2\n2024-03-15,--,3\n", "d+t", "y")
    assert rows == [(NOON, 1), (None, 2), (None, 3)]


def test_the_date_order_is_settled_by_reading_on():
    head = "t,y\n" + "03/01/2024 12:00,1\n" * 20_000
    assert decode(head + "03/15/2024 12:00,2\n")[0][-2:] == [(NOON - 14 * 86400, 1), (NOON, 2)]
    with pytest.raises(DataError, match="--date-order"):
        decode(head)


def test_rows_are_counted_by_kind():
    text = "x,y\n1,2\nNA,NA\n2,\nrestart\n3,4x\n4\n5,6\n6,7\nTotal,8\n"
    rows, decoder = decode(text, skip_bad=True)
    assert rows == [(1, 2), (None, None), (2, None), (5, 6), (6, 7)]
    assert (decoder.tally.bad, decoder.tally.messages, decoder.tally.totals, decoder.tally.lines) == (
        2,
        1,
        1,
        10,
    )
    assert decoder.tally.first_bad.line == 6


def test_total_is_a_label_where_the_data_uses_it_as_one():
    rows, _ = decode("kind,x,y\nfree,1,2\ntotal,1,5\nfree,2,3\ntotal,2,5\n", by=("kind",))
    assert [row[2] for row in rows] == ["free", "total"] * 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y\n1,2.5.1\n2,3\n3,4\n", "in.csv, line 2: column 'y' holds '2.5.1'"),
        ("x,y\r\n1,2\r\n\r\n2,3,5\r\n3,4,5\r\n", "line 4: 3 fields where 2 belong, in '2,3,5'"),
        ("x,y\n1,2\n2,3\n4", "line 4: 1 field where 2 belong"),
        ("x,y,z\n1,2,3\n2,3,4\n3,4\n", "line 4: 2 fields"),
        ("x,y,note\n1,25,a\n2,35,b\n3,4", "line 4: 2 fields"),
        ("x y z\n1 2 3\n2 3 4\n3   5 \n", "line 4: 2 fields"),
        ('x,y,n\n1,2,"a\nb\r\nc"\n2,3,d\n3,4q,e\n', "line 6: column 'y' holds '4q'"),
        ("x,y\n1,2\n2,1e200\n", "line 3: .* past the limit"),
        ('x,y,n\n1,2,a\n2,3,"b\n3,4,c\n', "line 3: a quote opens"),
        ("x,y\n1,2\n2,3\ny,x\n4,3\n", "line 4: a header with the columns in another order"),
        ("x,y\n23:59:58,1\n23:59:59,2\n00:00:00,3\n", "line 4: .* pass midnight"),
        ("x;y\n" + "1;2,5\n" * 30_000 + "2;1.234\n", "line 30002: .* decimal comma"),
        ("x,y\n1,2\n2,3\n\nu,v\n7,8\n8,9\n", "line 5.* starts a second table"),
        ('x,y\n1,2\n2,3\n"4\n5,"6"\n', "line 4: 1 field"),
        ("x,y\n1,(2.5)\n2,3\n3,4\n", "line 2: column 'y'"),
        ("x,y\n1,2\n2,\uff13\n", "line 3: column 'y'"),
        ("x,y\n1,2,3\n2,3,4\n", "names 2 columns and the rows have 3"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_input_is_named(text, message):
    with pytest.raises(DataError, match=message):
        decode(text, "x", "y")


def test_a_negative_weight_is_a_bad_row():
    with pytest.raises(LineError, match=r"line 3: column 'w'.*negative") as caught:
        decode("x,y,w\n1,2,1\n2,3,-1\n", weight="w")
    assert "line 13:" in str(pickle.loads(pickle.dumps(caught.value)).moved(10))


@pytest.mark.parametrize("endless", [b"1" * 4096, b'3,"' + b"\n" * 4093], ids=["line", "quote"])
def test_an_endless_row_is_refused(endless):
    decoder = Layout.decoder(detect_layout(b"x,y\n1,2\n", Reading(skip_bad=True)))
    with pytest.raises(LineError, match="line 3: the row is longer"):
        drain(decoder, [b"x,y\n1,2\n", endless, *[endless[-1000:]] * (MAX_ROW_BYTES // 900)])
    assert decoder.pending < MAX_ROW_BYTES + 2000


@pytest.mark.parametrize("text", [b"", b"x,y\n", b"# only\n# comments\n", b"x,y\n1,"])
def test_a_sample_without_a_reading_says_so(text):
    with pytest.raises(NoRowsYet):
        detect_layout(text, Reading())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_every_split_position(encoding):
    data = 'k,x,y\r\n"a\r\n""b""",1,25\r\n# c\ré,"2",3\r\n\r\né,3,4.5'.encode(encoding)
    layout = detect_layout(data, Reading(by=("k",)), complete=True)
    cuts = [[data[:cut], data[cut:]] for cut in range(len(data) + 1)]
    for pieces in [*cuts, [bytes([byte]) for byte in data]]:
        decoder = Layout.decoder(layout)
        assert drain(decoder, pieces) == [(1, 25, 'a\r\n"b"'), (2, 3, "é"), (3, 4.5, "é")]
        assert decoder.tally.lines == 7


def test_a_range_tells_when_it_ends_inside_a_quote():
    decoder = Layout.decoder(detect_layout(b"x,y,n\n1,2,a\n", Reading(x=("x",), y="y")), at_start=False)
    assert [len(batch.lines) for batch in decoder.feed(b'1,2,a\n2,3,"b\n')] == [1]
    assert decoder.pending
    assert drain(decoder, [b'9,9,c"\n']) == [(2, 3)]


def test_a_live_decoder_goes_on_and_says_which_lines_it_kept():
    decoder = Layout.decoder(detect_layout(b"1,2\n", Reading()), live=True)
    (batch,) = decoder.feed(b'1,2\n2,"3\nhello\n4,5\n6\n')
    assert (batch.numbers[1].values.tolist(), batch.lines.tolist()) == ([2, 5], [1, 4])
    assert decoder.take_rejected()[0] == [2, 5]
    assert drain(Layout.decoder(detect_layout(b"512\n", Reading(), live=True)), [b"512\n7\n"]) == [
        (512,),
        (7,),
    ]


@pytest.mark.parametrize("seed", range(40))
def test_random_tables_read_as_csv_and_float_read_them(seed):
    rng = random.Random(seed)
    width, separator = rng.randint(4, 9), rng.choice(",;\t|")
    x, y, first, second = rng.sample(range(width), 4)
    letters = rng.choice(["ab", 'ab"', 'ab ,;|\t"é', 'ab,"\n\r'])
    stream = io.StringIO()
    quoting, ending = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), rng.choice(["\r\n", "\n", "\r"])
    writer = csv.writer(stream, delimiter=separator, quoting=quoting, lineterminator="\r\n")
    lines = [separator.join(f"c{place}" for place in range(width))]
    for _ in range(rng.choice([5, 300, 3000])):
        row = [f"a{''.join(rng.choices(letters, k=rng.randrange(12)))}b" for _ in range(width)]
        row[x], row[y] = rng.randrange(10**6), round(rng.gauss(0, 100), rng.randrange(18))
        stream.seek(stream.truncate(0))
        writer.writerow(row)
        lines.append(stream.getvalue()[:-2])
    text = ending.join(lines) + rng.choice(["", ending])

    table = list(csv.reader(io.StringIO(text, newline=""), delimiter=separator))[1:]
    data = text.encode()
    request = Reading(x=(f"c{x}",), y=f"c{y}", by=(f"c{first}", f"c{second}"))
    decoder = Layout.decoder(detect_layout(data[:SAMPLE_BYTES], request, len(data) <= SAMPLE_BYTES))
    cuts = [0, *sorted(rng.choices(range(len(data)), k=8)), None]
    rows = drain(decoder, [data[cuts[i] : cuts[i + 1]] for i in range(9)])
    assert rows == [(float(row[x]), float(row[y]), (row[first], row[second])) for row in table]
    assert decoder.tally.lines == len(data.splitlines())


@pytest.mark.parametrize("seed", range(10))
def test_random_bytes_give_rows_or_a_clear_error(seed):
    rng = random.Random(seed)
    pieces = [*'0123456789,,,;\t \n\n\r".-:/#e', "2024-01-05 ", "x", "Total", "\xa0", "\0", "−", "1,2\n"]
    for _ in range(150):
        text = rng.choice(["", "x,y\n1,2\n"]) + "".join(rng.choices(pieces, k=rng.randrange(120)))
        try:
            rows, decoder = decode(text, rng.choice(["1", "1+2"]), "2", skip_bad=True)
        except ValueError as error:
            assert error.__class__.__module__.startswith("streamfit"), repr(text)
        else:
            assert len(rows) + decoder.tally.bad + decoder.tally.messages <= decoder.tally.lines


def test_labels_are_no_part_of_the_group():
    request = Reading(x=("x",), y="y", by=("k", "x"), keep_others=True)
    decoder = detect_layout(b"k,x,y,note\na,1,2,p\n", request).decoder(at_start=False)
    for data, notes in ((b"a,1,2,p\na,1,3,q\n", ["p", "q"]), (b"a,1,3,r\n", ["r"])):
        (decoded,) = decoder.feed(data)
        assert [texts.strings() for texts in decoded.labels] == [notes]
        assert list(decoder.keys) == [("a", "1")]


def test_held_rows_come_in_order_in_fewer_batches():
    data = b"".join(b"%d,%d\n" % (i, 2**60 + i if i == 50_000 else i) for i in range(70_000))
    blocks = [data[:10], *(data[at : at + 50_000] for at in range(10, len(data), 50_000))]
    decoder = Layout.decoder(detect_layout(b"1,2\n", Reading()))
    batches = [
        (batch.numbers[0].values.tolist(), 0 if batch.numbers[1].low is None else batch.numbers[1].low.sum())
        for batch in itertools.chain(decoder.feed_all(blocks), decoder.finish())
    ]
    assert [x for xs, _ in batches for x in xs] == list(range(70_000))
    assert [low for _, low in batches if low] == [2**60 + 50_000 - int(float(2**60 + 50_000))]
    assert len(batches) == 4


def test_many_keys_and_rows_cross_batches():
    keys = np.random.default_rng(0).integers(0, 60_000, 100_000).tolist()
    rows, decoder = decode("k,x,y\n" + "".join(f"k{k},{i},{k}\n" for i, k in enumerate(keys)), by=("k",))
    assert rows == [(i, k, f"k{k}") for i, k in enumerate(keys)]
    assert len(decoder.keys) == len(set(keys))


def test_csv_spectrum(reference):
    paths = sorted((reference / "csv-spectrum" / "csvs").glob("*.csv"))
    assert len(paths) == 11
    for path in paths:
        header, *rows = [row.cells for row in split(path.read_bytes().rstrip(b"\r\n") + b"\n", ",", "utf-8")]
        expected = json.loads((path.parents[1] / "json" / f"{path.stem}.json").read_text("utf-8"))
        assert [dict(zip(header, row, strict=True)) for row in rows] == expected, path.name
