import gzip
import io
import pickle
import re
import threading
from base64 import b64encode
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, HTTPServer

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamfit
from streamfit.errors import FileError
from streamfit.sources import web

ROWS = 40_000
TEXT = b"x,y\n" + b"".join(b"%d,%d\n" % (i, 3 * i) for i in range(ROWS))


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.asked.append((self.path, self.headers))
        status, body, headers = server.answer(len(server.asked))
        if "gzip" in self.headers.get("Accept-Encoding", ""):
            body, headers = gzip.compress(body), headers | {"Content-Encoding": "gzip"}
        if (
            status == 200
            and server.has_ranges
            and (wanted := re.findall(r"\d+", self.headers["Range"] or ""))
        ):
            first, last = int(wanted[0]), min(int(wanted[1]), len(body) - 1)
            headers = headers | {"Content-Range": f"bytes {first}-{last}/{len(body)}"}
            status, body = 206, body[first : last + 1]
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[: server.most])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    for name, value in {"PAUSES": (0, 0, 0), "SAMPLE_BYTES": 2**16, "HELD_BYTES": 2**17}.items():
        monkeypatch.setattr(web, name, value)
    for name in ("http_proxy", "HTTP_PROXY", "no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    with HTTPServer(("127.0.0.1", 0), Handler) as made:
        made.asked, made.has_ranges, made.most, made.handle_error = [], True, None, lambda *_: None
        made.answer = lambda _: (200, TEXT, {"ETag": '"1"'})
        made.url = f"http://127.0.0.1:{made.server_port}/a.csv"
        threading.Thread(target=made.serve_forever, args=[0.01], daemon=True).start()
        yield made
        made.shutdown()


def is_whole(url):
    fit = streamfit.fit(url, "x", "y")
    return (fit.n, fit.slope) == (ROWS, 3)


@pytest.mark.parametrize("has_ranges", [True, False])
def test_a_signed_query_and_a_login_are_sent_as_typed(server, has_ranges):
    server.has_ranges = has_ranges
    assert is_whole(server.url.replace("//", "//me:a%40b@") + "?sig=a%2Fb%3d%7E+c")
    seen = {(path, headers["Authorization"]) for path, headers in server.asked}
    assert seen == {("/a.csv?sig=a%2Fb%3d%7E+c", f"Basic {b64encode(b'me:a@b').decode()}")}


def test_a_login_is_not_passed_on_to_another_server(server):
    elsewhere = server.url.replace("127.0.0.1", "localhost")
    server.answer = lambda n: (302, b"", {"Location": elsewhere}) if n % 2 else (200, TEXT, {})
    assert is_whole(server.url.replace("//", "//me:secret@"))
    assert {headers["Authorization"] for _, headers in server.asked[1::2]} == {None}


@pytest.mark.parametrize("has_ranges", [True, False])
def test_a_busy_server_is_asked_again(server, has_ranges):
    server.has_ranges = has_ranges
    server.answer = lambda n: (200, TEXT, {}) if n % 3 == 0 else (503, b"busy", {"Retry-After": 0})
    assert is_whole(server.url)
    server.answer = lambda _: (503, b"", {})
    with pytest.raises(FileError, match="answered 503"):
        is_whole(server.url)


def test_a_download_that_breaks_off_is_resumed_or_refused(server):
    server.most = 50_000
    assert is_whole(server.url)
    server.has_ranges, server.most = False, TEXT.index(b"\n", 300_000) + 1
    with pytest.raises(FileError, match="broke off"):
        is_whole(server.url)


@pytest.mark.parametrize("has_ranges", [True, False])
@pytest.mark.parametrize("mark", ["ETag", "Last-Modified", "size"])
def test_an_export_that_differs_each_time_is_read_in_one_download(server, has_ranges, mark):
    def export(n):
        headers = {"ETag": {"ETag": f'"{n}"'}, "Last-Modified": {mark: formatdate(usegmt=True)}}.get(mark, {})
        return 200, b"Export %b\n" % (b"i" * n if mark == "size" else b"%c" % (64 + n)) + TEXT, headers

    server.answer, server.has_ranges = export, has_ranges
    assert is_whole(server.url)


def test_a_file_that_is_replaced_meanwhile_is_refused(server):
    server.answer = lambda n: (200, TEXT, {"ETag": f'"{n > 2}"'})
    with pytest.raises(FileError, match="changed while"):
        is_whole(server.url)


def test_a_proxy_is_used(server, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{server.server_port}")
    assert is_whole("http://127.0.0.1:9/b.csv")
    assert server.asked[0][0] == "http://127.0.0.1:9/b.csv"


def test_several_downloads_from_a_server_that_answers_one_at_a_time(server):
    server.has_ranges = False
    assert streamfit.fit([f"{server.url}?{n}" for n in range(3)]).n == 3 * ROWS
    copy = pickle.loads(pickle.dumps(web.WebFile(server.url)))
    assert b"".join(block for block, _ in copy.blocks(2**16)) == TEXT


@pytest.mark.parametrize("has_ranges", [True, False])
def test_parquet(server, has_ranges):
    file = io.BytesIO()
    pq.write_table(pa.table({"x": range(ROWS), "y": range(0, 3 * ROWS, 3)}), file)
    server.answer, server.has_ranges = (lambda _: (200, file.getvalue(), {})), has_ranges
    assert is_whole(server.url)


@pytest.mark.parametrize("has_ranges", [True, False])
def test_an_update_tells_urls_apart_and_adds_their_new_ends(server, has_ranges, tmp_path):
    extra, server.has_ranges = [b""], has_ranges
    server.answer = lambda _: (200, b"Day %c\n" % server.asked[-1][0][-1].encode() + TEXT + extra[0], {})
    urls, state = [f"{server.url}?secret={day}" for day in "AB"], tmp_path / "state"
    assert [streamfit.fit(urls, update=state).n for _ in "12"] == [2 * ROWS] * 2
    extra[0] = b"1,3\n"
    assert streamfit.fit(urls, update=state).n == 2 * ROWS + 2
    assert b"secret" not in state.read_bytes()
