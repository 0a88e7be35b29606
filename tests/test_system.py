"""What has to hold on every system, by different means."""

import os
import subprocess
import sys
import threading

import pytest

from streamfit import system


def test_a_file_being_read_can_be_rotated_and_deleted(tmp_path):
    log = tmp_path / "水位 ü.log"
    log.write_bytes(b"1\r\n\x1a2\n")
    with open(system.open_shared(log), "rb") as file:
        log.rename(tmp_path / "old")
        log.write_bytes(b"new")
        (tmp_path / "old").unlink()
        assert file.read() == b"1\r\n\x1a2\n"


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        system.open_shared(tmp_path / "absent")


def test_a_lock_keeps_out_other_locks_but_no_reader(tmp_path):
    path = tmp_path / "journal"
    path.write_bytes(b"record")
    with path.open("a+b", buffering=0) as second:
        with path.open("a+b", buffering=0) as first:
            assert system.try_lock(first.fileno())
            assert not system.try_lock(second.fileno())
            os.write(first.fileno(), b"\n")
            assert path.read_bytes() == b"record\n"
        assert system.try_lock(second.fileno())


def test_a_file_is_replaced_though_someone_is_reading_it(tmp_path):
    (tmp_path / "state").write_bytes(b"old")
    (tmp_path / "draft").write_bytes(b"new")
    reader = threading.Timer(0.05, (tmp_path / "state").open("rb").close)
    reader.start()
    system.replace(tmp_path / "draft", tmp_path / "state")
    reader.join()
    assert (tmp_path / "state").read_bytes() == b"new"


def test_redirected_output_has_bare_line_feeds_and_loses_no_character(tmp_path):
    (tmp_path / "a.csv").write_bytes("x,水位\n1,2\n2,3\n3,5\n".encode())
    printed = subprocess.check_output([sys.executable, "-m", "streamfit", "fit", tmp_path / "a.csv"])
    assert printed.startswith("水位 = 1.5 × x".encode())
    assert b"\r" not in printed


def test_a_reader_that_leaves_ends_the_command_quietly(tmp_path):
    (tmp_path / "a.csv").write_bytes(b"".join(b"%d,%d\n" % (x, x % 7) for x in range(50_000)))
    call = [sys.executable, "-m", "streamfit", "rolling", tmp_path / "a.csv", "--window=9"]
    with subprocess.Popen(call, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert b"rror" not in process.stderr.read()
    assert process.returncode != 0
