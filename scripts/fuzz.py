"""Feeds damaged input to the readers, expressions, saved state, the config file and the HTTP listener,
and awkward series to the models.

A finding is a crash, a sanitizer's report, a hang, an exception that is no StreamfitError, or two ways
of reading the same bytes that disagree. Each case follows from its number, so --case repeats it.

Example: python scripts/fuzz.py delimited --sanitize /tmp/sanitized --seconds 600
"""

import argparse
import faulthandler
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
import traceback
import warnings
from pathlib import Path

from fuzzing import features, targets

from streamfit import StreamfitError

TARGETS = targets.TARGETS | features.TARGETS
ROOT = Path(__file__).resolve().parents[1]
SANITIZERS = "-fsanitize=address,undefined -fno-omit-frame-pointer -O1 -g1"
LONGEST_CASE = 120  # seconds


def sanitized(folder: Path) -> dict[str, str]:
    """Builds a copy of the package in `folder`, and gives the environment in which Python runs that."""
    compiled = shutil.ignore_patterns("*.so", "__pycache__")
    shutil.copytree(ROOT / "streamfit", folder / "streamfit", ignore=compiled, dirs_exist_ok=True)
    for name in ("setup.py", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy2(ROOT / name, folder)
    build = [sys.executable, "setup.py", "--quiet", "build_ext", "--inplace"]
    subprocess.run(build, cwd=folder, env=os.environ | {"CFLAGS": SANITIZERS}, check=True)
    libraries = [
        subprocess.check_output(["gcc", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    return os.environ | {
        "PYTHONPATH": str(folder),
        "LD_PRELOAD": " ".join(libraries),
        "PYTHONMALLOC": "malloc",
        "ASAN_OPTIONS": "detect_leaks=0:abort_on_error=1:allocator_may_return_null=1",
        "UBSAN_OPTIONS": "halt_on_error=1:print_stacktrace=1:abort_on_error=1",
    }


def run(target: str, first: int, seconds: float) -> int:
    warnings.simplefilter("error")
    findings, refused, number = set(), 0, first
    with tempfile.TemporaryDirectory(prefix=f"fuzz-{target}-") as folder:
        print(f"After a crash, the case's number and input are in {folder}", flush=True)
        while number == first or time.process_time() < seconds:
            Path(folder, "case").write_text(str(number))
            faulthandler.dump_traceback_later(LONGEST_CASE, exit=True)
            try:
                TARGETS[target](random.Random(number), Path(folder, "input"))
            except StreamfitError:
                refused += 1
            except Exception as error:
                place = type(error), traceback.extract_tb(error.__traceback__)[-1][:2]
                if place not in findings:
                    findings.add(place)
                    print(f"--case {number}:", traceback.format_exc(-4), flush=True)
            number += 1
    print(f"{target}: {number - first:,} cases, {refused:,} refused, {len(findings)} findings")
    return 1 if findings else 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--seconds", type=float, default=0, help="of processor time; without it, one case")
    parser.add_argument("--case", type=int, default=0, help="the number of the first case")
    parser.add_argument("--sanitize", type=Path, metavar="FOLDER", help="build with sanitizers there first")
    options = parser.parse_args()
    if options.sanitize:
        again = [__file__, options.target, f"--seconds={options.seconds}", f"--case={options.case}"]
        return subprocess.call([sys.executable, *again], env=sanitized(options.sanitize.resolve()))
    return run(options.target, options.case, options.seconds)


if __name__ == "__main__":
    sys.exit(main())
