import datetime as dt
import decimal

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamfit

START = 1_772_359_200_000_000_001
TABLE = pa.table(
    {
        "note": [f"n{i}" for i in range(1000)],
        "Time": pa.array([START + i for i in range(1000)], pa.timestamp("ns")),
        "v": [None if i % 100 == 99 else 3.0 * i + i % 2 for i in range(1000)],
        "odd": [i % 2 for i in range(1000)],
    }
)


def write_ipc(path, new):
    with new(path, TABLE.schema) as writer:
        writer.write_table(TABLE, max_chunksize=64)


def write_npy(path):
    with path.open("wb") as file:
        np.save(file, TABLE.drop(["note"]).to_pandas().to_records(index=False))


WRITERS = {
    "parquet": lambda path: pq.write_table(TABLE, path, row_group_size=64),
    "arrow file": lambda path: write_ipc(path, pa.ipc.new_file),
    "arrow stream": lambda path: write_ipc(path, pa.ipc.new_stream),
    "polars ipc": lambda path: pl.from_arrow(TABLE).write_ipc(path, compression="zstd"),
    "npy": write_npy,
}
FRAMES = {
    "arrow": lambda: TABLE,
    "reader": lambda: TABLE.to_reader(64),
    "pandas": TABLE.to_pandas,
    "pandas index": lambda: TABLE.to_pandas().set_index("Time").assign(mixed=[1, "a"] * 500),
    "polars": lambda: pl.from_arrow(TABLE),
    "polars lazy": lambda: pl.from_arrow(TABLE).lazy(),
    "duckdb": lambda: duckdb.connect().from_arrow(TABLE),
    "duckdb cursor": lambda: duckdb.connect().register("t", TABLE).execute("select * from t"),
    "dict": lambda: {name: TABLE[name].to_numpy() for name in TABLE.column_names},
}


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr("streamfit.engine.plan.SMALLEST_PART", 1)


def check(source):
    fits = streamfit.fit(source, "time", "v", by="odd", threads=3)
    assert {key: (fit.slope, fit.n, fit.missing) for key, fit in fits.items()} == {
        "0": (3e9, 500, 0),
        "1": (3e9, 490, 10),
    }


@pytest.mark.parametrize("kind", WRITERS)
def test_files_keep_every_nanosecond(tmp_path, kind):
    WRITERS[kind](tmp_path / "data")
    check(tmp_path / "data")


@pytest.mark.parametrize("kind", FRAMES)
def test_frames_keep_every_nanosecond(kind):
    check(FRAMES[kind]())


@pytest.mark.parametrize("kind", WRITERS)
def test_a_cut_file_is_an_error(tmp_path, kind):
    path = tmp_path / "data"
    WRITERS[kind](path)
    path.write_bytes(path.read_bytes()[:-101])
    with pytest.raises(streamfit.DataError, match=r"data.*cut short or damaged"):
        streamfit.fit(path, "time", "v")


@pytest.mark.parametrize(
    ("x", "slope"),
    [
        (pa.array([1, 2, 3], pa.int8()), 1),
        (pa.array([2**64 - 3, 2**64 - 2, 2**64 - 1], pa.uint64()), 1),
        (pa.array(np.float16([1, 2, 3])), 1),
        (pa.array([0, 0, 1, 2, 3], pa.float32())[2:], 1),
        (pa.array([False, None, True]), 2),
        (pa.array([decimal.Decimal("0.25") * i for i in (1, 2, 3)]), 4),
        (pa.array([1, 2, 3], pa.date32()), 1 / 86400),
        (pa.array([500, 1000, 1500], pa.duration("ms")), 2),
        (pa.array([1, 2, 3], pa.timestamp("s", "Asia/Tokyo")), 1),
        (pa.array([dt.time(10, 0, i) for i in (1, 2, 3)]), 1),
        (pa.array(["1,5", None, "3,5"], pa.string_view()), 1),
        (pa.array(["2026-03-01T00:00:01Z", "NA", "2026-03-01T00:00:03Z"]).dictionary_encode(), 1),
        (pa.array([1.0, 2.0, 3.0]).dictionary_encode(), 1),
    ],
    ids=lambda value: str(getattr(value, "type", "")),
)
def test_arrow_types(x, slope):
    assert streamfit.fit(pa.table({"x": x, "y": [1, 2, 3]})).slope == pytest.approx(slope, rel=1e-15)


def test_options_apply_to_typed_columns():
    table = pa.table({"t": [1000, 2000, 3000, 4000], "y": pa.array([1, 2, -999.9, 4], pa.float32())})
    fit = streamfit.fit(table, time_unit="ms", missing=-999.9)
    assert (fit.slope, fit.missing) == (1, 1)
    over_the_change = pd.DataFrame(
        {"t": pd.to_datetime(["2026-03-29 01:00", "2026-03-29 03:00"]), "y": [0, 3600]}
    )
    assert streamfit.fit(over_the_change, timezone="Europe/Berlin").slope == 1


