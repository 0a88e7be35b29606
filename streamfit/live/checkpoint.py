"""A tracker as ordinary saved state, and back, with as much of its history as the new options can keep."""

import math
import zlib
from base64 import b64decode, b64encode
from typing import Any

import msgspec
import numpy as np

from streamfit._kernel.live.steps import ungate
from streamfit.batch import Batch, Column
from streamfit.live.catalogue import BLANK, Catalogue
from streamfit.live.step import Key
from streamfit.live.tracker import COUNTS, ENTRY, OPTIONS, Kind, Tracker, suited
from streamfit.models.forgetting import Decay, Window
from streamfit.models.groups import Groups
from streamfit.models.state import dumps, loads
from streamfit.options.provenance import Provenance

_FIRST_FIELDS = (
    "rows bad untimed outliers missing late last_seen pause began x t progress by_arrival scale run"
)
_STORE_PLACES = 9  # as in steps.pxd
_HELD_COUNTS = {"held": range(5), "waiting": range(4), "opening": range(-1, 8)}


def _text(data: bytes) -> str:
    return b64encode(zlib.compress(data, 1)).decode()


def _data(text: str) -> bytes:
    return zlib.decompress(b64decode(text))


def to_model(tracker: Tracker, **more: Any) -> Any:
    """It shares the series' models. The rest, and `more`, is beside them.

    A `Groups` has one kind of model, so series that forget otherwise than the first are among the rest.
    """
    catalogue, count = tracker.catalogue, len(tracker.models)
    entries = tracker.entries[:count]
    sorts: dict[tuple[Any, Any], list[int]] = {}
    for number in dict.fromkeys(tracker.kind_of[:count].tolist()):
        prototype = tracker.kinds[number].prototype
        codes = np.flatnonzero(tracker.kind_of[:count] == number).tolist()
        sorts.setdefault((type(prototype), prototype.spec), []).extend(codes)
    main, *others = sorts.values() or [[]]

    has_tags, has_fields = any(key[-3] for key in catalogue.keys), any(catalogue.fields)
    by = (*catalogue.by, *["tags"] * has_tags, *["field"] * has_fields)
    width = len(catalogue.by) + has_tags
    if by or not count:
        labels = [(*catalogue.keys[c][:width], *[catalogue.fields[c]] * has_fields) for c in main]
        model = _groups(tracker, main, labels if len(by) > 1 else [label[0] for label in labels])
    else:
        model = tracker.models[0]
    is_held = (entries["held"] > 0) | (entries["waiting"] > 0) | (entries["opening"] > 0)
    held = [code for code in np.flatnonzero(is_held).tolist() if tracker.stores[code]]
    rest = {
        "rows": int(entries["rows"].sum()),
        "names": tracker.names,
        "by": catalogue.by,
        "keys": catalogue.keys,
        "fields": catalogue.fields,
        "main": main,
        "others": [(codes, _text(dumps(_groups(tracker, codes, codes)))) for codes in others],
        "columns": ENTRY.descr,
        "entries": _text(tracker.table[:count].T.tobytes() if count else b""),
        "held": [(code, len(tracker.stores[code] or b"")) for code in held],
        "stores": _text(b"".join(tracker.stores[code] or b"" for code in held)),
        "parked": [(code, _text(dumps(old)), _text(entry)) for code, (old, entry) in tracker.parked.items()],
        "feed": [tracker.bad, tracker.progress, tracker.last, tracker.filtered, tracker.retired],
        "channels": tracker.channels,
        "pairing": tracker.pairing.saved(),
        "traces": tracker.traces.saved(count),
        "settings": tracker.settings.portable(),
    }
    bad = tracker.bad + int(entries["bad"].sum())
    hint = f"{count - len(main):,} series with other options are not among these; plain `show` lists all."
    model.provenance = Provenance(
        by=by,
        bad=bad,
        messages=tracker.messages,
        filtered=tracker.filtered,
        hints=(hint,) * bool(others),
        other={"watch": rest | more},
    )
    return model


def _groups(tracker: Tracker, codes: list[int], keys: list[Any]) -> Groups:
    number = tracker.kind_of[codes[0]] if codes else tracker.kind_for((*tracker.catalogue.by, *BLANK), 0)
    groups = Groups(tracker.kinds[number].prototype)
    groups._members = {key: tracker.models[code] for key, code in zip(keys, codes, strict=True)}
    return groups


def restore(tracker: Tracker, model: Any) -> int:
    """Gives the number of series whose history the tracker's options cannot take over."""
    saved = model.provenance.other["watch"]
    tracker.names, tracker.messages = (
        msgspec.convert(saved["names"], tuple[str, ...]),
        model.provenance.messages,
    )
    members = list(model.values()) if isinstance(model, Groups) else [model]
    tracker.catalogue = Catalogue(tracker.catalogue.by)
    if "keys" in saved:
        _restore_series(tracker, saved, members)
    else:
        _restore_first_format(tracker, saved, model, members)
    return _dress(tracker, _fill_values(tracker, saved["options"]))


