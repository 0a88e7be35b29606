"""A file on a web server: read by ranges if the server has them and the file holds still, else in one go."""

import io
import re
import ssl
import time
import urllib.request
import weakref
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from functools import cache
from http.client import HTTPException, HTTPResponse, IncompleteRead
from string import punctuation
from typing import IO, Any
from urllib.error import HTTPError, URLError
from urllib.parse import quote, unquote_to_bytes, urlsplit

from streamfit.errors import FileError
from streamfit.paths import shown
from streamfit.sources.files import Guarded, Input, Pipe, reading, unreadable

SILENCE_SECONDS = 300
PAUSES = (0.25, 0.5, 1, 2, 4)
"""Before each further try."""
LONGEST_RETRY_AFTER = 60
SAMPLE_BYTES, PASS_BYTES = 2**18, 2**23
HELD_BYTES = 2**22
_PASSING = (408, 429, 500, 502, 503, 504)
_BREAKS = (ConnectionResetError, ConnectionAbortedError, TimeoutError, IncompleteRead, ssl.SSLEOFError)
_open_downloads: "weakref.WeakSet[WebFile]" = weakref.WeakSet()


class WebFile(Input):
    def __init__(self, url: str) -> None:
        self.name, self.identity, self.size = shown(url), url, None
        self._url = url
        self._head = b""
        self._first: tuple[Pipe, HTTPResponse] | None = None
        """The download that is sampled. The pass reads on in it, since an export differs each time."""
        for earlier in list(_open_downloads):  # a simple server answers one request at a time
            earlier._let_go()
        with reading(self.name):
            self._look()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_first": None}

    def __del__(self) -> None:
        self._let_go()

    @contextmanager
    def open(self, sampling: bool = False) -> Iterator[IO[bytes]]:
        if self.size == len(self._head):
            yield io.BytesIO(self._head)
        elif self.size is not None:
            yield io.BufferedReader(_Ranges(self, self.size), SAMPLE_BYTES if sampling else PASS_BYTES)
        elif self._first:
            try:
                with self._first[0].open(sampling) as stream:
                    yield stream
            finally:
                if not sampling:
                    self._let_go()
        else:
            with reading(self.name):
                response = _get(self._url)
            with response, self._as_pipe(response).open() as stream:
                yield stream

    def read_range(self, start: int, buffer: memoryview) -> int:
        if start < len(self._head):
            piece = self._head[start : start + len(buffer)]
            buffer[: len(piece)] = piece
            return len(piece)
        with reading(self.name):
            for pause in PAUSES:
                with _get(self._url, start, len(buffer)) as response, suppress(*_BREAKS):
                    if _version(response, start) != self.version:
                        raise self._changed()
                    if count := response.readinto(buffer):
                        return count
                time.sleep(pause)
            raise ConnectionError("the server keeps breaking off")

    def _look(self) -> None:
        response = _get(self._url, 0, SAMPLE_BYTES)
        if response.status == 206:
            head = b""
            with response, suppress(*_BREAKS):
                self.version = _version(response, 0)
                head = response.read()
            if self.version and (self.version[0] == len(head) or self._holds_still(response)):
                self.size, self._head = int(self.version[0]), head
                return
            response = _get(self._url)
        self.version = ()
        self._first = self._as_pipe(response), response
        _open_downloads.add(self)
        if len(self._head) < HELD_BYTES:
            self.size = len(self._head)
            self._let_go()

    def _holds_still(self, first: HTTPResponse) -> bool:
        """What is made anew for each request has no pieces that fit together."""
        with suppress(TypeError, ValueError):
            age = parsedate_to_datetime(first.headers["Date"]) - parsedate_to_datetime(
                first.headers["Last-Modified"]
            )
            if age.total_seconds() <= 1 and not first.headers["ETag"]:
                return False
        with _get(self._url, 1, 1) as second:
            return _version(second, 1) == self.version

    def _as_pipe(self, response: HTTPResponse) -> Pipe:
        """A later download must begin as the one that was sampled did."""
        body = _Whole(response)
        pipe = Pipe(self.name, io.BufferedReader(Guarded(body, lambda error: unreadable(self.name, error))))
        with pipe.open(sampling=True) as stream:
            head = stream.read(HELD_BYTES)
        if self._head and head != self._head:
            raise self._changed()
        self._head = head
        return pipe

    def _let_go(self) -> None:
        if self._first:
            self._first[1].close()
        self._first = None

    def _changed(self) -> FileError:
        return FileError(f"{self.name} changed while it was being read: download it first")


