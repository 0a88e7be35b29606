import json
import socket
import subprocess
import sys
from contextlib import ExitStack

from streamfit.limits import MAX_HTTP_CONNECTIONS

PATHS = ["/", "/api/view", "/api/fits", "/metrics", "/healthz"]
WATCH = [sys.executable, "-m", "streamfit", "watch"]


def test_the_records_are_those_of_watch_json(tanks):
    options = ["-x", "time", "-y", "level", "--by=tank", "--per=hour", "--outliers=6", "--json"]
    feed = "".join(f"{json.dumps(reading)}\n" for reading in tanks.readings)
    printed = subprocess.check_output([*WATCH, *options], input=feed, text=True).splitlines()[-5:]
    for record, wanted in zip(tanks.json("/api/fits"), map(json.loads, printed), strict=True):
        for field in ("group", "status", "n", "missing", "slope", "intercept", "rate", "terms"):
            assert record[field] == wanted[field]


def test_health(tanks):
    assert tanks.json("/healthz").items() >= {"status": "ok", "series": 5}.items()


def test_figures_do_not_wait_for_the_next_report(served, tmp_path):
    options = ("-x", "x", "-y", "y", "--state", str(tmp_path / "state"))
    served(*options, every="1h").send({"x": x, "y": 2 * x} for x in range(30)).stop()
    again = served(*options, every="1h")
    assert "streamfit_slope 2.0" in again.request("/metrics").text
    chart = again.json("/api/view")["chosen"]["chart"]
    assert (chart["span"], chart["points"][0], chart["points"][-1]) == ([0, 29], [0, 0], [29, 58])


def test_all_is_read_only_and_for_this_machine(tanks):
    assert tanks.url == f"http://127.0.0.1:{tanks.port}"
    for path in PATHS:
        response = tanks.request(path, Host="localhost:1234")
        assert response.status == 200 and "Access-Control-Allow-Origin" not in response.headers
        assert "default-src 'none'" in response.headers["Content-Security-Policy"]
        assert tanks.request(path, Host=f"other.example:{tanks.port}").status == 403
        assert {tanks.request(path, method).status for method in ("POST", "PUT", "DELETE")} == {405}


def test_a_token_guards_every_path(served):
    watch = served(token="0123456789abcdef")
    for path in PATHS:
        assert watch.request(path).status == watch.request(f"{path}?token=wrong").status == 401
        assert watch.request(path, Authorization=f"Bearer {watch.token}").status == 200
        assert watch.request(f"{path}?token={watch.token}").status == 200
    assert watch.token not in watch.url + watch.stop()


def test_a_wrong_request_gets_400_and_no_traceback(served):
    watch = served()
    assert {watch.request(f"/api/view?{query}").status for query in ("sort=", "sort=x", "page=-1")} == {400}
    assert watch.json("/api/view?page=999&series=%ff")["page"] == 0
    with socket.create_connection(("127.0.0.1", watch.port)) as link:
        link.sendall(b"1,2\n3,4\n\n")
        assert b" 400 " in link.recv(100)
    assert watch.stop() == "0 rows\n"


def test_a_port_in_use(tanks):
    done = subprocess.run([*WATCH, f"--http={tanks.port}"], input="", capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.endswith(f"cannot serve on port {tanks.port} of 127.0.0.1: Address already in use\n")


def test_clients_that_never_read_hold_up_neither_the_feed_nor_the_end(served):
    watch = served("-x", "x", "-y", "y", "--by=sensor")
    watch.send({"x": x, "y": x, "sensor": f"{i:0500}"} for i in range(300) for x in range(3))
    with ExitStack() as stack:
        idle = [
            stack.enter_context(socket.create_connection(("127.0.0.1", watch.port), 30))
            for _ in range(MAX_HTTP_CONNECTIONS + 1)
        ]
        assert idle[0].recv(1) == b""
        for link in idle[-3:]:  # far more than a socket's buffers hold
            link.sendall(b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n" * 20)
            assert link.recv(12) == b"HTTP/1.1 200"
        watch.send({"x": x, "y": x, "sensor": "more"} for x in range(20_000))
        assert watch.stop().endswith("20,900 rows\n")
    assert watch.process.returncode == 0
