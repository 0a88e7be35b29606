import json
import os
import zlib
from pathlib import Path

import numpy as np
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
    body[12] = 3
    with pytest.raises(StateError, match="upgrade"):
        streamfit.loads(bytes(body) + zlib.crc32(body).to_bytes(4, "little"))


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "state"
    path.write_bytes(b"old")

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(streamfit.StreamfitError, match="No space"):
        streamfit.save(Accumulator(), path, force=True)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


def rewritten(model, change):
    """The state with a right checksum, after `change` has had its header and its numbers."""
    data = streamfit.dumps(model)
    size = int.from_bytes(data[16:20], "little")
    header, numbers = json.loads(data[20 : 20 + size]), np.frombuffer(data[20 + size : -4]).copy()
    change(header, numbers)
    text = json.dumps(header).encode()
    body = data[:16] + len(text).to_bytes(4, "little") + text + numbers.tobytes()
    return body + zlib.crc32(body).to_bytes(4, "little")


@pytest.mark.parametrize(
    "change",
    [
        lambda header, _: header.update(options={"level": []}),
        lambda header, _: header["groups"].update(idle=[]),
        lambda header, _: header["groups"].update(idle=0),
        lambda header, _: header["groups"].update(seen=[["stranger", 0]]),
    ],
)
def test_settings_that_contradict_themselves_are_refused(change):
    groups = streamfit.Groups(idle=5)
    groups.update("a", 1, 2)
    assert list(streamfit.loads(rewritten(groups, lambda *_: None))) == ["a"]
    with pytest.raises(StateError, match="damaged"):
        streamfit.loads(rewritten(groups, change))


@pytest.mark.parametrize(("place", "value"), [(7, 1e17), (10, 0)])
def test_a_decay_with_a_wild_horizon_or_factor_can_still_be_read(place, value):
    decay = streamfit.Decay(4)
    decay.update_many([0, 1, 2], [1, 3, 5])
    assert streamfit.loads(rewritten(decay, lambda _, numbers: numbers.put(place, value))).fit().n == 3


@pytest.mark.parametrize("name", ["line", "beside", "decay"])
def test_wild_numbers_among_the_blocks_are_refused_or_harmless(name):
    model = streamfit.load(SAVED / "format-2" / f"{name}.state")
    size = len(model._parts()[-1][1])
    for place in [*range(-size, 20 - size), *range(-12, 0)]:
        for value in (0, -1, 7, 1e308, -1e308, 1e-320):
            try:
                wild = streamfit.loads(rewritten(model, lambda _, numbers: numbers.put(place, value)))  # noqa: B023
            except StateError:
                continue
            wild.update_many(1.8e9 + np.arange(40.0), np.zeros(40), t=1.8e9 + np.arange(40.0))
            assert (wild + model).fit().n == 2 * model.n + 40
