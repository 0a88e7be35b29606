"""Whether a post is admitted, and its body as lines. A post is refused whole or taken whole."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import parse_qsl

from aiohttp import BasicAuth, web

from streamfit.limits import MAX_LIVE_LINE
from streamfit.sources.live.access import TOKEN_VARIABLE, Access
from streamfit.sources.live.lines import TOO_LONG, as_lines

MAX_POST_BYTES = 32 << 20
"""As sent, and again once unpacked."""
_ADVICE = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")
_FORM = re.compile(rb"[^=&\s,]+=[^=&\s]*(?:&[^=&\s,]+=[^=&\s]*)+")


class Refusal(web.HTTPException):
    """In the form that the clients of InfluxDB 1 and 2 both show."""

    def __init__(self, status: int, why: str) -> None:
        self.status_code, self.why = status, why
        text = json.dumps(
            {"code": "invalid" if status < 500 else "unavailable", "message": why, "error": why}
        )
        super().__init__(text=text, content_type="application/json", headers=_ADVICE.get(status))


def check_sender(request: web.Request, access: Access) -> None:
    # A browser names the page in every POST. We serve no page, so each is of another origin.
    if "Origin" in request.headers or request.headers.get("Sec-Fetch-Site", "none") != "none":
        raise Refusal(403, "web pages may not post readings")
    if not access.knows_host(request.headers.get("Host", "localhost")):
        raise Refusal(403, f"without {TOKEN_VARIABLE}, only localhost and loopback addresses are answered")
    authorization = request.headers.get("Authorization", "")
    scheme, _, offered = authorization.partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            offered = BasicAuth.decode(authorization).password
    offers = offered, request.query.get("token", ""), request.query.get("p", "")
    if not any(access.admits("", offer.strip()) for offer in offers):
        raise Refusal(401, f"give the token in {TOKEN_VARIABLE}, as in the header Authorization: Token TOKEN")


async def lines_of(request: web.Request, hold: Callable[[int], None]) -> bytes:
    """`hold` is told of all the memory that the body takes, and may refuse it."""
    encoding = request.headers.get("Content-Encoding", "").lower()
    if encoding not in ("", "identity", "gzip", "x-gzip"):
        raise Refusal(415, "a body is plain, or packed with gzip")
    if request.content_type.startswith("multipart/"):
        raise Refusal(415, "send the readings as the body itself, not as a part of a form")
    _check_size(request.content_length or 0)
    received = bytearray()
    try:
        async for block in request.content.iter_any():
            hold(len(block))
            received += block
            _check_size(len(received))
    except (ConnectionError, web.RequestPayloadError):
        raise Refusal(400, "the body was cut short") from None
    body = bytes(received)
    if body.startswith(b"\x1f\x8b") or (body and encoding.endswith("gzip")):
        try:
            body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(MAX_POST_BYTES + 1)
        except (OSError, EOFError, zlib.error):
            raise Refusal(400, "the body is not whole gzip") from None
        _check_size(len(body))
        hold(len(body))
    if request.path == "/" and len(body) <= MAX_LIVE_LINE and _FORM.fullmatch(body):
        body = _form_as_json(body)
    lines, end = as_lines(body), 0
    while found := lines.rfind(b"\n", end, end + MAX_LIVE_LINE + 1) + 1:
        end = found
    if end < len(lines):
        raise Refusal(413, TOO_LONG)
    return lines


def _check_size(size: int) -> None:
    if size > MAX_POST_BYTES:
        raise Refusal(413, f"a body may hold {MAX_POST_BYTES >> 20} MB, also once unpacked")


def _form_as_json(body: bytes) -> bytes:
    """`temp=21.5&room=attic`, as small devices send it."""
    fields = (
        f"{json.dumps(name)}:{text if _NUMBER.fullmatch(text) else json.dumps(text)}"
        for name, text in parse_qsl(body.decode(errors="replace"))
    )
    return f"{{{','.join(fields)}}}".encode()
