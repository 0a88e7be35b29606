import os
import zlib
from pathlib import Path

import pytest

import streamfit
from streamfit import Accumulator, StateError

SAVED = Path(__file__).parent / "saved"


@pytest.mark.parametrize(
    ("name", "n", "slope"),
    [("accumulator", 5, 0.6), ("window", 3, 0.5), ("decay", 3, -13 / 345), ("groups", 5, 0.6)],
)
def test_format_1_still_opens(name, n, slope):
    model = streamfit.load(SAVED / f"{name}-1.state")
    model = model["a", "north"] if name == "groups" else model
    assert (model.n, model.missing, model.slope, model.names) == (n, 1, slope, ("time",))
    assert model.fit().level == 0.9


def test_every_cut_and_every_changed_byte_is_refused():
    data = (SAVED / "window-1.state").read_bytes()
    for place in range(len(data)):
        for damaged in (data[:place], data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :]):
            with pytest.raises(StateError):
                streamfit.loads(damaged)


def test_foreign_and_newer_files_are_named_as_such(tmp_path):
    (tmp_path / "data.csv").write_text("x,y\n1,2\n")
    with pytest.raises(StateError, match=r"data\.csv: this is not a streamfit state"):
        streamfit.load(tmp_path / "data.csv")
    body = bytearray(streamfit.dumps(Accumulator())[:-4])
    body[12] = 2
    with pytest.raises(StateError, match="upgrade"):
        streamfit.loads(bytes(body) + zlib.crc32(body).to_bytes(4, "little"))


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "state"
    path.write_bytes(b"old")

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(streamfit.StreamfitError, match="No space"):
        streamfit.save(Accumulator(), path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]
