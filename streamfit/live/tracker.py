"""Every series' model and counts. Only steps change them, apart from the passing of time in a window."""

import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from streamfit._kernel.live.intake import Intake, entry_type
from streamfit._kernel.live.steps import ungate
from streamfit.arrays import as_column
from streamfit.batch import Batch, Column
from streamfit.inference.season import season_columns
from streamfit.inference.snapshot import CLOCK, FORGOTTEN, SPIKE, STEP, Event, Recent
from streamfit.limits import MAX_EVENTS, MAX_SERIES, MAX_SERIES_NAME
from streamfit.live.catalogue import BLANK, Catalogue, group_of
from streamfit.live.happenings import AFRESH, told
from streamfit.live.pairing import Pairing
from streamfit.live.settings import Profile, Settings, matcher
from streamfit.live.step import UNKNOWN_UNIT, Key, Step
from streamfit.live.traces import Traces
from streamfit.time import NANOSECONDS, SECOND, is_time_name, is_unix_time, unit_in_name

ENTRY = entry_type()
COUNTS = ("rows", "missing", "bad", "late", "untimed", "outliers", "repeated", "unpaired")
OPTIONS = ["below", "above", "sigmas", "raw", "span_rows", "span_seconds"]
MOST_CHANNELS = 4096
UNIT_NAMES = {size / SECOND: name for name, size in NANOSECONDS.items()}
_FRESH = np.zeros(1, ENTRY)
_FRESH[["last", "newest", "previous", "scale"]] = math.nan, math.nan, math.nan, 1


class Kind:
    """What the series with one profile and one sort of x share."""

    def __init__(self, profile: Profile, prototype: Any, is_paired: bool) -> None:
        self.profile, self.prototype, self.is_paired = profile, prototype, is_paired
        span, is_timed = profile.span
        span *= 1 if profile.half_life is None else 3
        self.options = (
            -math.inf if profile.below is None else profile.below,
            math.inf if profile.above is None else profile.above,
            *(profile.outliers or 0, profile.raw, span * (not is_timed), span * is_timed),
        )
        self.fresh = _FRESH.copy()
        self.fresh[OPTIONS] = self.options

    def model(self) -> Any:
        model = self.prototype._spawn()
        ungate(model, not self.profile.raw)
        return model


