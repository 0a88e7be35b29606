"""Ctrl-C, put off from the places where it would be lost to the next line of ordinary code.

Python drops an exception raised in a finaliser, of which every import runs one. Modules being imported
swallow it too, or turn it into an ImportError.
"""

import signal
import sys
from types import FrameType
from typing import Any, NoReturn


def lose_no_interrupt() -> None:
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # a background job ignores Ctrl-C
        signal.signal(signal.SIGINT, _on_signal)
        sys.unraisablehook = _on_dropped


def _on_signal(_: int, frame: FrameType | None) -> None:
    if importer := _importer(frame):
        _interrupt_on_return_to(importer)
    else:
        _interrupt()


def _on_dropped(dropped: Any) -> None:
    if dropped.exc_type is KeyboardInterrupt:
        _interrupt_on_return_to(sys._getframe(1))
    else:
        sys.__unraisablehook__(dropped)


def _importer(frame: FrameType | None) -> FrameType | None:
    """Where the outermost import that is under way began."""
    found = None
    while frame:
        if frame.f_code.co_filename.startswith("<frozen importlib"):
            found = frame.f_back
        frame = frame.f_back
    return found


def _interrupt_on_return_to(frame: FrameType) -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a second Ctrl-C does not wait
    frame.f_trace = _interrupt
    sys.settrace(lambda *_: None)  # a frame's own tracer is called only while there is a global one


def _interrupt(*_: object) -> NoReturn:
    raise KeyboardInterrupt