def adopt(tracker: Tracker, model: Any) -> None:
    """For state that no watch made."""
    spec = (model.prototype if isinstance(model, Groups) else model).spec
    tracker.names, tracker.catalogue = (
        (*tracker.settings.request.x, spec.target),
        Catalogue(tracker.catalogue.by),
    )
    _take_models(tracker, model, list(model.values()) if isinstance(model, Groups) else [model])
    _dress(tracker, [])


def _dress(tracker: Tracker, fills: list[float]) -> int:
    entries = tracker.entries
    tracker.kind_of = np.array(
        [
            tracker.kind_for(*one)
            for one in zip(tracker.catalogue.keys, entries["unit"].tolist(), strict=True)
        ],
        np.intp,
    )
    lost = 0
    for code, number in enumerate(tracker.kind_of.tolist()):
        lost += not _take_over(tracker, code, tracker.kinds[number], fills)
    for code, (old, _) in list(tracker.parked.items()):
        ungate(old, True)
        if type(old) is not type(tracker.models[code]) or old.spec != tracker.models[code].spec:
            del tracker.parked[code]
    below, above = entries["below"].copy(), entries["above"].copy()
    options = np.array([kind.options for kind in tracker.kinds]).reshape(-1, len(OPTIONS))[tracker.kind_of]
    for name, values in zip(OPTIONS, options.T, strict=True):
        entries[name] = values
    _judge_sides(entries, (below != entries["below"]) | (above != entries["above"]))
    return lost


def _judge_sides(entries: Any, which: Any) -> None:
    """For limits that are new: by the last two readings."""
    both = entries["newest"], entries["previous"]
    side = 1.0 * (np.minimum(*both) > entries["above"]) - (np.maximum(*both) < entries["below"])
    entries["side"][which], entries["run"][which] = side[which], 0