def test_structs_and_times_in_several_columns(tmp_path):
    rows = [{"y": 2026, "m": 3, "d": i, "probe": {"v": 86400 * i, "id": "a"}} for i in range(1, 5)]
    pq.write_table(pa.Table.from_pylist([*rows, {**rows[0], "probe": None}]), tmp_path / "a.parquet")
    fits = streamfit.fit(tmp_path / "a.parquet", "y+m+d", "probe.v", by=["probe.id"])
    assert [(key, fit.slope, fit.n) for key, fit in fits.items()] == [(("a",), 1, 4)]
    assert "Passed over 1 line" in repr(fits)


def test_a_bad_row_is_named_by_its_place_in_the_whole_file(tmp_path):
    weights = np.ones(1000)
    weights[700] = -1
    pq.write_table(TABLE.append_column("w", [weights]), tmp_path / "a.parquet", row_group_size=64)
    with pytest.raises(streamfit.DataError, match=r"a.parquet, row 701: column 'w': -1.0"):
        streamfit.fit(tmp_path / "a.parquet", "time", "v", weight="w", threads=3)
    assert streamfit.fit(tmp_path / "a.parquet", "time", "v", weight="w", skip_bad=True).bad == 1


def test_dates_are_read_on_until_one_settles_their_order():
    days = ["01/02/2026"] * 70_000 + ["13/02/2026"]
    assert streamfit.fit({"d": days, "v": [0] * 70_000 + [12 * 86400]}).slope == 1
    with pytest.raises(streamfit.DataError, match="--date-order"):
        streamfit.fit({"d": ["01/02/2026", "02/02/2026"], "v": [0, 1]})


@pytest.mark.parametrize(("order", "dtype"), [("C", "<f8"), ("F", "<f4"), ("C", ">i4")])
def test_plain_arrays(tmp_path, order, dtype):
    rows = np.array([[i, 0, 3 * i + 7] for i in range(100)], dtype, order=order)
    np.save(tmp_path / "a.npy", rows)
    for source in (tmp_path / "a.npy", rows):
        fit = streamfit.fit(source, 1, 3, threads=3)
        assert (fit.slope, fit.intercept, fit.n) == (3, 7, 100)


def test_an_npy_of_objects_is_never_unpickled(tmp_path):
    np.save(tmp_path / "a.npy", np.array([[1, "a"]], object))
    with pytest.raises(streamfit.DataError, match="array of object"):
        streamfit.fit(tmp_path / "a.npy")


def test_a_workbook_with_a_cover_sheet_a_title_and_a_total(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About this export"])
    sheet = book.create_sheet("Readings")
    times = [dt.datetime(2026, 3, 1, 21) + dt.timedelta(hours=i) for i in range(6)]
    values = [0.125, "3600.125", 7200.125, 10800.125, "#DIV/0!", 18000.125]
    for row in [["Tank 3"], [], ["When", "Level"], *zip(times, values, strict=True), ["Total", 1.5]]:
        sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    fit = streamfit.fit(tmp_path / "a.xlsx", "when", "level")
    assert (fit.slope, fit.n, fit.missing) == (1, 5, 1)
    assert "sheet 'Readings'" in str(fit)
    with pytest.raises(streamfit.UsageError, match="The sheets are 'Sheet', 'Readings'"):
        streamfit.fit(tmp_path / "a.xlsx", sheet="Data")


def test_a_npy_header_that_is_no_python_literal(tmp_path):
    np.save(tmp_path / "a.npy", np.eye(2))
    (tmp_path / "a.npy").write_bytes((tmp_path / "a.npy").read_bytes().replace(b"}", b"("))
    with pytest.raises(streamfit.DataError, match="damaged"):
        streamfit.fit(tmp_path / "a.npy")


def test_utf_16_without_a_byte_order(tmp_path):
    (tmp_path / "a.csv").write_text("x,y\n1,2\n2,4\n", "utf-16-le")
    with pytest.raises(streamfit.DataError, match="utf-16-le"):
        streamfit.fit(tmp_path / "a.csv", encoding="utf-16")
    assert streamfit.fit(tmp_path / "a.csv", encoding="utf-16-le").slope == 2


def test_a_parquet_schema_that_contradicts_an_unused_column(tmp_path):
    """Asked about that column, pyarrow aborts the process."""
    pq.write_table(pa.table({"x": [1, 2, 3], "y": [2, 4, 6], "z": [0, 0, 0]}), tmp_path / "a.parquet")
    optional, required = b"%\x02\x18\x01z", b"%\x00\x18\x01z"
    data = (tmp_path / "a.parquet").read_bytes()
    assert optional in data
    (tmp_path / "a.parquet").write_bytes(data.replace(optional, required))
    assert streamfit.fit(tmp_path / "a.parquet", "x", "y").slope == 2


def test_an_arrow_file_with_a_name_that_is_no_text(tmp_path):
    table = pa.table({"x": [1, 2], "level": [2, 4]})
    with pa.ipc.new_file(tmp_path / "a.arrow", table.schema) as writer:
        writer.write_table(table)
    (tmp_path / "a.arrow").write_bytes((tmp_path / "a.arrow").read_bytes().replace(b"level", b"lev\x88l"))
    with pytest.raises(streamfit.DataError, match="damaged"):
        streamfit.fit(tmp_path / "a.arrow")
