"""`fit --update`: a state that takes in, run after run, the rows that it has not yet counted.

The sums and the list of what they hold are one file, replaced whole under a lock. So a run counts in full or
not at all.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from streamfit import storage
from streamfit.atomic import remove_drafts
from streamfit.engine.inputs import is_lines
from streamfit.engine.plan import Plan, plan
from streamfit.errors import StateError, UsageError
from streamfit.formats.detect.layout import SAMPLE_BYTES, NoRowsYet
from streamfit.locks import holding, journal_of
from streamfit.models.finishing import aligned, owner_of
from streamfit.models.state import dumps, loads
from streamfit.options.base import require
from streamfit.options.modelling import Modelling
from streamfit.options.reading import Reading
from streamfit.options.solving import Solving
from streamfit.paths import local
from streamfit.sources.files import Input, find_all, identity_of
from streamfit.sources.ledger import Counted, Ledger

_WAITING = "has no line break and may be half written"
_MAY_CHANGE = ("skip_bad", "date_order", "decimal", "format", "encoding", "separator", "header")
"""These say how to read a file, and not what the sums are of."""


@contextmanager
def updating(state: str, request: Reading, modelling: Modelling) -> Iterator["Update"]:
    path = local(state)
    require(
        path != "-" and (os.path.isfile(path) or not os.path.exists(path)),
        f"--update needs a file, not {path}",
    )
    require(
        os.path.isdir(os.path.dirname(os.path.abspath(path))),
        f"cannot write {path}: its folder does not exist",
    )
    with holding(path):
        remove_drafts(path)
        yield Update(path, request, modelling)


class Update:
    def __init__(self, path: str, request: Reading, modelling: Modelling) -> None:
        self._path, self._request = path, request
        chosen = request.chosen() | modelling.chosen()
        self._options = {name: _spelled(value) for name, value in chosen.items() if name not in _MAY_CHANGE}
        self._model = storage.load(path) if os.path.exists(path) and os.path.getsize(path) else None
        folder = os.path.dirname(os.path.realpath(path))
        with storage.trusting(path):
            self._saved: dict[str, Any] = (
                {"identity": os.urandom(8).hex(), "files": []} if self._model is None else self._resumed()
            )
            self._ledger = Ledger(self._saved["files"], folder, lambda content: is_lines(content, request))
        self._has_news = False
        self.inputs: tuple[Input, ...] = ()

    def plan(self, source: Any) -> Plan | None:
        """The reading of what is new. None if nothing is."""
        is_several = isinstance(source, list | tuple | Iterator) and not hasattr(source, "read")
        patterns = list(source) if is_several else [source]
        require(
            all(isinstance(one, str | os.PathLike) for one in patterns),
            "update reads files, not data in memory",
        )
        own = {identity_of(path) for path in (self._path, journal_of(self._path)) if os.path.exists(path)}
        self.inputs = tuple(file for file in find_all(patterns) if file.identity not in own)
        self._ledger.take(self.inputs, self._request.member)
        news = self._ledger.news.inputs
        if not news:
            if self._model is None:
                raise NoRowsYet("there are no whole rows to fit")
            return None
        request = self._request
        if self._model is not None and not request.date_order:  # one day's dates may not show their order
            request = replace(request, date_order=self._saved.get("date_order"))
        try:
            planned = plan(news, request)
        except NoRowsYet:
            if self._model is None or any((file.stored_size or 0) > SAMPLE_BYTES for file in news):
                raise
            self._ledger.forget(file.name for file in news)
            return None
        self._ledger.forget(planned.empty)
        if (order := planned.readings[0].layout.date_order) in ("dmy", "mdy"):
            self._saved.setdefault("date_order", order)
        return planned

    def total(self, new: Any, solving: Solving) -> Any:
        """The model of all rows, as `load` gives it. `new` is the sums of the plan, or None without one."""
        self._ledger.confirm()
        total, notes, hints = self._model, (), ()
        if new is not None:
            new = loads(dumps(new))
            notes, hints = new.provenance.understood, new.provenance.hints
            total = new if total is None else self._joined(total, new)
        assert total is not None
        files = self._ledger.saved()
        self._has_news = new is not None or _counted(files) != _counted(self._saved["files"])
        earlier = (hint for hint in total.provenance.hints if _WAITING not in hint)
        total.provenance = replace(
            total.provenance,
            understood=(*notes, *self._notes(len(files), new is not None)),
            hints=tuple(dict.fromkeys((*self._waiting(), *hints, *earlier)))[:10],
            other={
                **total.provenance.other,
                "update": self._saved | {"options": self._options, "files": files},
            },
        )
        owner_of(total).solving = solving
        self._model = total
        return total

    def save(self) -> None:
        if self._has_news:
            storage.write(self._model, self._path)

    def _joined(self, total: Any, new: Any) -> Any:
        total, new = aligned(total, new)
        try:
            total.merge(new)
        except StateError as error:
            raise StateError(f"the new rows do not go with {self._path}: {error}") from error
        return total

    def _resumed(self) -> dict[str, Any]:
        assert self._model is not None
        saved: dict[str, Any] | None = self._model.provenance.other.get("update")
        if saved is None:
            raise UsageError(
                f"{self._path} was not made by --update, so it does not know which rows it holds: "
                "choose a new name"
            )
        old, new = saved["options"], self._options
        changes = [
            f"{'-' * min(len(name), 2)}{name.replace('_', '-')} was {old.get(name, 'not given')} "
            f"and is now {new.get(name, 'not given')}"
            for name in sorted({*old, *new})
            if old.get(name) != new.get(name)
        ]
        if changes:
            raise StateError(f"{self._path} was made with other options: {'; '.join(changes)}")
        return dict(saved)

    def _notes(self, files: int, has_rows: bool) -> Iterator[str]:
        news = self._ledger.news
        fresh = files - len(self._saved["files"]) - len(news.copies)
        added = [_count(fresh, "new file")] * bool(fresh)
        added += [f"the new end of {_count(news.grown, 'file')}"] * bool(news.grown)
        what = " and ".join(added) if has_rows else "nothing"
        yield f"Added {what} to {self._path}, which holds the rows of {_count(files, 'file')}."
        for copy, original in news.copies[:3]:
            yield f"{copy} is a copy of {original}, and was not counted again."

    def _waiting(self) -> Iterator[str]:
        if names := self._ledger.news.unfinished:
            more = f" (and of {_count(len(names) - 1, 'more file')})" * (len(names) > 1)
            yield (
                f"The last line of {names[0]}{more} {_WAITING}. "
                "It is counted once it ends, or once the file has been left alone for a day."
            )


def _counted(entries: Iterable[Sequence[Any]]) -> list[Counted]:
    """Without what changes when a file is only touched."""
    return [Counted(*entry)._replace(version=()) for entry in entries]


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _spelled(value: Any) -> str:
    return ", ".join(map(str, value)) if isinstance(value, tuple) else str(value)
