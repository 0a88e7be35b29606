"""The saved form of a model: the same bytes for files and pickles.

    MAGIC | version u32 | header length u32 | header, JSON | lengths i64 | numbers f64 | CRC-32 of all before

All is little-endian. The header holds the settings; there is one length, and that many numbers, for each
model. A change to what the numbers mean needs a new version and a migration from the old one.

Format 2 appends to each model's numbers: its blocks of time, or for a window which clock they follow. A model
of format 1 is read as one without blocks, and its fit says that its intervals are classical.
"""

import json
import struct
import zlib
from collections import OrderedDict
from collections.abc import Collection
from dataclasses import asdict
from typing import Any

import numpy as np

from streamfit.batch import Floats
from streamfit.errors import KindError, StateError
from streamfit.models.accumulator import Accumulator
from streamfit.models.forgetting import Decay, Window
from streamfit.models.groups import Groups
from streamfit.models.methods import ModelBase
from streamfit.models.record_table import RecordTable
from streamfit.options.provenance import Provenance
from streamfit.options.solving import Solving
from streamfit.options.spec import Spec
from streamfit.time import parse_span

MAGIC = b"\x89streamfit\r\n"
VERSION = 2
_FRAME = struct.Struct("<II")
_Kind = tuple[tuple[bool, ...], bool]  # which x are times, and whether a row has settled that
_KINDS: dict[str, type[ModelBase]] = {"accumulator": Accumulator, "window": Window, "decay": Decay}


def dumps(model: Any) -> bytes:
    """The model as bytes that `loads` turns back into an equal one."""
    if isinstance(model, Groups):
        with model._lock:
            return _encode(model.prototype, *_parts(model.values()), _group_settings(model))
    if isinstance(model, RecordTable):
        model.tidy()
        kinds = [(model.prototype.times, bool(rows)) for rows in model.rows[:, 1].tolist()]
        settings = _group_settings(Groups()) | {"keys": list(model.keys)}
        return _encode(model.prototype, [*map(model.exported, range(len(kinds)))], kinds, settings)
    if not isinstance(model, ModelBase):
        raise KindError(
            f"only an Accumulator, Window, Decay or Groups can be saved, not {type(model).__name__}"
        )
    return _encode(model, *_parts([model]), None)


def _parts(models: Collection[ModelBase]) -> tuple[list[Floats], list[_Kind]]:
    return [model._export() for model in models], [(model.times, model._settled) for model in models]


def _group_settings(groups: Groups) -> dict[str, Any]:
    return {
        "keys": list(groups),
        "max_keys": groups.max_keys,
        "idle": groups.idle,
        "evicted": groups.evicted,
        "seen": list(groups._seen.items()),
        "recent": groups._recent,
        "clock": groups._clock,
    }


def _encode(
    prototype: ModelBase, numbers: list[Floats], kinds: list[_Kind], groups: dict[str, Any] | None
) -> bytes:
    variants: dict[_Kind, int] = {}
    chosen = [
        variants.setdefault(kind, len(variants)) for kind in ((prototype.times, prototype._settled), *kinds)
    ]
    header = {
        "kind": next(name for name, kind in _KINDS.items() if isinstance(prototype, kind)),
        "spec": asdict(prototype.spec),
        "options": prototype.solving.chosen(),
        "notes": prototype.provenance.saved(),
        "times": list(variants),
        "times_of": chosen,
        "groups": groups,
    }
    text = json.dumps(header, default=_plain, separators=(",", ":")).encode()
    lengths = np.array([len(part) for part in numbers], "<i8")
    head = b"".join((MAGIC, _FRAME.pack(VERSION, len(text)), text, lengths.data))
    payload = np.concatenate([[], *numbers], dtype="<f8")
    numbers.clear()  # so that a large state is never there three times
    return b"".join((head, payload.data, zlib.crc32(payload.data, zlib.crc32(head)).to_bytes(4, "little")))


