"""Readings that the program itself hands in, from any thread."""

import threading
from collections.abc import Iterable, Mapping
from typing import Any

import orjson

from streamfit.errors import KindError, UsageError
from streamfit.limits import MAX_SERIES
from streamfit.sources.live.hub import LARGEST_READ, Channel, Hub, Source
from streamfit.sources.live.lines import Lines


class Pushed(Source):
    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._room = threading.Condition()
        self._waiting: list[tuple[str, bytes]] = []
        self._size = 0
        self._is_refusing = False
        self._topics: dict[str, Lines] = {}

    def push(self, readings: Iterable[Any], topic: str) -> None:
        """Waits while the loop is behind, as a sender on a socket would."""
        data = b"".join(map(_line, readings))
        with self._room:
            while self._size > LARGEST_READ and not self._is_refusing:
                self._room.wait(0.2)
            if self._is_refusing:
                raise UsageError("the watch has ended, and takes no more readings")
            if not self._waiting:
                self._hub.wake()
            self._waiting.append((topic, data))
            self._size += len(data)

    def poll(self) -> bool:
        with self._room:
            waiting, self._waiting, self._size = self._waiting, [], 0
            self._room.notify_all()
        if len(self._topics) > MAX_SERIES:
            self._topics.clear()
        for topic, data in waiting:
            if topic not in self._topics:
                self._topics[topic] = Lines(Channel(topic or "push", "local", topic), self._hub)
            self._topics[topic].feed(data)
        return False

    def close(self) -> None:
        with self._room:
            self._is_refusing = True
            self._room.notify_all()


def _line(reading: Any) -> bytes:
    if isinstance(reading, str | bytes):
        return (reading.encode() if isinstance(reading, str) else reading).rstrip(b"\r\n") + b"\n"
    try:
        if isinstance(reading, Mapping):
            return _spelled(dict(reading)) + b"\n"
        cells = reading if isinstance(reading, tuple | list) else [reading]
        return b",".join(b"nan" if (text := _spelled(cell)) == b"null" else text for cell in cells) + b"\n"
    except TypeError:
        raise KindError(
            f"a reading is a number, a tuple, a mapping or a line of text, not {reading!r:.80}"
        ) from None


def _spelled(value: object) -> bytes:
    return orjson.dumps(value, _plain, orjson.OPT_SERIALIZE_NUMPY)


def _plain(value: Any) -> object:
    """For such as pandas' Timestamp and a Decimal."""
    return value.isoformat() if hasattr(value, "isoformat") else float(value)
