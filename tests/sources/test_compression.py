import bz2
import gzip
import io
import lzma
import zipfile

import pyarrow as pa
import pytest

import streamfit

HEAD = b"x,y\n"
ROWS = "".join(f"{i},{3 * i + 7}\n" for i in range(60_000)).encode()


def zipped(data, **others):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as file:
        for name, content in {"logs/a.csv": data, "__MACOSX/._a.csv": b"\0", **others}.items():
            file.writestr(name, content)
    return archive.getvalue()


PACKERS = {
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lambda data: lzma.compress(data, preset=0),
    "zstd": lambda data: pa.compress(data, "zstd", asbytes=True),
    "zip": zipped,
}


@pytest.mark.parametrize("codec", PACKERS)
def test_whole_it_is_read_and_cut_it_is_refused(tmp_path, codec):
    path = tmp_path / "no suffix"
    packed = PACKERS[codec](HEAD + ROWS)
    path.write_bytes(packed)
    fit = streamfit.fit(path)
    assert (fit.slope, fit.intercept, fit.n) == (3, 7, 60_000)
    for size in (len(packed) - 1, len(packed) * 9 // 10, 20):
        path.write_bytes(packed[:size])
        with pytest.raises(streamfit.DataError, match="cut short or damaged"):
            streamfit.fit(path, skip_bad=True)


@pytest.mark.parametrize("codec", ["gzip", "bzip2", "xz", "zip"])
def test_a_changed_bit_is_refused(tmp_path, codec):
    packed = bytearray(PACKERS[codec](HEAD + ROWS))
    packed[len(packed) * 3 // 4] ^= 4
    (tmp_path / "a").write_bytes(packed)
    with pytest.raises(streamfit.DataError):
        streamfit.fit(tmp_path / "a", skip_bad=True)


@pytest.mark.parametrize("codec", ["gzip", "bzip2", "xz", "zstd"])
def test_joined_streams_are_all_read(tmp_path, codec):
    (tmp_path / "a").write_bytes(PACKERS[codec](HEAD + ROWS) + PACKERS[codec](ROWS))
    assert streamfit.fit(tmp_path / "a").n == 120_000


def test_an_archive_of_several_files_needs_a_choice(tmp_path):
    (tmp_path / "a.zip").write_bytes(zipped(HEAD + ROWS, **{"b.csv": "y,x\n7,0\n", "README": "Hello"}))
    with pytest.raises(streamfit.UsageError, match=r"logs/a.csv, b.csv, README: choose with --member"):
        streamfit.fit(tmp_path / "a.zip")
    fit = streamfit.fit(tmp_path / "a.zip", member="*.csv")
    assert (fit.slope, fit.n) == (3, 60_001)


def test_a_zip_archive_whose_member_lies_before_its_start(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("rows.csv", "x,y\n" + "1,2\n" * 50)
    data = (tmp_path / "a.zip").read_bytes()
    (tmp_path / "a.zip").write_bytes(data[:50] + data[60:])
    with pytest.raises(streamfit.DataError, match="cannot unpack"):
        streamfit.fit(tmp_path / "a.zip")


@pytest.mark.parametrize("codec", ["gzip", "bzip2", "xz", "zstd"])
def test_padding_is_passed_over_and_a_later_stream_must_be_whole(tmp_path, codec):
    path, first, second = (
        tmp_path / "a",
        PACKERS[codec](HEAD + b"0,7\n1,10\n"),
        PACKERS[codec](b"2,13\n3,16\n"),
    )
    path.write_bytes(first + bytes(200_000) + second + bytes(8))
    assert streamfit.fit(path).n == 4
    for damaged in (b"?" + second[1:], second[:3] + b"??" + second[5:], second[:-3], second[:1], b"\0\0junk"):
        path.write_bytes(first + damaged)
        with pytest.raises(streamfit.DataError, match="cut short or damaged"):
            streamfit.fit(path)


def test_zstd_with_a_long_window(tmp_path):
    block = HEAD + b"0,7\n1,10\n"
    window_of_a_gigabyte, last_raw_block = (
        bytes([(30 - 10) << 3]),
        (len(block) << 3 | 1).to_bytes(3, "little"),
    )
    (tmp_path / "a").write_bytes(b"\x28\xb5\x2f\xfd\0" + window_of_a_gigabyte + last_raw_block + block)
    assert streamfit.fit(tmp_path / "a").slope == 3
