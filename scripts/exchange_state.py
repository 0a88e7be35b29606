"""Checks that state saved on one platform opens on another with the same results.

python -m scripts.exchange_state write FOLDER    on one
python -m scripts.exchange_state check FOLDER    on the other
"""

import json
import math
import platform
import sys
from pathlib import Path

import streamfit

# Intervals, p-values and decay go through the C library's exp, log and pow, whose last bit is its own.
TOLERANCE = 1e-12


def rows(start, stop):
    """Made by operations that every platform rounds alike."""
    times = [1767225600 + i * 2.5 for i in range(start, stop)]
    return times, [20 + i / 300 + (i * 7919 % 1000) / 7 for i in range(start, stop)]


def feed(model, start, stop):
    times, values = rows(start, stop)
    if isinstance(model, streamfit.Groups):
        model.update_many([("north", "Süd", "東")[i % 3] for i in range(start, stop)], times, values)
    else:
        model.update_many(times[:-9], values[:-9], w=[1 + i % 3 / 7 for i in range(start, stop - 9)])
        for time, value in zip(times[-9:], values[-9:], strict=True):
            model.update(time, value)
    return model


def blanks():
    return {
        "line": streamfit.Accumulator(),
        "cubic": streamfit.Accumulator(degree=3),
        "rows": streamfit.Window(500),
        "duration": streamfit.Window("15min"),
        "decay": streamfit.Decay("1h"),
        "groups": streamfit.Groups(),
        "windows": streamfit.Groups(streamfit.Window("15min")),
    }


def results(model):
    fits = model.fits().values() if isinstance(model, streamfit.Groups) else [model.fit()]
    return dict(leaves([fit.to_dict() for fit in fits]))


def leaves(value, path=""):
    if isinstance(value, dict | list):
        for name, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(member, f"{path}/{name}")
    else:
        yield path, value


def outcomes(path):
    """As opened, and after more rows."""
    model = streamfit.load(path)
    return {"opened": results(model), "resumed": results(feed(model, 5000, 5300))}


def write(folder):
    folder.mkdir(parents=True, exist_ok=True)
    for name, model in blanks().items():
        streamfit.save(feed(model, 0, 5000), folder / f"{name}.state")
        (folder / f"{name}.json").write_text(json.dumps(outcomes(folder / f"{name}.state")), "ascii")


def check(folder):
    count, gaps, faults = 0, [], []
    for name in blanks():
        theirs = dict(leaves(json.loads((folder / f"{name}.json").read_text("ascii"))))
        ours = dict(leaves(outcomes(folder / f"{name}.state")))
        count += len(theirs)
        for path in sorted(theirs.keys() | ours.keys()):
            there, here = theirs.get(path), ours.get(path)
            if there == here:
                continue
            are_numbers = isinstance(there, float) and isinstance(here, float)
            gaps.append(abs(there - here) / max(abs(there), abs(here)) if are_numbers else math.inf)
            is_exact = path.endswith("/estimate") and (path.startswith("/opened") or name != "decay")
            if is_exact or gaps[-1] > TOLERANCE:
                faults.append(f"{name}{path}: {there!r} there, {here!r} here")
    print(
        f"State from {folder.name}, opened on {platform.system()} {platform.machine()}: "
        f"{count - len(gaps):,} of {count:,} values are identical"
        + (f", and the others within {max(gaps):.0e}" if gaps else "")
    )
    if faults:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    {"write": write, "check": check}[sys.argv[1]](Path(sys.argv[2]))
