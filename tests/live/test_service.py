import asyncio
import json
import os
import socket
import threading
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import numpy as np
import pytest

import streamfit
from streamfit.errors import KindError, UsageError


def test_pushed_readings_of_every_form():
    start = datetime(2026, 3, 1, tzinfo=UTC)
    forms = {
        "pairs": lambda i: (i, np.float32(2 * i)),
        "times": lambda i: (start + timedelta(seconds=i), Decimal(2 * i)),
        "fields": lambda i: {"time": start + timedelta(seconds=i), "level": np.int64(2 * i)},
        "text": lambda i: f"{i};{2 * i}\n",
    }
    for name, form in forms.items():
        with streamfit.watch(push=True, by="topic") as feed:
            feed.push(*map(form, range(5)), topic=name)
        assert [(one.name, one.fit.n, one.fit.slope) for one in feed.latest().series] == [(name, 5, 2)]


def test_pushed_numbers_are_timed_by_arrival():
    with streamfit.watch(push=True) as feed:
        feed.push(21.5, float("nan"), None, np.float64(22))
        with pytest.raises(KindError, match="a reading is"):
            feed.push(object())
    (series,) = feed.latest().series
    assert (series.is_time, series.last, series.counts.rows, series.counts.missing) == (True, 22, 4, 2)
    with pytest.raises(UsageError, match="has ended"):
        feed.push(1)


def test_nothing_pushed_from_many_threads_is_lost():
    def push(topic):
        for start in range(0, 40_000, 500):
            feed.push("\n".join(f"{x},{3 * x}" for x in range(start, start + 500)), topic=topic)

    with streamfit.watch(push=True, by="topic") as feed:
        threads = [threading.Thread(target=push, args=[name]) for name in "abc"]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert [(series.fit.n, series.fit.slope) for series in feed.latest().series] == [(40_000, 3)] * 3


def test_async_for_leaves_the_event_loop_free(tmp_path):
    async def main():
        async with streamfit.watch(push=True, every=0.01, limit=5, state=tmp_path / "s", start=False) as feed:

            async def sense():
                for x in range(5):
                    await asyncio.sleep(0.02)
                    feed.push((x, 2 * x))

            sensing = asyncio.create_task(sense())
            snapshots = [snapshot async for snapshot in feed]
            await sensing
        return snapshots[-1]

    last = asyncio.run(main())
    assert (last.final, last.series[0].fit.slope, streamfit.load(tmp_path / "s").n) == (True, 2, 5)


def test_cancelling_an_async_for_saves_the_state(tmp_path):
    async def main():
        feed = streamfit.watch(push=True, every="1h", state=tmp_path / "s")
        feed.push((1, 2), (2, 4), (3, 6))
        with suppress(TimeoutError):
            async with asyncio.timeout(0.05):
                async for _ in feed:
                    raise AssertionError("no report is due")
        assert feed.latest().final

    asyncio.run(main())
    assert streamfit.load(tmp_path / "s").n == 3


def test_outputs_do_not_hurry_the_reports(until):
    with streamfit.watch(push=True, http=0, every="1h", below=10) as feed:
        feed.push(*((x, 5) for x in range(12)))
        until(lambda: feed.latest().totals.rows == 12)
        feed.stop()
        (only,) = feed
    assert only.final and [event.alert for event in only.events] == ["past"]


@pytest.mark.parametrize("as_json", [False, True])
def test_quiet_logs_only_events(command, as_json):
    process = command("--quiet", "--by=1", "--below=10", "--every=0.01", *["--json"] * as_json)
    out, errors = process.communicate("".join(f"low,{x},5\nfine,{x},50\n" for x in range(12)))
    assert [json.loads(line)["name"] for line in out.splitlines()] == ["low"] * as_json
    _understood, event, summary = errors.splitlines()
    assert "low" in event and "below 10" in event and summary == "24 rows"


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_a_blocked_stream_stops_neither_saving_nor_the_end(command, tmp_path, until, stream):
    unread, full = os.pipe()
    os.set_blocking(full, False)
    with suppress(BlockingIOError):
        while True:
            os.write(full, b"." * 512)
    os.set_blocking(full, True)
    with socket.create_server(("127.0.0.1", 0)) as sensor:
        url = f"tcp://127.0.0.1:{sensor.getsockname()[1]}"
        process = command(url, "--every=0.01", "--state", tmp_path / "state", **{stream: full})
        with sensor.accept()[0] as link:
            link.sendall(b"1,2\n2,4\n3,6\n4,x\n")
            until(lambda: streamfit.load(tmp_path / "state").n == 3)
            link.sendall(b"5,10\n")
            process.terminate()
            assert process.wait(30) == 0
    assert streamfit.load(tmp_path / "state").n == 4
    os.close(unread)
    os.close(full)
