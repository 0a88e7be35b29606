import os
import socket
import threading
import time
from contextlib import suppress

import pytest

import streamfit
from streamfit.limits import MAX_LIVE_LINE
from streamfit.sources.live import listeners


@pytest.mark.parametrize("url", ["tcp://:0", "udp://:0", "unix://{folder}/feed"])
def test_each_listener_gives_the_exact_fit(running, tmp_path, exact_slope, url):
    watch = running(listen=url.format(folder=tmp_path))
    points = [(1_767_225_600 + i / 10, 20 + i * i % 7 / 8) for i in range(60)]
    links = [watch.connect() for _ in range(3)]
    for i, (x, y) in enumerate(points):
        links[i % 3].send(f"{x},{y}\n".encode())
    (series,) = watch.counts(rows=60).series
    assert (series.fit.n, series.fit.slope, series.status) == (60, exact_slope(points), "ok")


def test_listeners_bind_to_loopback_and_say_the_port(running):
    urls = running(listen=["tcp://:0", "udp://localhost:0"]).watch.urls
    assert [url.rpartition(":")[0] for url in urls] == ["tcp://127.0.0.1", "udp://127.0.0.1"]
    assert all(int(url.rpartition(":")[2]) for url in urls)


def test_a_port_in_use_is_an_error(running):
    first = running(listen=["tcp://:0", "udp://:0"])
    for url in first.watch.urls:
        with pytest.raises(streamfit.StreamfitError, match=r"cannot listen on .* in use"):
            running(listen=url)


def test_a_unix_listener_replaces_an_abandoned_socket_and_nothing_else(running, tmp_path):
    with socket.socket(socket.AF_UNIX) as dead:
        dead.bind(str(tmp_path / "old"))
    watch = running(listen=f"unix://{tmp_path}/old")
    (tmp_path / "file").write_text("precious")
    for name in ("old", "file"):
        with pytest.raises(streamfit.StreamfitError, match="in use"):
            running(listen=f"unix://{tmp_path}/{name}")
    watch.connect().send(b"1,2\n")
    watch.counts(rows=1)
    watch.end()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"]


@pytest.mark.parametrize("split", range(1, 5))
def test_a_line_split_over_reads_is_one_point(running, split):
    watch = running(listen="tcp://:0")
    link = watch.connect()
    link.send(b"1,25\n"[:split])
    seen = watch.when(lambda now: now.connections).time
    assert watch.when(lambda now: now.time > seen).totals.rows == 0
    link.send(b"1,25\n"[split:])
    (series,) = watch.counts(rows=1).series
    assert (series.fit.n, series.fit.ranges[0][0], series.fit.ranges[1][0]) == (1, 1, 25)


def test_a_line_cut_by_a_disconnect_is_bad(fed):
    last = fed("1,10\n2,20\n3,3")
    assert (last.series[0].fit.n, last.series[0].fit.slope, last.totals.bad) == (2, 10, 1)
    assert any("cut off" in line for line in fed.log)


def test_an_endless_line_is_one_bad_line(fed):
    last = fed(b"1,10\n" + b"7" * 40 * MAX_LIVE_LINE + b",1\n2,20\n")
    assert (last.series[0].fit.n, last.series[0].fit.slope, last.totals.bad) == (2, 10, 1)


@pytest.mark.parametrize("url", ["tcp://:0", "udp://:0"])
def test_peers_are_hosts(running, url):
    watch = running(listen=url, by="peer")
    for origin, line in [("1", b"0,0"), ("2", b"0,0"), ("1", b"1,3"), ("2", b"1,5")]:
        watch.connect(origin=f"127.0.0.{origin}").send(line + b"\n" * (url < "udp"))
    slopes = {series.group["peer"]: series.fit.slope for series in watch.counts(rows=4).series}
    assert slopes == {"127.0.0.1": 3, "127.0.0.2": 5}


