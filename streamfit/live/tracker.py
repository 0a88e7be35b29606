"""Every series' model and counts. Only steps change them, apart from the passing of time in a window."""

from base64 import b64decode, b64encode
from collections import deque
from typing import Any

import numpy as np

from streamfit._kernel.models.series import FIELDS, Intake
from streamfit.batch import Batch, Column
from streamfit.inference.snapshot import Counts, Event, Recent
from streamfit.limits import MAX_EVENTS, MAX_SERIES, MAX_SERIES_NAME
from streamfit.live.rings import Rings
from streamfit.live.settings import Settings
from streamfit.live.step import Key, Step
from streamfit.models.groups import Groups
from streamfit.options.provenance import Provenance

RUN_OF_OUTLIERS = 5
RECENT_POINTS, RECENT_OUTLIERS = 256, 32
ENTRY = np.dtype([(name, "<f8") for name in FIELDS])


class Tracker:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.names: tuple[str, ...] = ()
        """Those of the xs and y; none before the first reading."""
        self.prototype = settings.model()
        self.keys: list[Key] = []
        self.labels: list[str] = []
        self.models: list[Any] = []
        self.codes: dict[Key, int] = {}
        self.entries = np.zeros(0, ENTRY)
        self.bad = self.messages = 0
        """Of the lines that belong to no series."""
        self.progress = 0.0
        self.last = -1
        """The series of the last reading."""
        self.strangers = 0
        """Readings in this run that were refused because their series has another kind of x."""
        self._by_label: dict[str, int] = {}
        self._runs: dict[int, list[Any]] = {}
        self._events: deque[Event] = deque(maxlen=MAX_EVENTS)
        self._points, self._outliers = Rings(RECENT_POINTS), Rings(RECENT_OUTLIERS)
        if not settings.request.by:
            self._open(())

    @property
    def is_established(self) -> bool:
        """Too much has come for it to have been a banner."""
        return bool(self.entries["rows"].sum() >= 3)

    def refusal(self, key: Key, opening: int) -> str | None:
        """Why a new series cannot be opened after `opening` others, if it cannot."""
        if sum(map(len, key)) > MAX_SERIES_NAME:
            return f"a series' name is longer than the limit of {MAX_SERIES_NAME:,} characters"
        if len(self.keys) + opening >= MAX_SERIES:
            return f"{', '.join(key)} is left out: the limit is {MAX_SERIES:,} series"
        return None

    def apply(self, step: Step) -> None:
        if step.names:
            self.names, self.prototype = tuple(step.names), self.settings.model(step.names)
            for code in range(len(self.models)):
                self._start_afresh(code)
        for key in step.new_keys:
            self._open(key)
        self.messages += step.messages
        if len(step.bad):
            known = step.bad[step.bad >= 0] if self.settings.request.by else np.zeros_like(step.bad)
            np.add.at(self.entries["bad"], known, 1)
            self.bad += len(step.bad) - len(known)
        if len(step.untimed):
            np.add.at(self.entries["rows"], step.untimed, 1)
            np.add.at(self.entries["untimed"], step.untimed, 1)
        if step.batch and step.batch.size:
            self._take(step.batch, step)

    def counts(self, code: int) -> Counts:
        rows, bad, untimed, outliers, missing, late = map(int, self.entries[code].item()[:6])
        model = self.models[code]
        return Counts(rows, missing + model.missing, bad, late + model.late, untimed, outliers)

    def group(self, code: int) -> dict[str, str]:
        return dict(zip(self.settings.request.by, self.keys[code], strict=True))

    def take_events(self) -> list[Event]:
        events = list(self._events)
        self._events.clear()
        return events

    def recent(self, label: str) -> Recent | None:
        code = self._by_label.get(label)
        return None if code is None else Recent(*self._points.points(code), *self._outliers.points(code))

    def to_model(self, **more: Any) -> Any:
        """As ordinary saved state, which shares the series' models. The rest, and `more`, is beside."""
        by, entries = self.settings.request.by, self.entries[: len(self.keys)]
        model = self.models[0] if not by else Groups(self.prototype)
        for key, member in zip(self.keys if by else (), self.models, strict=False):
            model[key if len(by) > 1 else key[0]] = member
        rest = {
            "rows": int(entries["rows"].sum()),
            "names": self.names,
            "entries": b64encode(entries.tobytes()).decode(),
            "runs": list(self._runs.items()),
            "feed": [self.bad, self.progress, self.last],
        }
        bad = self.bad + int(entries["bad"].sum())
        model.provenance = Provenance(by, bad, self.messages, other={"watch": rest | more})
        return model

    def restore(self, model: Any) -> None:
        saved = model.provenance.other["watch"]
        self.names = tuple(saved["names"])
        self.prototype = self.settings.model(self.names)
        if self.settings.request.by:
            for key in model:
                self._open(key if isinstance(key, tuple) else (key,))
        self.models = list(model.values()) if self.settings.request.by else [model]
        for member in self.models:
            member.solving = self.prototype.solving
        self.entries = np.frombuffer(b64decode(saved["entries"]), ENTRY).copy()
        self._runs = dict(saved["runs"])
        self.bad, self.progress, self.last = saved["feed"]
        self.messages = model.provenance.messages

    def _open(self, key: Key) -> None:
        code = len(self.keys)
        if code == len(self.entries):
            self.entries = np.concatenate([self.entries, np.zeros(code + 1, ENTRY)])
        label = ", ".join(
            f'"{text.replace(chr(34), 2 * chr(34))}"' if _needs_quotes(text, key) else text for text in key
        )
        self.keys.append(key)
        self.labels.append(label)
        self.models.append(self.prototype._spawn())
        self.codes[key] = self._by_label[label] = code

    def _take(self, batch: Batch, step: Step) -> None:
        assert batch.codes is not None
        intake = Intake(self.prototype, batch, step.time, step.by_arrival, self.progress)
        table = self.entries.view("<f8").reshape(-1, len(FIELDS))
        shown = 0
        while intake.run(self.models, table, self.settings.outliers or 0):
            row, code = intake.index, int(batch.codes[intake.index])
            if np.isnan(intake.expected):
                self._start_afresh(code)
                continue
            self._show(self._points, batch, shown, row)
            self._show(self._outliers, batch, row, row + 1)
            self._on_outlier(code, batch.take(slice(row, row + 1)), intake.expected, step.time)
            shown = intake.index = row + 1
        self._show(self._points, batch, shown, batch.size)
        self.progress, self.last = intake.progress, intake.last if intake.last >= 0 else self.last
        self.strangers += intake.strangers

    def _show(self, rings: Rings, batch: Batch, start: int, stop: int) -> None:
        if self.settings.keep_recent:
            rings.add(batch.take(slice(start, stop)), len(self.keys))

    def _on_outlier(self, code: int, row: Batch, expected: float, now: float) -> None:
        entry = self.entries[code]
        x, y = float(entry["x"]), float(row.y.values[0])
        run = self._runs[code] = self._runs[code] if entry["run"] else []
        run.append([_cell(column) for column in (row.x[0], row.y, row.w, row.t)])
        entry["outliers"] += 1
        entry["run"] = len(run) % RUN_OF_OUTLIERS
        message = f"{y:.6g} where {expected:.6g} was expected"
        self._events.append(Event("outlier", now, self.group(code), message, x, y, expected))
        if len(run) == RUN_OF_OUTLIERS:
            self._start_afresh(code)
            del self._runs[code]
            xs, ys, weights, times = map(_column, zip(*run, strict=True))
            self.models[code].add(Batch([xs], ys, weights, times), skip_bad=True)
            entry["began"] = ys.values[0]
            message = f"from {expected:.6g} to {y:.6g}; the fit starts afresh"
            self._events.append(Event("level change", now, self.group(code), message, x, y, expected))

    def _start_afresh(self, code: int) -> None:
        entry, model = self.entries[code], self.models[code]
        entry["missing"] += model.missing
        entry["late"] += model.late
        self.models[code] = self.prototype._spawn()


def _needs_quotes(text: str, key: Key) -> bool:
    """No two keys may get the same label."""
    return len(key) > 1 and ("," in text or '"' in text)


def _cell(column: Column | None) -> Any:
    return column and [
        float(column.values[0]),
        0.0 if column.low is None else float(column.low[0]),
        column.is_time,
    ]


def _column(cells: Any) -> Any:
    if cells[0] is None:
        return None
    values, low, is_time = zip(*cells, strict=True)
    return Column(np.array(values), np.array(low), is_time[0])
