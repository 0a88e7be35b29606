"""Reads saved state as a watch would resume it, without taking it over."""

import os
from dataclasses import replace
from typing import Any

import msgspec

from streamfit import storage
from streamfit.errors import StateError
from streamfit.inference.snapshot import Snapshot
from streamfit.live import checkpoint
from streamfit.live.journal import read_records
from streamfit.live.report import Reporter
from streamfit.live.settings import Settings
from streamfit.live.step import Step
from streamfit.live.tracker import Tracker
from streamfit.locks import journal_of
from streamfit.models.forgetting import Decay, Window
from streamfit.models.groups import Groups
from streamfit.options.base import require
from streamfit.options.reading import Reading
from streamfit.options.watching import Limits
from streamfit.views.feed import write

VERSIONS = (1, 2)


def records_since(saved: dict[str, Any], bodies: Any, path: str) -> list[Any]:
    """Those of another generation are in the checkpoint already: a crash came before they were cleared."""
    if saved["version"] not in VERSIONS:
        raise StateError(f"{path} was made by another version of streamfit")
    return [record for record in map(msgspec.msgpack.decode, bodies) if record[0] == saved["generation"]]


def replay(tracker: Tracker, records: list[Any]) -> None:
    for _, _, steps in records:
        for step in map(Step.unpacked, steps):
            _check_codes(step, len(tracker.models) + len(step.new_keys))
            tracker.apply(step)
    tracker.take_events()  # reported when they happened
    tracker.passed.clear()


def _check_codes(step: Step, series: int) -> None:
    """The kernel follows them unchecked."""
    if step.batch:
        codes = step.batch.codes
        if codes is None or len(codes) != step.batch.size or ((codes < 0) | (codes >= series)).any():
            raise ValueError("its journal has rows of no series")


def with_journal(path: str | os.PathLike[str], model: Any) -> Any:
    """A watch's checkpoint with the readings that were saved after it."""
    saved = model.provenance.other["watch"]
    records = records_since(saved, read_records(journal_of(os.fspath(path))), os.fspath(path))
    if not records:
        return model
    tracker = Tracker(_settings(model))
    checkpoint.restore(tracker, model)
    replay(tracker, records)
    kept = {name: saved[name] for name in ("identity", "marks", "options")}
    for _, marks, _ in records:
        kept["marks"].update(marks)
    return checkpoint.to_model(tracker, version=VERSIONS[-1], generation="", **kept)


def show_series(path: str, limits: Limits, as_json: bool, **options: Any) -> None:
    """What `show` does when it is given limits."""
    for name in ("output", "sort", "top", "force", "ridge"):
        require(not options.pop(name, None), f"--{name} cannot go with limits")
    with storage.trusting(path):
        snapshot = as_snapshot(storage.load(path), limits, **options)
    write(snapshot, as_json, is_stamped=False)


def as_snapshot(model: Any, limits: Limits, **solving: Any) -> Snapshot:
    """Each series of any saved state as of its last reading. `limits` replace those that it was made with."""
    spec = (model.prototype if isinstance(model, Groups) else model).spec
    require(spec.degree == 1, "limits need a straight line")
    require(limits.has_limits or limits.within is None, "--within needs a limit: give --below or --above")
    tracker = Tracker(_settings(model, limits, **solving))
    if _watch_of(model):
        checkpoint.restore(tracker, model)
    else:
        checkpoint.adopt(tracker, model)
    last_seen = tracker.entries["last_seen"].copy()
    tracker.entries["last_seen"], tracker.entries["by_arrival"], tracker.last = 0, 0, -1
    require(limits.within is None or tracker.entries["unit"].any(), "--within needs a time as x")
    if limits.has_limits:
        tracker.entries["announced"] = 0
    snapshot = Reporter(tracker, lambda _: None).snapshot(final=True)
    series = [
        replace(one, last_seen=seen or one.last_seen)
        for one, seen in zip(snapshot.series, last_seen, strict=False)
    ]
    return replace(snapshot, series=series, events=())


def _watch_of(model: Any) -> dict[str, Any]:
    """What a watch saved beside the sums, unless they have since been merged with others."""
    other = model.provenance.other
    saved: dict[str, Any] = {} if "parts" in other else other.get("watch", {})
    count = len(model) if isinstance(model, Groups) else 1
    return saved if len(saved.get("main", range(count))) == count else {}


def _settings(model: Any, limits: Limits | None = None, **solving: Any) -> Settings:
    prototype = model.prototype if isinstance(model, Groups) else model
    saved, spec = _watch_of(model), prototype.spec
    design = prototype.fit().design
    require(not design.factors, "limits need a single x")
    span = f"{spec.span:.0f}ns" if spec.timed else spec.span
    options = saved.get("settings") or {
        "window": span if isinstance(prototype, Window) else None,
        "half_life": span if isinstance(prototype, Decay) else None,
        "season": design.seasons,
        "outliers": saved.get("options", {}).get("--outliers"),
        "per": prototype.solving.per,
    }
    if limits and limits.has_limits:
        rules = [
            {k: v for k, v in rule.items() if k not in vars(limits)} for rule in options.get("series", ())
        ]
        options = options | vars(limits) | {"series": rules}
    options = options | {"series": [rule | {"forget_after": None} for rule in options.get("series", ())]}
    by = model.provenance.by
    if isinstance(model, Groups) and not (by or saved):
        first = next(iter(model), "")
        by = tuple(f"key{j + 1}" for j in range(len(first))) if isinstance(first, tuple) else ("key",)
    request = Reading(x=design.numbers, by=tuple(saved.get("by", by)))
    chosen = replace(prototype.solving, per=options.get("per")).changed(**solving)
    return Settings.from_portable(options | {"forget_after": None}, request, chosen)
