"""Searching and sorting, on the server, so that what is sent does not grow with the number of series."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamfit.errors import UsageError
from streamfit.inference.snapshot import BEYOND, OK, SLOW, SOON, STALE, WARMING_UP, Snapshot
from streamfit.limits import MAX_SERIES

# Letters that Unicode does not take apart.
_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "\u0131": "i", "æ": "ae", "œ": "oe"})


def short_status(status: str) -> str:
    """Any other status is a sentence on why there is no fit."""
    return status if status in (OK, WARMING_UP, STALE) else "too slow" if status == SLOW else "undefined"


@lru_cache(2 * MAX_SERIES)
def _folded(text: str) -> str:
    """Without case, accents or width."""
    parts = unicodedata.normalize("NFKD", text.casefold())
    return "".join(c for c in parts if not unicodedata.combining(c)).translate(_PLAIN_LETTERS)


@lru_cache(MAX_SERIES)
def _natural(name: str) -> str:
    """Puts tank-2 before tank-10."""
    return re.sub("[0-9]+", lambda digits: f"{len(digits[0]):04}{digits[0]}", _folded(name))


def _ranks(keys: list[Any]) -> NDArray[Any]:
    return np.argsort(sorted(range(len(keys)), key=keys.__getitem__))


ORDERS: dict[str, Callable[[Snapshot], NDArray[Any]]] = {
    "urgency": lambda s: np.argsort(s.by_urgency),
    "name": lambda s: _ranks(list(map(_natural, s.column("name").tolist()))),
    "value": lambda s: s.column("last"),
    "rate": lambda s: s.column("rate"),
    "threshold": lambda s: s.column("remaining"),
    "status": lambda s: _ranks([(status == OK, status) for status in s.column("status").tolist()]),
    "seen": lambda s: -s.column("last_seen"),
}


@dataclass(frozen=True)
class Query:
    words: list[str]
    order: str
    is_reversed: bool
    page: int
    chosen: str | None
    """The first row stands in until the user chooses."""
    looks_ahead: bool

    @classmethod
    def parse(cls, given: Mapping[str, str]) -> "Query":
        order, page = given.get("sort", "urgency"), given.get("page", "0")
        if order.removeprefix("-") not in ORDERS or not re.fullmatch("[0-9]{1,9}", page):
            raise UsageError(f"sort takes one of {', '.join(ORDERS)}, and page a number")
        words = _folded(given.get("search", "")[:200]).split()
        looks_ahead = given.get("ahead") != "false"
        return cls(
            words, order.removeprefix("-"), order[0] == "-", int(page), given.get("series"), looks_ahead
        )


def found(snapshot: Snapshot, query: Query) -> list[int]:
    """The places of the series that match. Those with nothing to sort by come last in either direction."""
    keys = ORDERS[query.order](snapshot)
    places: list[int] = np.argsort(-keys if query.is_reversed else keys, kind="stable").tolist()
    if not query.words:
        return places
    names = [_folded(name or snapshot.series[i].y) for i, name in enumerate(snapshot.column("name").tolist())]
    states = list(zip(snapshot.column("status").tolist(), snapshot.column("alert").tolist(), strict=True))
    for word in set(query.words):
        meant = {state for state in set(states) if word in _words_of(*state)}
        places = [i for i in places if word in names[i] or states[i] in meant]
    whole = " ".join(query.words)
    return sorted(places, key=lambda i: (names[i] != whole, f"/{whole}/" not in f"/{names[i]}/"))


def _words_of(status: str, alert: str | None) -> list[str]:
    words = short_status(status).split()
    return [alert, "alert", "alerts", *set(words) - {OK}] if alert in (SOON, BEYOND) else words