def _restore_series(tracker: Tracker, saved: dict[str, Any], members: list[Any]) -> None:
    tracker.catalogue.restore(*msgspec.convert((saved["keys"], saved["fields"]), tuple[list[Key], list[str]]))
    count = len(tracker.catalogue)
    models = dict(zip(saved["main"], members, strict=True))
    for codes, text in saved["others"]:
        models.update(zip(codes, loads(_data(text)).values(), strict=True))
    tracker.models, tracker.stores = [models[code] for code in range(count)], [None] * count
    kind = np.dtype([(name, form, *map(tuple, shape)) for name, form, *shape in saved["columns"]])
    table = np.frombuffer(_data(saved["entries"])).reshape(kind.itemsize // 8, count).T.copy()
    old, tracker.entries = table.ravel().view(kind), np.zeros(count, ENTRY)
    for name in set(kind.names or ()).intersection(ENTRY.names or ()):
        tracker.entries[name] = old[name]
    stores, start = _data(saved["stores"]), 0
    for code, size in saved["held"]:
        tracker.stores[code], start = bytearray(stores[start : start + size]), start + size
    if kind == ENTRY:
        tracker.parked = {
            code: (loads(_data(old)), _data(entry)) for code, old, entry in saved.get("parked", ())
        }
    feed = msgspec.convert(saved["feed"], tuple[int, float, int, int, list[int]])
    tracker.bad, tracker.progress, tracker.last, tracker.filtered, tracker.retired = feed
    tracker.channels = msgspec.convert(saved["channels"], dict[str, tuple[str, str | None]])
    tracker.pairing.restore(saved["pairing"])
    if tracker.settings.keep_recent:
        tracker.traces.restore(saved["traces"])
    if not _is_in_bounds(tracker):
        raise ValueError("its series do not agree")


def _is_in_bounds(tracker: Tracker) -> bool:
    """The kernel follows these counts unchecked."""
    entries = tracker.entries
    return (
        all(np.isin(entries[name], allowed).all() for name, allowed in _HELD_COUNTS.items())
        and all(
            store is None or len(store) == _STORE_PLACES * 16 * (len(model.spec.names) + 3)
            for store, model in zip(tracker.stores, tracker.models, strict=True)
        )
        and all(len(entry) == ENTRY.itemsize for _, entry in tracker.parked.values())
        and -1 <= tracker.last < len(entries) == len(tracker.catalogue.fields)
        and len(tracker.retired) == len(COUNTS)
    )


def _restore_first_format(tracker: Tracker, saved: dict[str, Any], model: Any, members: list[Any]) -> None:
    _take_models(tracker, model, members)
    old = np.frombuffer(b64decode(saved["entries"]), [(name, "<f8") for name in _FIRST_FIELDS.split()])
    for name in set(_FIRST_FIELDS.split()) - {"began", "run", "t"}:
        tracker.entries[name] = old[name]
    tracker.entries["t"] = old["t"] * np.where(tracker.entries["unit"] > 0, tracker.entries["unit"], 1)
    tracker.entries["arrivals"] = 2 * (old["pause"] > 0)
    tracker.bad, tracker.progress, tracker.last = saved["feed"]


def _take_models(tracker: Tracker, model: Any, members: list[Any]) -> None:
    """Makes series of models that come with nothing else. Their lines stand in for the last readings."""
    keys = [key if isinstance(key, tuple) else (key,) for key in model] if isinstance(model, Groups) else [()]
    tracker.catalogue.restore([(*map(str, key), *BLANK) for key in keys], [""] * len(keys))
    tracker.models, tracker.stores = members, [None] * len(keys)
    tracker.entries = np.zeros(len(keys), ENTRY)
    tracker.entries[["last", "newest", "previous", "scale"]] = math.nan, math.nan, math.nan, 1
    tracker.entries[["below", "above"]] = math.nan, math.nan
    for entry, member in zip(tracker.entries, members, strict=True):
        if not member.n:
            continue
        fit = member.fit()
        first, last = fit.ranges[0]
        unit = fit.design.unit if fit.design.clock == 0 else tracker.former_unit((), last)
        unit *= fit.has_slope
        _note(entry, opening=-1, unit=unit, rows=fit.n, x=last, t=last * unit, first=first * unit)
        if fit.status != "ok" or not fit.has_slope:
            continue
        y = float(
            fit.predict(Column(np.array([last * (1e9 if member.times[0] else 1)]), None, member.times[0]))[0]
        )
        _note(entry, newest=y, previous=y)
        if isinstance(member, Window):
            ys = member._rows(2)[:, -1, 0]
            _note(entry, last=ys[-1], newest=ys[-1], previous=ys[0])
        entry["gap"] = (last - first) * unit / (fit.n - 1)


def _note(entry: Any, **values: float) -> None:
    for name, value in values.items():
        entry[name] = value


def _fill_values(tracker: Tracker, options: dict[str, str]) -> list[float]:
    """Those that are new in this run."""
    fills = []
    for text in set(tracker.settings.request.missing).difference(options.get("--missing", "").split(", ")):
        try:
            fills.append(float(text))
        except ValueError:
            continue
    return fills


def _take_over(tracker: Tracker, code: int, kind: Kind, fills: list[float]) -> bool:
    """Gives a restored series a model of its kind. False if that costs it its history."""
    old, new, entry = tracker.models[code], kind.model(), tracker.entries[code]
    was, wanted = old.spec, new.spec
    has_same_columns = was.names[1:] == wanted.names[1:]
    if not has_same_columns:  # the readings that it holds have another width
        tracker.stores[code] = None
        entry["late"] += entry["held"] + entry["waiting"]
        _note(entry, opening=-bool(old.n), held=0, waiting=0)
    is_alike = has_same_columns and (type(old), was.span, was.timed) == (type(new), wanted.span, wanted.timed)
    if is_alike and not (fills and isinstance(old, Window)):
        old.solving = new.solving
        ungate(old, not kind.profile.raw)
        return True
    has_rows = isinstance(old, Window) and (was.timed or not wanted.timed or entry["unit"])
    if has_rows and old.n:
        rows = old._rows()
        kept = rows[~np.isin(rows[:, -1, 0], fills)].transpose(1, 2, 0).copy()
        width = len(was.names) if has_same_columns else 1
        x = [Column(kept[2 + j, 0], kept[2 + j, 1], old.times[j]) for j in range(width)]
        t = Column(kept[0, 0], kept[0, 1], True) if was.timed else None
        new.add(suited(Batch(x, Column(*kept[-1]), Column(kept[1, 0]), t), new, entry["unit"]), True)
        entry["missing"] += len(rows) - kept.shape[2]
    elif has_same_columns and isinstance(old, Decay) and isinstance(new, Decay) and was.timed == wanted.timed:
        new = _reweighed(old, new)
    entry["missing"] += old.missing - new.missing
    entry["late"] += getattr(old, "late", 0) - getattr(new, "late", 0)
    if entry["opening"] > 0 or was.timed != wanted.timed:
        entry["late"] += entry["held"] + entry["waiting"]
        _note(entry, opening=-bool(new.n), held=0, waiting=0)
    tracker.models[code] = new
    return bool(new.n or not old.n)


def _reweighed(old: Decay, new: Any) -> Any:
    """The readings keep the weights that they have now, and fade at the new pace from here."""
    state, clock = old._export(), sum(len(numbers.ravel()) for _, numbers in old._clock_parts())
    now = state[3] if old.spec.timed else old.n - 1
    state[clock : clock + 2] = now - (now - state[clock]) * new.spec.span / old.spec.span, 0
    new._expect(old.times, old._settled)
    new._restore(state)
    return new
