import ast
import os
import subprocess
import sys
from pathlib import Path

import streamfit

KERNELS = sorted(Path(streamfit.__file__).parent.glob("_kernel/**/*.py"))


def test_no_comprehension_at_the_top_of_a_kernel():
    """Cython 3.3 drops a reference to None for each, and Python 3.11 aborts once none is left."""
    for path in KERNELS:
        top = [
            node
            for node in ast.parse(path.read_text("utf-8")).body
            if isinstance(node, ast.Assign | ast.AugAssign)
        ]
        assert not any(isinstance(part, ast.comprehension) for node in top for part in ast.walk(node)), path


def test_the_builds_for_each_processor_give_the_same_bits(tmp_path):
    rows = (f"{1767225600 + i / 10:.1f},{(i * 7919 % 1000) / 7}\n" for i in range(50_000))
    (tmp_path / "a.csv").write_text("".join(rows))
    for command in (["fit", "--json"], ["rolling", "--window=9"]):
        call = [sys.executable, "-m", "streamfit", *command, tmp_path / "a.csv"]
        wide, narrow = (
            subprocess.check_output(call, env=os.environ | {"STREAMFIT_AVX512": on}) for on in "10"
        )
        assert wide == narrow


def test_flags_are_in_setup_alone():
    """The build takes only the C from Cython, so flags in a kernel would silently do nothing."""
    assert not [path for path in KERNELS if "# distutils:" in path.read_text("utf-8")]


def test_a_missing_compiler_is_named():
    done = subprocess.run(
        [sys.executable, "setup.py", "--quiet", "build_ext"],
        cwd=Path(__file__).parents[1],
        env=os.environ | {"CC": "no-such-compiler"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    assert done.stderr.startswith("Building streamfit needs a C compiler, and `no-such-compiler")
