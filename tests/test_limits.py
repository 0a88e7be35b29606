"""Input past a limit, or that never ends, has to be refused, by a command that is not allowed much memory."""

import subprocess
import sys

import pytest

ROWS = "echo x,y; seq 50000 | sed 's/$/,1/'"
ENDLESS = {
    "line": ("yes 1, | tr -d '\\n'", "longer than 4,194,304 bytes"),
    "line after rows": (f"{ROWS}; yes 1, | tr -d '\\n'", "line 50002: the row is longer"),
    "quote": ("echo x,y; echo '1,\"2'; yes 1,2", "quote that never closes"),
    "quote after rows": (f"{ROWS}; echo '1,\"2'; yes 1,2", "quote that never closes"),
    "empty lines": ("yes ''", "in the first 70,000 lines"),
    "words": ("yes no readings", "in the first 70,000 lines"),
    "JSON text": (
        """echo '{"x":1,"y":2}'; printf '{"x":"'; yes a | tr -d '\\n'""",
        "line 2: the line is longer",
    ),
    "JSON depth": (
        """yes '{"x":1,"y":2}' | head -9; yes "{\\"x\\":$(printf '[%.0s' $(seq 999))" | head -1""",
        "line 10",
    ),
}


@pytest.mark.parametrize("name", ENDLESS)
def test_refusal(name):
    import resource

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (300 << 20, 300 << 20))

    feed, message = ENDLESS[name]
    command = f"({feed}) | '{sys.executable}' -m streamfit fit -"
    done = subprocess.run(command, shell=True, capture_output=True, text=True, preexec_fn=cap)
    assert (done.returncode, done.stdout) == (1, "")
    assert message in done.stderr
