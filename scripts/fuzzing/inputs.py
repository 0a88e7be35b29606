"""Well-formed inputs of many shapes, and the damage done to them."""

import bz2
import gzip
import io
import json
import lzma
import zipfile
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

SPLINTERS = [
    *(bytes([byte]) for byte in b'"\n\r,;\t| #.-+eE:/=\\{}[]0159TZ\0\x1a\x80\xff'),
    *(
        b'""',
        b"\r\n",
        b"\xef\xbb\xbf",
        b"\xe2\x88\x92",
        b"NaN",
        b"inf",
        b"null",
        b"#DIV/0!",
        b"Total",
        b" PM",
        b" BST",
        b"[UTC]",
        b"*",
        b"True",
    ),
    *(
        b"1e400",
        b"1e-400",
        b"9" * 19,
        b"9" * 40,
        b"0." + b"0" * 330 + b"1",
        b"e99999999999",
        b"\\u00",
        b"\\ud800",
    ),
    *(b"2026-02-30", b"24:00:60", b"+99:99", b"0000-00-00", b"\xff" * 8, b"\xff\xff\xff\x7f", b"\0" * 8),
]
NUMBERS = [
    "{:.3f}",
    "{!r}",
    "{:.0f}",
    "{:e}",
    "{:,.2f}",
    "{:+.1f}",
    "{:.1f} °C",
    "${:.2f}",
    "{:12.4f}",
    "{:.20f}",
]
TIMES = [
    *(
        "%Y-%m-%dT%H:%M:%S.%fZ",
        "%Y-%m-%d %H:%M:%S+01:00",
        "%d.%m.%Y %H:%M",
        "%m/%d/%y %I:%M:%S %p",
        "%H:%M:%S",
    ),
    *(
        "%a, %d %b %Y %H:%M:%S GMT",
        "%B %d, %Y",
        "%Y%m%d%H%M%S",
        "%Y-%j",
        "%G-W%V-%u",
        "%Y%m",
        "%Y-Q1",
        "%s",
        "%s%f",
        "%s.%f",
    ),
]


def damaged(random, data: bytes) -> bytes:
    data = bytearray(data)
    for _ in range(random.choice([0, 1, 1, 2, 4, 30])):
        at, size = random.randint(0, len(data)), random.choice([1, 1, 2, 8, 70])
        match random.randrange(7):
            case 0:
                data[at : at + size] = random.randbytes(size)
            case 1:
                del data[at : at + size]
            case 2:
                data[at:at] = data[at : at + size] * random.choice([1, 3, 300])
            case 3:
                data[at:at] = random.choice(SPLINTERS) * random.choice([1, 1, 2, 33, 1000])
            case 4 if random.random() < 0.2:
                del data[at:]
            case _:
                splinter = random.choice(SPLINTERS)
                data[at : at + len(splinter)] = splinter
    return bytes(data)


def records(random) -> list[dict[str, str]]:
    clock, step = random.choice(TIMES), timedelta(seconds=random.choice([0.1, 61, 40_000, 4e6]))
    style, scale = random.choice(NUMBERS), 10.0 ** random.choice([-9, 0, 0, 3, 17])
    keys = random.choice([["a", "b"], ["tank 1", 'a "b"', "ü" * 20, "x\ny", ""]])
    return [
        {
            "time": (datetime(2026, 3, 12) + row * step).strftime(clock),
            "key": random.choice(keys),
            "x": style.format(row * scale),
            "y": style.format(random.gauss(0, scale)),
            "w": str(random.randrange(4)),
        }
        for row in range(random.choice([1, 3, 20, 20, 300, 1500]))
    ]


def options(random) -> dict:
    choices = {
        "x": ["x", "time", "time", ["x", "w"], "time+w", 1],
        "by": [None, None, "key", ["key", "w"], "key+w"],
        "weight": [None, None, "w"],
        "where": [None, None, None, "key == 'a'", "w > 1 or y < 0"],
        "missing": [None, None, ["0", "n/a"]],
        "timezone": [None, None, None, "Europe/Berlin"],
        "time_unit": [None, None, None, "s", "us"],
        "date_order": [None, "dmy", "mdy"],
        "skip_bad": [True, True, False],
    }
    return {"y": "y"} | {name: random.choice(values) for name, values in choices.items()}


