"""Times streamfit beside its peers, on inputs that it makes, and prints a Markdown table.

Example: python scripts/benchmark.py arrays csv --scale 0.1
"""

import argparse
import compileall
import importlib
import pkgutil
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import benchmarks
from benchmarks.harness import CASES, Bench

import streamfit


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the cases whose area.name holds one of these")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the size of large inputs")
    parser.add_argument("--runs", type=int, default=3, help="the best of this many counts")
    parser.add_argument("--keep", type=Path, help="a folder in which inputs are kept for the next run")
    parser.add_argument("--list", action="store_true", help="name the cases")
    options = parser.parse_args()
    for module in pkgutil.iter_modules(benchmarks.__path__):
        importlib.import_module(f"benchmarks.{module.name}")
    named = {f"{case.__module__.removeprefix('benchmarks.')}.{case.__name__}": case for case in CASES}
    if options.list:
        print(*named, sep="\n")
        return 0

    # An installed package has its bytecode, as the peers do. A checkout may not.
    compileall.compile_dir(Path(streamfit.__file__).parent, quiet=1)
    chosen = [case for name, case in named.items() if any(word in name for word in options.words or [""])]
    print("| Work | streamfit | Fastest peer | Ratio | Target | |\n|---|---|---|---|---|---|", flush=True)
    # Each case has a process of its own, since one can leave the heap or the environment slow for the next.
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        bench = Bench(options.keep or Path(scratch), options.scale, options.runs)
        bench.folder.mkdir(parents=True, exist_ok=True)
        missed = sum(pool.submit(run, case, bench).result() for case in chosen)
    return 1 if missed else 0


def run(case, bench) -> int:
    """Prints the case's rows, and tells how many missed their target."""
    missed = 0
    for result in case(bench):
        missed += not result.is_met
        print("|", " | ".join([*result.cells(), "" if result.is_met else "missed"]), "|", flush=True)
    return missed


if __name__ == "__main__":
    sys.exit(main())
