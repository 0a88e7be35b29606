"""What is saved beside the sums may be wrong although its checksum is right."""

from contextlib import closing

import msgspec
import numpy as np
import pytest

import streamfit
from streamfit import storage
from streamfit.batch import Batch, Column
from streamfit.live.journal import Journal
from streamfit.live.step import Step
from streamfit.locks import journal_of


@pytest.fixture
def state(tmp_path):
    with streamfit.watch(push=True, x="time", y="v", state=tmp_path / "state") as feed:
        feed.push("time,v", "1,2", "2,3", "3,5")
    return str(tmp_path / "state")


@pytest.mark.parametrize(
    ("name", "value"), [("keys", 1), ("columns", [[]]), ("entries", "AAAA"), ("held", [[0, 8]]), ("feed", [])]
)
def test_a_checkpoint(state, name, value):
    model = storage.read(state)
    model.provenance.other["watch"][name] = value
    storage.write(model, state)
    with pytest.raises(streamfit.StateError, match="damaged"):
        streamfit.watch(push=True, x="time", y="v", state=state)


@pytest.mark.parametrize(("codes", "is_sound"), [([0], True), ([1], False), ([-1], False), ([], False)])
def test_a_journal(state, codes, is_sound):
    batch = Batch([Column(np.array([4.0]))], Column(np.array([6.0])), codes=np.array(codes, np.int32))
    generation = storage.read(state).provenance.other["watch"]["generation"]
    with closing(Journal(journal_of(state), state)) as journal:
        journal.append(msgspec.msgpack.encode([generation, {}, [Step(1e9, (), batch, unit=1.0).packed()]]))
    if is_sound:
        assert streamfit.load(state).n == 4
    else:
        with pytest.raises(streamfit.StateError, match="damaged"):
            streamfit.load(state)


@pytest.mark.parametrize("files", [None, [[]], [["log.csv", "", -1]], [["log.csv", "", "8"]]])
def test_the_files_of_an_update(tmp_path, files):
    log, state = tmp_path / "log.csv", tmp_path / "sums"
    log.write_text("x,y\n1,2\n2,3\n3,5\n", "utf-8")
    streamfit.fit(log, update=state)
    model = storage.read(state)
    model.provenance.other["update"]["files"] = files
    storage.write(model, state)
    with pytest.raises(streamfit.StateError, match="damaged"):
        streamfit.fit(log, update=state)