class Tracker:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.names: tuple[str, ...] = ()
        """Those of the xs and y; none before the first reading."""
        self.catalogue = Catalogue(settings.request.by)
        self.models: list[Any] = []
        self.stores: list[bytearray | None] = []
        """The readings that each series holds back."""
        self.parked: dict[int, tuple[Any, bytes]] = {}
        """The model and entry of each series whose dates have fallen back to 1970, from before that."""
        self.entries = np.zeros(0, ENTRY)
        self.kinds: list[Kind] = []
        self.kind_of = np.zeros(0, np.intp)
        self.bad = self.messages = self.filtered = 0
        """Of the lines that belong to no series."""
        self.retired = [0] * len(COUNTS)
        """The counts of forgotten series."""
        self.progress = 0.0
        self.last = -1
        """The series of the last reading."""
        self.began = time.time()
        self.epoch = 0
        """Changes whenever codes get another meaning."""
        self.strangers = 0
        """Readings in this run that were refused because their series has another kind of x."""
        self.channels: dict[str, tuple[str, str | None]] = {}
        self.passed: dict[str, dict[tuple[float, float], float]] = {}
        """By name, each x and y that has gone past a limit since the last report, and its side."""
        self.traces = Traces()
        self.pairing = Pairing(settings.pair_within or 60.0)
        self.on_commit: Callable[[Step], None] = lambda step: None
        self._kinds: dict[tuple[Any, ...], int] = {}
        self._is_reference = matcher([settings.pair] if settings.pair else [])
        self._events: deque[Event] = deque(maxlen=MAX_EVENTS)
        if not settings.request.by:
            self.open(BLANK, 0)

    @property
    def is_established(self) -> bool:
        """Too much has come for it to have been a banner."""
        return len(self.models) > 2 or bool(self.entries["rows"].sum() >= 3)

    def y_name(self, key: Key) -> str:
        return key[-1] or (self.names or self.settings.default_names)[-1]

    def aliases(self, key: Key) -> list[str]:
        return self.catalogue.aliases(key, self.y_name(key))

    def refusal(self, key: Key, opening: int) -> str | None:
        """Why a new series cannot be opened after `opening` others, if it cannot."""
        if sum(map(len, key)) > MAX_SERIES_NAME:
            return f"a series' name is longer than the limit of {MAX_SERIES_NAME:,} characters"
        if len(self.models) + opening >= MAX_SERIES:
            return f"{', '.join(filter(None, key))} is left out: the limit is {MAX_SERIES:,} series"
        return None

    def commit(self, step: Step) -> None:
        """For a step that no payload brought."""
        self.apply(step)
        self.on_commit(step)

    def apply(self, step: Step) -> None:
        if step.unit == UNKNOWN_UNIT and step.batch:
            step = self._upgraded(step, step.batch)
        self.names = tuple(step.names) or self.names
        self.epoch += bool(step.names)
        for code, key in step.rekeyed:
            self.catalogue.rekey(code, tuple(key))
            self.epoch += 1
        for code in range(len(self.models)) if step.names else [code for code, _ in step.rekeyed]:
            if step.names or not self.models[code]._settled:
                self.start_afresh(code, step.unit)
        for key in step.new_keys:
            self.open(key, step.unit)
        self.messages += step.messages
        self.filtered += step.filtered
        if len(step.bad):
            is_alone = len(self.models) == 1 and not self.settings.request.by
            known = np.zeros_like(step.bad) if is_alone else step.bad[step.bad >= 0]
            np.add.at(self.entries["bad"], known, 1)
            self.bad += len(step.bad) - len(known)
        if len(step.untimed):
            np.add.at(self.entries["rows"], step.untimed, 1)
            np.add.at(self.entries["untimed"], step.untimed, 1)
        if self.settings.pair and (step.batch or step.settled):
            self._pair(step)
        elif step.batch and step.batch.size:
            self._take(step.batch, step)
        for name, header, date_order in step.channels:
            self.channels[name] = header, date_order
            if len(self.channels) > MOST_CHANNELS:
                del self.channels[next(iter(self.channels))]
        if step.announced:
            codes, alerts = zip(*step.announced, strict=True)
            self.entries["announced"][list(codes)] = alerts
        if step.forgotten:
            self._forget(step)

    def counts(self, codes: Any) -> Any:
        """A row for each of COUNTS."""
        table = np.array([self.entries[name][codes] for name in COUNTS])
        models = [self.models[code] for code in codes.tolist()]
        table[COUNTS.index("missing")] += [model.missing for model in models]
        table[COUNTS.index("late")] += [getattr(model, "late", 0) for model in models]
        return table

    def tell(self, kind: str, now: float, code: int, message: str, **figures: Any) -> None:
        group = group_of(self.catalogue.by, self.catalogue.keys[code])
        self._events.append(Event(kind, now, group, message, series=self.catalogue.names[code], **figures))

    def take_events(self) -> list[Event]:
        events = list(self._events)
        self._events.clear()
        return events

    def recent(self, name: str) -> Recent | None:
        code = self.catalogue.named.get(name)
        return None if code is None else self.traces.recent(code)

    def open(self, key: Key, unit: float) -> None:
        code = self.catalogue.add(key)
        if code == len(self.entries):
            self.entries = np.concatenate([self.entries, np.zeros(code + 1, ENTRY)])
            self.kind_of = np.concatenate([self.kind_of, np.zeros(code + 1, np.intp)])
        self.kind_of[code] = number = self.kind_for(key, unit)
        self.models.append(self.kinds[number].model())
        self.stores.append(None)
        self.table[code] = self.kinds[number].fresh.view("<f8")

    @property
    def table(self) -> Any:
        return self.entries.view("<f8").reshape(-1, ENTRY.itemsize // 8)

    def kind_for(self, key: Key, unit: float) -> int:
        settings = self.settings
        aliases = self.aliases(key) if settings.series or settings.pair else []
        profile = settings.profile_for(aliases) if aliases else settings.profile(())
        is_paired = bool(settings.pair) and not any(map(self._is_reference, aliases))
        likeness = id(profile), self.names, unit, is_paired
        if likeness not in self._kinds:
            names = self.names or settings.default_names
            if is_paired:
                prototype = profile.model((str(settings.pair), names[-1]))
            else:
                prototype = profile.model(names, UNIT_NAMES.get(unit))
            self._kinds[likeness] = len(self.kinds)
            self.kinds.append(Kind(profile, prototype, is_paired))
        return self._kinds[likeness]

    def start_afresh(self, code: int, unit: float) -> None:
        """Only the counts and the alert as reported stay."""
        counts, announced = self.counts(np.array([code]))[:, 0], self.entries["announced"][code]
        self.kind_of[code] = number = self.kind_for(self.catalogue.keys[code], unit)
        self.models[code], self.stores[code] = self.kinds[number].model(), None
        self.entries[code] = self.kinds[number].fresh[0]
        self.entries[[*COUNTS, "announced"]][code] = (*counts, announced)

    def _upgraded(self, step: Step, batch: Batch) -> Step:
        """From a journal of the first format."""
        x = batch.x[0]
        unit = 1.0 if x.is_time else 0.0 if batch.t else self.former_unit(step.names, x.values[:1].sum())
        keys = [(*key, *BLANK) for key in step.new_keys]
        return step._replace(new_keys=keys, unit=unit * (len(batch.x) == 1))

    def former_unit(self, names: Sequence[str], x: float) -> float:
        """The seconds in one unit of a plain x, for state that does not say; 0 if it is no time."""
        name = "".join((names or self.names)[:1])
        if unit := unit_in_name(name):
            return NANOSECONDS[unit] / SECOND
        return float(bool(is_time_name(name) or is_unix_time(x, x) or self.settings.needs_time_as_x))

    def _take(self, batch: Batch, step: Step) -> None:
        assert batch.codes is not None
        kinds = self.kind_of[batch.codes if len(self.models) > 1 and len(self.kinds) > 1 else batch.codes[:1]]
        for number in np.unique(kinds).tolist() if len(kinds) > 1 else kinds.tolist():
            rows = batch if len(kinds) == 1 else batch.take(np.flatnonzero(kinds == number))
            prototype = self.kinds[number].prototype
            intake = Intake(prototype, suited(rows, prototype, step.unit), step, self.progress)
            if self.settings.keep_recent:
                self.traces.reserve(len(self.models))
                intake.draw_into(*self.traces.arrays)
            intake.run(self.models, self.stores, self.parked, self.table)
            self.progress, self.last = intake.progress, intake.last if intake.last >= 0 else self.last
            self.strangers += intake.strangers
            for code, side, x, y in intake.passed:
                self.passed.setdefault(self.catalogue.names[code], {})[x, y] = side
            for what, code, x, y, expected in intake.events[-MAX_EVENTS:]:
                kind, message = told(what, y, expected)
                if kind == SPIKE:
                    self.passed.get(self.catalogue.names[code], {}).pop((x, y), None)
                self.tell(
                    kind, step.time, code, message, x=x, y=y, expected=math.nan if kind == CLOCK else expected
                )
                if self.settings.keep_recent and kind in (SPIKE, STEP):
                    self.traces.mark(code, x, y if kind == SPIKE else None)
                elif message.endswith(AFRESH):
                    self.traces.unmark(code)

    def _pair(self, step: Step) -> None:
        pairing, batch = self.pairing, step.batch
        is_paired = np.array([kind.is_paired for kind in self.kinds])[self.kind_of[: len(self.models)]]
        if batch and batch.size:
            assert batch.codes is not None
            x = batch.x[0]
            times = x.values / SECOND if x.is_time else x.values * step.unit
            weights = batch.w.values if batch.w else np.ones(batch.size)
            columns = batch.codes, times, batch.y.values, weights
            for code, t, y, w in zip(*(column.tolist() for column in columns), strict=True):
                if is_paired[code] and math.isfinite(t + y + w):
                    pairing.ask(code, (t, y, w, step.time))
                elif is_paired[code]:
                    self.entries["rows"][code] += 1
                    self.entries["missing"][code] += 1
                elif math.isfinite(t + y):
                    pairing.offer(code, t, y)
            self._take(batch.take(~is_paired[batch.codes]), step)
        references, keys, found = np.flatnonzero(~is_paired).tolist(), self.catalogue.keys, []
        for code in list(pairing.waiting):
            alike = [one for one in references if keys[one][-1] == keys[code][-1]]
            partners = references if len(references) == 1 and not self.catalogue.fields[code] else alike
            for (t, y, w, _), partner in pairing.resolve(
                code, partners[0] if partners else None, step.settled
            ):
                if partner == partner:
                    found.append((code, partner, y, w, t * SECOND))
                else:
                    entry = self.entries[code]
                    entry["rows"], entry["unpaired"], entry["last"] = (
                        entry["rows"] + 1,
                        entry["unpaired"] + 1,
                        y,
                    )
        if found:
            codes, xs, ys, ws, ts = np.array(found).T.copy()
            rows = Batch([Column(xs)], Column(ys), Column(ws), Column(ts, None, True), codes.astype(np.int32))
            self._take(rows, step._replace(unit=0.0, by_arrival=step.by_arrival or not step.batch))
        reached = self.entries["t"][: len(self.models)][is_paired]
        pairing.prune(reached.min() - 10 * pairing.tolerance if len(reached) and reached.all() else -math.inf)

    def _forget(self, step: Step) -> None:
        for code in step.forgotten:
            self.tell(FORGOTTEN, step.time, code, "it has been silent for longer than --forget-after")
        gone = self.counts(np.array(step.forgotten)).sum(axis=1)
        self.retired = [int(sum(counts)) for counts in zip(self.retired, gone, strict=True)]
        kept = np.setdiff1d(np.arange(len(self.models)), step.forgotten).tolist()
        places = {old: new for new, old in enumerate(kept)}
        self.catalogue = self.catalogue.only(kept)
        self.models, self.stores = [self.models[c] for c in kept], [self.stores[c] for c in kept]
        self.parked = {places[code]: one for code, one in self.parked.items() if code in places}
        self.entries, self.kind_of = self.entries[kept], self.kind_of[kept]
        self.last, self.epoch = places.get(self.last, -1), self.epoch + 1
        self.pairing.restore(self.pairing.saved(places))
        if self.settings.keep_recent:
            self.traces.keep_only(kept)


def suited(batch: Batch, prototype: Any, unit: float) -> Batch:
    """With the season's columns and the times that this model needs."""
    x, spec = batch.x[0], prototype.spec
    if len(spec.names) > len(batch.x):
        batch = batch._replace(x=[x, *season_columns(spec.names[1:], x, unit or 1)])
    if spec.timed and not (batch.t or x.is_time) and (len(batch.x) > 1 or unit not in (0, 1)):
        batch = batch._replace(t=as_column(x, UNIT_NAMES.get(unit, "s")))
    return batch
