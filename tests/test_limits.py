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


LINE = b"x,y\n1,2\n2,3\n3,5\n"
PAST = {
    "features": ("fit", LINE, [f"-xx+{j}" for j in range(1001)] + ["-yy"], "at most 1000 features"),
    "degree": ("fit", LINE, ["--degree=21"], "from 1 to 20"),
    "lags": ("fit", LINE, ["--se=hac", "--lags=100001"], "from 0 to 100,000"),
    "levels": (
        "fit",
        b"x,y\n" + b"".join(b"%d,1\n" % x for x in range(1001)),
        ["-xC(x)", "-yy"],
        "at most 1,000 terms",
    ),
    "magnitude": ("fit", LINE + b"4,1.1e120\n", [], "past the limit of 1e+120"),
    "filter length": ("fit", LINE, ["--where=x>" + "1" * 9999], "longer than 10,000 characters"),
    "filter depth": ("fit", LINE, [f"--where={'(' * 101}x>1{')' * 101}"], "more than 100 deep"),
    "filter signs": ("fit", LINE, [f"--where={'-' * 9000}x>1"], "more than 100 deep"),
    "parameters": ("curve", LINE, ["--model=" + "+".join(f"p{j}*x" for j in range(201))], "at most 200"),
    "zstd window": ("fit", b"\x28\xb5\x2f\xfd\0\xb0\x41\0\0" + LINE[:8], [], "limit of 2 GB"),
    "config size": ("watch --config", b"#" * (2**22 + 1), [], "limit of 4 MB"),
    "config depth": ("watch --config", b"y=" + b"[" * 9000, [], "too long to read"),
    "config digits": ("watch --config", b"below=" + b"9" * 5000, [], "too long to read"),
    "config number": ("watch --config", b"window=" + b"9" * 400, [], "64 bits"),
}


def refusal(command, **more):
    import resource

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (300 << 20, 300 << 20))
        resource.setrlimit(resource.RLIMIT_CPU, (30, 30))

    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=cap, **more)
    assert not done.stdout
    assert "Traceback" not in done.stderr
    return done


@pytest.mark.parametrize("name", ENDLESS)
def test_refusal(name):
    feed, message = ENDLESS[name]
    done = refusal(f"({feed}) | '{sys.executable}' -m streamfit fit -", shell=True)
    assert done.returncode == 1
    assert message in done.stderr


@pytest.mark.parametrize("name", PAST)
def test_just_past_a_limit(name, tmp_path):
    command, data, flags, message = PAST[name]
    (path := tmp_path / "input").write_bytes(data)
    done = refusal([sys.executable, "-m", "streamfit", *command.split(), path, *flags])
    assert done.returncode in (1, 2)
    assert message in done.stderr