def delimited(random) -> bytes:
    separator, end = random.choice([",", ";", "\t", "|", "  "]), random.choice(["\n", "\n", "\r\n", "\r"])
    always = random.random() < 0.2

    def quoted(cell):
        is_needed = always or any(mark in cell for mark in (separator, '"', "\n"))
        return '"' + cell.replace('"', '""') + '"' if is_needed else cell

    rows = records(random)
    lines = [separator.join(map(quoted, row)) for row in (rows[0], *(row.values() for row in rows))]
    for _ in range(random.choice([0, 0, 1, 4])):
        other = [
            f"{lines[0]}{separator}more",
            separator.join(lines[0].split(separator)[:4]),
            "# a note",
            "Flux: 3",
        ]
        other += [separator.join(["", "North Total", "3", "4", "5"]), separator.join("uvwxy"), "", "Total"]
        lines.insert(random.randint(1, len(lines)), random.choice(other))
    prefix = random.choice([""] * 8 + ["09:00:00.125 -> ", "shed/raw "])
    lines = [prefix + line for line in lines]
    text = end.join([*random.choice([[], [], ["Export", ""], ["# note"]]), *lines, ""])
    return text.encode(random.choice(["utf-8"] * 5 + ["utf-8-sig", "utf-16", "cp1252"]))


def keyed(random) -> bytes:
    rows = records(random)
    for row in rows:
        row |= {"y": random.gauss(0, 1), "w": int(row["w"]), "more": {"list": [1, {"a": None}], "ü": "\\"}}
    match random.randrange(8):
        case 0:
            return json.dumps(random.choice([rows, {"data": rows}]), indent=random.choice([None, 1])).encode()
        case 1:
            form = 'air,key=k\\ {w} x={i}i,y={y},w={w}u,note="a \\" b" 17723592{i:011}\n'
        case 2:
            form = "x:{i} y:{y:.2f}\tw={w}, key:k{w} time:{time}\n"
        case 3:
            form = "[1772359200.{i}] 64 bytes from a: x={i} y={y:.2f} ms, w={w} key=k{w}\n"
        case 4:
            prefix = random.choice(["a/b ", "09:00:00.125 -> ", "2026-03-12 09:00:00 INFO a/b "])
            return "".join(
                f"{prefix}{json.dumps(random.choice([row, [row, row]]))}\n" for row in rows
            ).encode()
        case 5:
            return json.dumps({name: [row[name] for row in rows] for name in rows[0]}).encode()
        case _:
            return "".join(json.dumps(row) + "\n" for row in rows).encode()
    return "".join(form.format(i=i, **row) for i, row in enumerate(rows)).encode()


def binary(random) -> bytes:
    rows, out = records(random)[:300], io.BytesIO()
    steps = np.arange(len(rows))
    columns = {
        "time": random.choice([steps.astype("M8[s]"), [row["time"] for row in rows]]),
        "key": pa.array([row["key"] or None for row in rows], pa.string()),
        "x": steps.astype(random.choice(["i8", "u2", "f4"])),
        "y": np.sin(steps),
        "w": steps % 3,
    }
    if random.random() < 0.5:
        columns["key"] = columns["key"].dictionary_encode()
    table = pa.table(columns)
    match random.randrange(7):
        case 0 | 1:
            pq.write_table(
                table, out, row_group_size=100, compression=random.choice(["none", "snappy", "zstd"])
            )
        case 2:
            with random.choice([pa.ipc.new_file, pa.ipc.new_stream])(out, table.schema) as writer:
                writer.write_table(table, 100)
        case 3:
            np.save(out, np.rec.fromarrays([steps % 2, *map(columns.get, "xyw")], names="key,x,y,w"))
        case 4:
            table.to_pandas().to_excel(out, index=False)
        case 5:
            with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
                archive.writestr(zipfile.ZipInfo("rows.csv"), delimited(random))
        case _:
            packers = [lambda data: gzip.compress(data, mtime=0), bz2.compress, lzma.compress]
            return bytes(random.choice([*packers, pa.Codec("zstd").compress])(delimited(random)))
    return out.getvalue()


def expression(random, depth=0) -> str:
    if depth > 4 or random.random() < 0.25:
        return random.choice(["x", "x", "a", "b", "pi", "e", "0", "1", "2", "1e308", ".5"])
    left, right = expression(random, depth + 1), expression(random, depth + 1)
    function = random.choice(["exp", "log", "sqrt", "tan", "acos", "abs", "sign", "-", "cbrt", "atanh"])
    operator = random.choice(["+", "-", "*", "/", "^", "**"])
    return random.choice([f"{function}({left})", f"({left}{operator}{right})", f"max({left},{right})"])
