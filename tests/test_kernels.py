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
            node for node in ast.parse(path.read_text()).body if isinstance(node, ast.Assign | ast.AugAssign)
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
