"""What the compiled judge found, in words."""

from streamfit.inference.snapshot import CLOCK, SPIKE, STEP

AFRESH = "the fit starts afresh"
_TOLD = (  # in the order of Happening in _kernel/live/steps.pxd
    (SPIKE, "{y:.6g} where {expected:.6g} was expected"),
    (STEP, f"from {{expected:.6g}} to {{y:.6g}}; {AFRESH}"),
    (CLOCK, "a reading's time is far from the others, so it is left out"),
    (CLOCK, f"it was set ahead by years; {AFRESH}"),
    (CLOCK, f"it went back, as after a restart; {AFRESH}"),
    (CLOCK, "it is right again; the earlier fit goes on, without the readings since"),
    (CLOCK, "it passed midnight, so days are counted from here"),
    (CLOCK, "earlier readings are coming again, and are not fitted twice"),
)


def told(what: int, y: float, expected: float) -> tuple[str, str]:
    """The kind of event, and its message."""
    kind, message = _TOLD[what]
    return kind, message.format(y=y, expected=expected)