def _plain(value: Any) -> Any:
    if isinstance(value, (np.number, np.bool_)):
        return value.item()
    raise KindError(f"keys must be text, numbers or tuples of them to be saved, not {type(value).__name__}")


def loads(data: bytes) -> Any:
    """The Accumulator, Window, Decay or Groups that `dumps` wrote."""
    start = len(MAGIC) + _FRAME.size
    if not isinstance(data, bytes | bytearray | memoryview):
        raise KindError(f"loads takes bytes, not {type(data).__name__}; load takes a path")
    if not data or not MAGIC.startswith(bytes(data[: len(MAGIC)])):
        raise StateError("this is not a streamfit state")
    body = memoryview(data)[:-4]
    if len(body) < start or zlib.crc32(body).to_bytes(4, "little") != data[-4:]:
        raise StateError("the state is cut short or damaged: its checksum does not match")
    version, size = _FRAME.unpack_from(body, len(MAGIC))
    if not 1 <= version <= VERSION:
        raise StateError(
            f"the state has format {version} and this release reads up to {VERSION}; upgrade streamfit"
        )
    try:
        return _decode(json.loads(bytes(body[start : start + size])), body[start + size :])
    except (ValueError, TypeError, LookupError, ArithmeticError, AttributeError, RecursionError) as error:
        raise StateError(f"the state is damaged: {error}") from None


def _decode(header: dict[str, Any], payload: memoryview) -> ModelBase | Groups:
    kind = _KINDS[header["kind"]]
    spec = Spec(**{name: _key(value) for name, value in header["spec"].items()})
    if kind is not Accumulator:
        parse_span(float(spec.span))
    prototype = kind.__new__(kind)
    prototype._configure(spec)
    hash(spec)  # its parts are plain values
    prototype.provenance = Provenance.from_saved(header["notes"])
    if header["options"]:
        prototype.solving = Solving.of(**header["options"])
        prototype.fit()  # refuses options that no model can have
    own, *chosen = header["times_of"]
    variants = [(tuple(map(bool, times)), bool(settled)) for times, settled in header["times"]]
    lengths = np.frombuffer(payload, "<i8", len(chosen)).tolist()
    numbers = np.frombuffer(payload[8 * len(chosen) :], "<f8").astype(np.float64)
    if sum(lengths) != len(numbers) or min(lengths, default=1) < 1 or not np.isfinite(numbers).all():
        raise ValueError("its numbers are not those of a model")
    if any(len(times) != len(spec.names) for times, _ in variants):
        raise ValueError("its columns do not agree")
    models, start = [], 0
    for variant, length in zip(chosen, lengths, strict=True):
        model = prototype._spawn()
        model._expect(*variants[variant])
        model._restore(numbers[start : start + length])
        models.append(model)
        start += length
    prototype._expect(*variants[own])
    if header["groups"] is None:
        (model,) = models
        model.provenance = prototype.provenance
        return model  # type: ignore[no-any-return]
    return _groups(header["groups"], prototype, models)


def _groups(settings: dict[str, Any], prototype: ModelBase, models: list[ModelBase]) -> Groups:
    groups = Groups(prototype, settings["max_keys"])
    groups.prototype = prototype
    if settings["idle"] is not None:
        groups.idle = parse_span(float(settings["idle"][0]))[0], bool(settings["idle"][1])
    groups.evicted, groups._clock = int(settings["evicted"]), float(settings["clock"])
    groups._recent = [float(moment) for moment in settings["recent"]]
    groups._members = dict(zip(map(_key, settings["keys"]), models, strict=True))
    groups._seen = OrderedDict((_key(key), float(seen)) for key, seen in settings["seen"])
    if not groups._seen.keys() <= groups._members.keys():
        raise ValueError("its keys do not agree")
    return groups


def _key(value: Any) -> Any:
    return tuple(map(_key, value)) if isinstance(value, list) else value


# Pickles name the function that opens them, and must outlive any move of this module.
loads.__module__ = "streamfit"
