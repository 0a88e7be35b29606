import os
import tempfile

import numpy as np
import pytest

from streamfit.batch import Batch, Column
from streamfit.engine.spill import Spill
from streamfit.errors import FileError


def rows_of(x, **more):
    x = np.asarray(x, float)
    return Batch([Column(x, more.pop("low", None))], Column(2 * x), **more)


def read_back(rows, threads=1, block=7):
    shares = rows.share(lambda blocks: [b.x[0].values.copy() for b in blocks], threads, block)
    return [value for share in shares for block in share for value in block]


def test_keeps_the_order_of_merged_parts_and_forgets_the_others():
    with Spill() as spill:
        first, dropped, second = spill.writer(), spill.writer(), spill.writer()
        second.add(rows_of(range(50, 100)))
        dropped.add(rows_of([-1]))
        first.add(rows_of(range(20)))
        first.add(rows_of(range(20, 50)))
        first.merge(second)
        assert read_back(first.rows()) == list(range(100))
        assert sorted(read_back(first.rows(), threads=3)) == list(range(100))


def test_keeps_only_rows_that_count_and_every_digit():
    with Spill() as spill:
        writer = spill.writer()
        writer.add(rows_of([1, np.nan, 3, 4, np.inf], w=Column(np.array([1, 1, 0, 2, 1.0]))))
        writer.add(rows_of([1e18], low=np.array([3.0]), w=Column(np.ones(1))))
        writer.add(rows_of([5], w=Column(np.ones(1))))
        kept = writer.rows().sample(100)
        assert kept.x[0].values.tolist() == [1, 4, 1e18, 5]
        assert kept.x[0].low.tolist() == [0, 0, 3, 0]
        assert kept.w.values.tolist() == [1, 2, 1, 1]


def test_groups_are_known_by_key_whatever_their_code_in_each_part():
    with Spill() as spill:
        writer = spill.writer()
        writer.add(rows_of([1, 2, 3], codes=np.int32([0, 1, 0]), keys=["a", "b"]))
        writer.add(rows_of([4, 5, 6], codes=np.int32([0, 1, 2]), keys=["b", "c", "a"]))
        groups = spill.by_group(writer.rows(), ["b", "none", "a"])
        assert [read_back(rows) for rows in groups] == [[2, 4], [], [1, 3, 6]]


def test_a_sample_covers_the_whole_input():
    with Spill() as spill:
        writer = spill.writer()
        for part in np.split(np.arange(1_200_000), 6):
            writer.add(rows_of(part))
        x = writer.rows().sample(4096).x[0].values
    assert len(np.unique(x)) == 4096
    assert np.histogram(x, 8, (0, 1_200_000))[0].tolist() == [512] * 8


def test_its_files_have_no_name_and_are_closed_after_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    open_before = len(os.listdir("/dev/fd"))
    with pytest.raises(KeyboardInterrupt), Spill() as spill:
        spill.writer().add(rows_of([1]))
        assert not list(tmp_path.iterdir())
        raise KeyboardInterrupt
    assert len(os.listdir("/dev/fd")) <= open_before


def test_says_what_to_do_when_it_cannot_write(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    with pytest.raises(FileError, match="TMPDIR"), Spill() as spill:
        spill.writer().add(rows_of([1]))
