"""The tests that cannot run on a platform or under its emulator, each with the reason."""

import os
import re
import sys
from fnmatch import fnmatchcase
from pathlib import Path

WINDOWS = sys.platform == "win32"
EMULATOR = os.environ.get("STREAMFIT_EMULATOR")  # set by .ci/platforms
HERE = {sys.platform, EMULATOR}

# Where, why, and patterns of `TEST-ID uses FIXTURES`.
SKIPS = [
    ("win32", "Windows has no Unix sockets", "[[]unix:"),
    (
        "win32",
        "Windows cannot send a child SIGINT or SIGTERM; .ci/windows_console.py presses Ctrl-C",
        "test_sigterm_leaves_no_draft",
        "test_a_signal_brings_a_last_report",
        "test_a_wrong_request_gets_400",
        "test_clients_that_never_read_hold_up",
        "test_figures_do_not_wait_for_the_next_report",
    ),
    ("win32", "on Windows a temporary file has a name until it is closed", "test_its_files_have_no_name"),
    ("win32", "the pages' examples are run by bash", "test_the_examples_run"),
    ("win32", "the build on Windows takes no CC", "test_a_missing_compiler_is_named"),
    (
        "win32",
        "redirected output is UTF-8 on Windows, whatever the locale",
        "test_a_locale_without_the_signs",
    ),
    ("win32", "Windows replaces no file that is open", "test_a_file_saved_anew_with_more_lines"),
    (
        "win32",
        "Windows words this error in its own way",
        "test_exit_codes*No such file",
        "test_a_port_in_use",
    ),
    ("win32", "on Windows a rotated file is let go", "test_a_writer_that_keeps_the_rotated_file"),
    (
        "wine",
        "Dask's scheduler never starts under Wine: it waits in vain for the clock to settle",
        "test_cluster.py* uses *client",
        "test_a_cluster_gives",
        "test_an_unreachable_scheduler",
    ),
    ("wine", "Wine lacks icu.dll, where pyarrow finds time zones", "keep_their_type*Europe/Oslo"),
    ("wine", "Wine gives every datagram from 127.0.0.0/8 one sender", "test_peers_are_hosts[[]udp"),
]

_UNIX_ONLY = re.compile(
    r"No module named '(fcntl|pty|resource|termios|tty)'"
    r"|module '(?:os|signal|socket)' has no attribute "
    r"'(AF_UNIX|SIGCONT|SIGHUP|SIGKILL|SIGPIPE|SIGSTOP|geteuid|mkfifo|openpty|set_blocking)'"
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
