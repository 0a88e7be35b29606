"""The command line. `main` sets up the process, which no import may do, and only then loads the commands."""

import gc
import io
import os
import signal
import sys
from typing import Any

from streamfit import system
from streamfit.cli.interrupts import lose_no_interrupt


def main() -> None:
    lose_no_interrupt()
    # Imports make tens of thousands of objects that last to the end, and searching them for cycles is slow.
    gc.set_threshold(50_000)
    # Once glibc has freed a block this large, it keeps smaller ones for reuse.
    bytes(16 << 20)
    # BLAS starts a spinning thread for each core on import, which only slows the threads that read.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):  # a narrow locale must not cost the user the report
        sys.stdout.reconfigure(errors="replace")
    system.use_utf8_output()
    try:
        from streamfit.cli.group import commands

        # Patterns are ours to expand. On Windows click would, and also ~ and %NAME%, in every argument.
        commands(prog_name="streamfit", windows_expand_args=False)
    except KeyboardInterrupt:
        system.end_by(signal.SIGINT)
    finally:
        gc.freeze()
        try:
            sys.stdout.flush()
        except OSError:  # already reported; Python would complain again on its way out
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def __getattr__(name: str) -> Any:
    if name not in ("commands", "COMMANDS"):
        raise AttributeError(f"module 'streamfit.cli' has no attribute {name!r}")
    from streamfit.cli import group

    return getattr(group, name)
