"""MQTT discovery messages, which make Home Assistant show a published series as sensors."""

import re
from collections.abc import Iterator
from hashlib import sha256
from typing import Any

import msgspec

from streamfit import __version__
from streamfit.inference.snapshot import BEYOND, OK, SOON, Series
from streamfit.live.outputs.records import name_of, quantity_of
from streamfit.terminal import printable

_OWN = re.compile("homeassistant/sensor/streamfit/[^/]+/config")
_UNITS = {"second": "s", "minute": "min", "hour": "h", "day": "d"}


def is_own(topic: str) -> bool:
    return bool(_OWN.fullmatch(topic))


def announcements(series: Series, topic: str, status: str, known: list[str]) -> Iterator[tuple[str, bytes]]:
    """Those for the sensors of the series at `topic`, but for the `known` topics."""
    if len(known) > 3:
        return
    group = name_of(series).removesuffix(f"/{series.field}" if series.field else "")
    for kind, settings in _sensors(series):
        name = f"{_identifier(topic)}_{kind.replace(' ', '_')}"
        if (where := f"homeassistant/sensor/streamfit/{name}/config") in known:
            continue
        message = {
            "name": printable(f"{quantity_of(series)} {kind}".strip())[-200:],
            "unique_id": name,
            "state_topic": topic,
            "availability_topic": status,
            "device": {
                "identifiers": [_identifier(f"{status} {group}")],
                "name": printable(group)[-200:],
                "manufacturer": "streamfit",
            },
            "origin": {"name": "streamfit", "sw_version": __version__},
        }
        yield where, msgspec.json.encode(message | settings)


def _sensors(series: Series) -> Iterator[tuple[str, dict[str, Any]]]:
    """A null renders as None, which Home Assistant shows as unknown."""
    unit = {"unit_of_measurement": f"/{_UNITS.get(series.per, series.per)}"} if series.per else {}
    yield (
        "rate",
        {
            "value_template": "{{ value_json.rate }}",
            "state_class": "measurement",
            "icon": "mdi:chart-line",
            **unit,
        },
    )
    if series.is_time and (series.limits.below, series.limits.above) != (None, None):
        hours = "{{ none if value_json.remaining is none else (value_json.remaining / 3600) | round(3) }}"
        yield (
            "time to limit",
            {"value_template": hours, "device_class": "duration", "unit_of_measurement": "h"},
        )
    if series.limits.has_limits:
        yield (
            "alert",
            {
                "value_template": "{{ value_json.alert }}",
                "device_class": "enum",
                "options": [OK, SOON, BEYOND],
                "icon": "mdi:bell",
            },
        )


def _identifier(text: str) -> str:
    """Home Assistant allows only ASCII letters, digits, _ and -, and drops a sensor whose id is taken."""
    return f"streamfit_{sha256(text.encode(errors='replace')).hexdigest()[:16]}"
