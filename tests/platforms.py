"""The tests that cannot run on a platform or under its emulator, each with the reason."""

import os
import re
import sys
from fnmatch import fnmatchcase
from pathlib import Path

WINDOWS = sys.platform == "win32"
EMULATOR = os.environ.get("STREAMFIT_EMULATOR")  # set by .ci/platforms
HERE = {sys.platform, EMULATOR}

# Where, why, and patterns of test ids.
SKIPS = []

_UNIX_ONLY = re.compile(
    r"No module named '(fcntl|pty|resource|termios|tty)'"
    r"|module '(?:os|signal|socket)' has no attribute "
    r"'(AF_UNIX|SIGCONT|SIGHUP|SIGKILL|SIGPIPE|SIGSTOP|geteuid|mkfifo|openpty)'"
)
_NOT_FOREIGN = re.compile(r"No module named '(line_protocol_parser|playwright)'")


def reason_to_skip(test_id):
    for place, reason, *patterns in SKIPS:
        if place in HERE and any(fnmatchcase(test_id, f"*{pattern}*") for pattern in patterns):
            return reason
    return None


def excuse(failure):
    """Why a test could not even try. Only the test itself may ask for what is lacking, never the product."""
    if not Path(failure.traceback[-1].path).is_relative_to(Path(__file__).parent):
        return None
    if WINDOWS and (lacking := _UNIX_ONLY.match(str(failure.value))):
        return f"Windows has no {lacking[1] or lacking[2]}"
    return missing_tool(str(failure.value))


def missing_tool(message):
    lacking = EMULATOR and _NOT_FOREIGN.search(message)
    return f"{lacking[1]} has no build that runs under {EMULATOR}" if lacking else None
