"""Cuts a stream of bytes into whole lines, holding back at most one line's worth."""

import codecs
import re
from contextlib import suppress

import msgspec

from streamfit.limits import MAX_LIVE_LINE
from streamfit.sources.live.hub import Channel, Hub

TOO_LONG = f"a line is longer than the limit of {MAX_LIVE_LINE:,} bytes"
_RECORDS = re.compile(rb"\[\s*[{\]]")
_LONE_RETURN = re.compile(rb"\r(?!\n)")


def with_line_feeds(data: bytes) -> bytes:
    """The same number of bytes, with every line ending in a line feed."""
    if b"\r" in data and data.count(b"\r") != data.count(b"\r\n"):
        return _LONE_RETURN.sub(b"\n", data)
    return data


def end_of_lines(data: bytes, count: int) -> int:
    """Where the first `count` lines end; the length of the data if it has no more."""
    return len(data) - len(data.split(b"\n", count)[-1]) if data.count(b"\n") >= count else len(data)


def as_lines(body: bytes) -> bytes:
    """A message's lines. An indented JSON object is one, and so is each record of a JSON array."""
    body = with_line_feeds(body.strip().removeprefix(codecs.BOM_UTF8))
    if body.startswith(b"["):
        with suppress(msgspec.DecodeError, RecursionError):
            records = msgspec.json.decode(
                body if _RECORDS.match(body) else b"[%b]" % body, type=list[msgspec.Raw]
            )
            body = b"\n".join(b" ".join(bytes(record).splitlines()) for record in records)
    elif body.startswith(b"{") and not body.partition(b"\n")[0].rstrip().endswith(b"}"):
        body = b" ".join(body.splitlines())
    return body and body + b"\n"


class Lines:
    def __init__(self, channel: Channel, hub: Hub) -> None:
        self.channel, self._hub = channel, hub
        self.tail = b""
        self.skipping = False
        """The rest of the present line is to be dropped."""

    def feed(self, data: bytes, backlog: bool = False) -> None:
        data = self.tail + with_line_feeds(data)
        start = 0
        while True:
            if self.skipping:
                start = data.find(b"\n", start) + 1
                if not start:
                    self.tail = b""
                    return
                self.skipping = False
            end = start
            while found := data.rfind(b"\n", end, end + MAX_LIVE_LINE + 1) + 1:
                end = found
            if end > start:
                self._hub.pieces.append((self.channel, data[start:end], backlog))
            if len(data) - end <= MAX_LIVE_LINE:
                self.tail = data[end:]
                return
            self._hub.rejected.append((self.channel, TOO_LONG))
            self.skipping, start = True, end

    def cut(self, cause: str) -> None:
        """The stream broke off. Half a line can look like a whole one, so it is never read."""
        if self.tail.strip():
            self._hub.rejected.append((self.channel, f"a line was cut off by {cause}"))
        self.tail, self.skipping = b"", False