@pytest.mark.parametrize("noise", [b"loud,1,1\n", b"\x00\xff 1 {{ 2\n", b"no digits here\n"])
def test_a_flood_and_a_stalled_client_starve_no_other(running, noise):
    watch = running(listen="tcp://:0", by=1)
    loud, stalled, quiet = (watch.connect() for _ in range(3))

    def flood():
        with suppress(OSError):
            while True:
                loud.sendall(noise * 10_000)

    threading.Thread(target=flood, daemon=True).start()
    stalled.send(b"stalled,1,")
    watch.when(lambda now: now.totals.rows + now.totals.bad + now.messages > 20_000)
    quiet.send(b"quiet,1,2\nquiet,2,4\n")
    watch.when(lambda now: any(s.name == "quiet" and s.fit.slope == 2 for s in now.series))
    loud.shutdown(socket.SHUT_RDWR)
    assert len(watch.log) < 20


def test_past_the_limit_a_client_is_refused_or_takes_an_idle_place(running, monkeypatch):
    monkeypatch.setattr(listeners, "MAX_CONNECTIONS", 2)
    watch = running(listen="tcp://:0")
    idle, busy, refused = (watch.connect() for _ in range(3))
    assert refused.recv(1) == b""
    watch.says("the limit is 2 connections")
    busy.send(b"1,2\n")
    watch.counts(rows=1)
    monkeypatch.setattr(listeners, "IDLE_SECONDS", 0)
    watch.connect().send(b"2,4\n")
    assert idle.recv(1) == b""
    assert watch.counts(rows=2).connections == 2


@pytest.mark.parametrize("family", ["AF_INET", "AF_UNIX"])
def test_an_outgoing_connection_comes_back(running, tmp_path, family):
    family = getattr(socket, family)
    with socket.socket(family) as server:
        server.bind(("127.0.0.1", 0) if family == socket.AF_INET else str(tmp_path / "feed"))
        place = server.getsockname()
        watch = running(f"unix://{place}" if family != socket.AF_INET else f"tcp://:{place[1]}", x="t", y="v")
        watch.says("cannot reach")
        server.listen()
        for lines in (b"t,v\n1,2\n2,", b"2,4\n", b"v,t\n6,3\n"):
            with server.accept()[0] as link:
                link.send(lines)
        last = watch.counts(rows=3)
    assert (last.series[0].fit.slope, last.totals.bad) == (2, 1)


def test_a_serial_port_drops_its_first_fragment_and_survives_unplugging(running, tmp_path):
    port = tmp_path / "ttyUSB0"
    watch = running(f"serial://{port}?baud=115200")
    for plugging, lines in enumerate(
        [b"0,21\r\nReady\r\n1000,21.5\r\n2000,22.0\r\n", b"0,9\r\n3000,22.5\r\n"], 1
    ):
        device, host = os.openpty()
        port.symlink_to(os.ttyname(host))
        watch.says("connected to", times=plugging)
        os.write(device, lines)
        last = watch.counts(rows=1 + plugging)
        port.unlink()
        os.close(device)
        os.close(host)
        watch.says("lost", times=plugging)
    assert (last.series[0].fit.n, last.series[0].fit.slope) == (3, 0.0005)


def test_a_device_that_resets_keeps_its_header(running):
    device, host = os.openpty()
    watch = running(f"serial://{os.ttyname(host)}", x="ms", y="temp")
    watch.says("connected to")
    time.sleep(0.5)
    os.write(device, b"temp,ms\r\n20,1000\r\n21,2000\r\n")
    assert watch.counts(rows=2).series[0].fit.slope == 0.001
    watch.end()
    os.close(device)
    os.close(host)


@pytest.mark.parametrize("baud", ["0", "9" * 20, "fast"])
def test_a_speed_that_no_port_has(running, baud):
    with pytest.raises(streamfit.UsageError, match="baud"):
        running(f"serial://absent?baud={baud}")


def test_a_named_pipe_outlives_its_writers(running, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    watch = running(tmp_path / "pipe")
    for line in ("1,2\n", "2,4\n"):
        (tmp_path / "pipe").write_text(line)
    assert watch.counts(rows=2).series[0].fit.slope == 2
