import gzip
import json
import socket
import threading
from contextlib import closing, suppress
from http.client import HTTPConnection

import pytest
from influxdb_client import InfluxDBClient, Point
from influxdb_client.client.write_api import SYNCHRONOUS
from influxdb_client.rest import ApiException

import streamfit
from streamfit.limits import MAX_LIVE_LINE
from streamfit.sources.live import bodies, posts
from streamfit.sources.live.address import Address

START = 1_772_359_200
TOKEN = "a-token-of-some-length"


def post(url, body, path="/", **headers):
    address = Address.parse(url)
    with closing(HTTPConnection(address.host, address.port, timeout=20)) as link:
        link.request("POST", path, body, {name.replace("_", "-"): value for name, value in headers.items()})
        return link.getresponse().status


@pytest.fixture
def listening(running):
    def start(**options):
        watch = running(listen="http://:0", **options)
        return watch, watch.watch.urls[0]

    return start


@pytest.mark.parametrize("is_packed", [False, True])
def test_the_official_client_at_each_precision(listening, monkeypatch, is_packed):
    monkeypatch.setenv("STREAMFIT_HTTP_TOKEN", TOKEN)
    watch, url = listening(y="level", by="tank")
    assert url.startswith("http://127.0.0.1:") and TOKEN not in url
    with InfluxDBClient(url, TOKEN, org="farm", enable_gzip=is_packed) as client:
        assert client.ping()
        for i, precision in enumerate(["s", "ms", "us", "ns"]):
            point = Point("water").tag("tank", "north 1").field("level", 2.5 * i)
            client.write_api(SYNCHRONOUS).write("tanks", record=point.time((START + i) * 1000**i, precision))
    with InfluxDBClient(url, "wrong", org="farm") as client, pytest.raises(ApiException, match="401"):
        client.write_api(SYNCHRONOUS).write("tanks", record="water level=1")
    (series,) = watch.counts(rows=4).series
    assert (series.name, series.fit.slope, series.fit.ranges[0]) == ("north 1", 2.5, (START, START + 3))


def test_the_declared_precision_holds_whatever_the_size(listening):
    watch, url = listening()
    for precision, stamp, value in [
        ("h", 1, 3600),
        ("m", 2, 120),
        ("s", 3, 3),
        ("ms", 4000, 4),
        ("n", 10**9, 1),
    ]:
        assert post(url, f"m v={value} {stamp}", f"/write?db=a&precision={precision}") == 204
    assert post(url, "m v=1 1", "/write?precision=days") == 400
    assert post(url, "", "/query?q=CREATE+DATABASE+a") == 200
    fit = watch.counts(rows=5).series[0].fit
    assert (fit.slope, fit.ranges[0]) == (1, (1, 3600))


@pytest.mark.parametrize(
    "spell",
    [
        lambda t, v: f"time,v\r\n{t},{v}",
        lambda t, v: json.dumps({"time": t, "v": v}, indent=2),
        lambda t, v: json.dumps([{"time": t, "v": v}]),
        lambda t, v: f"time={t}&v={v}",
        lambda t, v: f"m v={v} {t}000000000\n",
    ],
)
def test_any_payload_at_the_root(listening, spell):
    watch, url = listening(by="topic")
    for i in range(3):
        assert post(url, spell(START + i, 3 * i), "/?topic=attic") == 204
    last = watch.counts(rows=3)
    assert (last.series[0].name, last.series[0].fit.slope, last.totals.bad) == ("attic", 3, 0)


def test_one_host_may_post_in_several_forms(listening):
    watch, url = listening(x="time", y="v")
    for i in range(0, 9, 3):
        post(url, json.dumps({"time": START + i, "v": i}))
        post(url, f"time,v\n{START + i + 1},{i + 1}" if not i else f"{START + i + 1},{i + 1}")
        post(url, f"time={START + i + 2} v={i + 2}")
    last = watch.end()
    assert (last.series[0].fit.n, last.series[0].fit.slope, last.totals.bad) == (9, 1, 0)


def test_what_is_refused_is_not_counted(listening, monkeypatch):
    monkeypatch.setattr(bodies, "MAX_POST_BYTES", 200_000)
    watch, url = listening()
    assert post(url, "1,2", Origin="https://example.org") == 403
    assert post(url, "1,2", Origin="null") == 403
    assert post(url, "1,2", Host="example.org") == 403
    assert post(url, "1,2", "/elsewhere") == 404
    assert post(url, "", Content_Length="200001") == 413
    assert post(url, gzip.compress(b"1,2\n" * 60_000), Content_Encoding="gzip") == 413
    assert post(url, "1,2\n" + "7" * MAX_LIVE_LINE + ",1") == 413
    assert post(url, gzip.compress(b"1,2\n")[:-2], Content_Encoding="gzip") == 400
    assert post(url, "1,2", Content_Encoding="br") == 415
    with socket.create_connection(("127.0.0.1", Address.parse(url).port)) as link:
        link.sendall(b"POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n1,2\n")
    monkeypatch.setattr(posts, "MOST_HELD_BYTES", 5)
    assert post(url, "1,2\n3,4") == 503
    assert post(url, iter([b"5,", b"6"])) == 204
    last = watch.end()
    assert (last.totals.rows, last.totals.bad) == (1, 0)
    watch.says("web pages may not post")


def test_each_way_to_give_the_token(listening, monkeypatch):
    monkeypatch.setenv("STREAMFIT_HTTP_TOKEN", TOKEN)
    _, url = listening()
    assert post(url, "m v=1", "/write") == 401
    assert post(url, "m v=1", "/write?p=%C3%BC", Authorization="Basic !") == 401
    assert post(url, "m v=1", f"/write?u=me&p={TOKEN}") == 204
    assert post(url, "m v=1", "/write", Authorization=f"Bearer {TOKEN}", Host="example.org") == 204
    assert post(url, "m v=1", "/write", Authorization="Basic bWU6YS10b2tlbi1vZi1zb21lLWxlbmd0aA==") == 204


def test_a_post_is_used_whole_past_the_limit(listening):
    watch, url = listening(limit=2)
    assert post(url, "1,2\n2,4\n3,6") == 204
    assert watch.when(lambda now: now.final).totals.rows == 3


def test_what_was_answered_survives_kill_9(command, running, tmp_path, until):
    process = command("--listen", "http://:0", "--state", tmp_path / "state", "--by", "1")
    url, answered = process.url().name, {}

    def send(name):
        with suppress(OSError):
            while post(url, f"{name},{answered.get(name, 0)},1") == 204:
                answered[name] = answered.get(name, 0) + 1

    senders = [threading.Thread(target=send, args=[name]) for name in "abcd"]
    for sender in senders:
        sender.start()
    until(lambda: len(answered) == 4 and min(answered.values()) > 20)
    process.kill()
    for sender in senders:
        sender.join()
    process.wait()
    last = running(listen="http://:0", state=tmp_path / "state", by="1").end()
    assert [series.fit.n - answered[series.name] in (0, 1) for series in last.series] == [True] * 4


def test_a_path_is_no_part_of_the_address(running):
    with pytest.raises(streamfit.UsageError, match="only a host and a port"):
        running(listen="http://:0/write")


@pytest.mark.parametrize("kind", ["multipart/form-data", "application/x-www-form-urlencoded; charset=none"])
def test_a_query_that_cannot_be_read(listening, kind):
    _, url = listening()
    assert post(url, b"q=\xff", "/query", Content_Type=kind) == 400
    assert post(url, "q=CREATE+DATABASE+a", "/query", Content_Type="application/x-www-form-urlencoded") == 200