class _Whole:
    """http.client takes a body that breaks off for one that has ended."""

    def __init__(self, response: HTTPResponse) -> None:
        self._response = response

    def readinto(self, buffer: Any) -> int:
        count = self._response.readinto(buffer)
        if not count and self._response.length:
            raise ConnectionError(f"the download broke off {self._response.length:,} bytes before its end")
        return count

    def tell(self) -> int:
        return 0


class _Ranges(io.RawIOBase):
    def __init__(self, file: WebFile, size: int) -> None:
        self._file, self._size, self._place = file, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._place = max(0, offset + (0, self._place, self._size)[whence])
        return self._place

    def readinto(self, buffer: Any) -> int:
        room = memoryview(buffer).cast("B")[: max(0, self._size - self._place)]
        count = self._file.read_range(self._place, room) if len(room) else 0
        self._place += count
        return count

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self.read(PASS_BYTES) or b"", b""))


def _version(response: HTTPResponse, start: int) -> tuple[Any, ...]:
    """The size and the checksum or date of the whole; empty unless this is the range that was asked for."""
    given = re.fullmatch(rf"bytes {start}-\d+/(\d+)", response.headers.get("Content-Range", ""))
    return (int(given[1]), response.headers["ETag"] or response.headers["Last-Modified"]) if given else ()


def _get(url: str, start: int = 0, size: int | None = None) -> HTTPResponse:
    """urllib sends the query as it was typed, asks for the bytes unencoded and knows the proxies."""
    parts = urlsplit(url)
    login, _, host = parts.netloc.rpartition("@")
    path, query = (quote(text, punctuation) for text in (parts.path, parts.query))
    headers = {"User-Agent": "streamfit", "Accept": "*/*"}
    headers |= {"Range": f"bytes={start}-{start + size - 1}"} if size else {}
    bare = f"{parts.scheme}://{host}{path}{'?' * bool(query)}{query}"
    secure = urllib.request.HTTPSHandler(context=_certificates())
    opener = urllib.request.build_opener(urllib.request.HTTPCookieProcessor(), _Login(login, bare), secure)
    for pause in (*PAUSES, None):
        try:
            response: HTTPResponse = opener.open(
                urllib.request.Request(bare, None, headers), timeout=SILENCE_SECONDS
            )
        except HTTPError as error:
            error.close()
            if error.code == 416 and size and not start:  # an empty file has no range
                return _get(url)
            if pause is None or error.code not in _PASSING:
                raise ConnectionError(f"the server answered {error.code} {error.reason}") from None
            asked = error.headers.get("Retry-After", "")
            time.sleep(min(int(asked), LONGEST_RETRY_AFTER) if asked.isdecimal() else pause)
        except (OSError, HTTPException) as error:
            cause = getattr(error, "__context__", None) if isinstance(error, URLError) else error
            if pause is None or not isinstance(cause, _BREAKS) or isinstance(cause, TimeoutError):
                raise ConnectionError(getattr(cause, "strerror", None) or str(cause or error)) from None
            time.sleep(pause)
        else:
            break
    return response


class _Login(urllib.request.BaseHandler):
    """Sends the login of the URL, also after a redirect, but only to the server that it was given for."""

    def __init__(self, login: str, url: str) -> None:
        self._login, self._server = unquote_to_bytes(login), urlsplit(url)[:2]

    def http_request(self, request: urllib.request.Request) -> urllib.request.Request:
        if self._login and urlsplit(request.full_url)[:2] == self._server:
            pair = self._login if b":" in self._login else self._login + b":"
            request.add_unredirected_header("Authorization", f"Basic {b64encode(pair).decode()}")
        return request

    https_request = http_request


@cache
def _certificates() -> ssl.SSLContext:
    return ssl.create_default_context()
