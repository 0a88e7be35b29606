"""Lists the kernels' loops that GCC vectorises for AVX2 and for NEON, from its own reports.

Run `.ci/platforms arm` first, which leaves both builds in the cache. Arguments name the kernels to look at.
"""

import os
import re
import shlex
import subprocess
import sys
import sysconfig
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "streamfit")
BUILDS = {"AVX2": "linux", "NEON": "arm"}
HOT = ["add_bulk", "cell_bounds", "exact_integers", "min_max", "number_fast", "record", "rolling_simd"]


def vectorised(build, kernel):
    """Places in the Python source."""
    tree = Path(os.environ.get("STREAMFIT_CACHE", CACHE), build, "streamfit")
    (source,) = tree.glob(f"build/c/streamfit/_kernel/*/{kernel}.c")
    call = shlex.split(source.with_suffix(".flags").read_text("utf-8").removeprefix("ccache "))
    call += [
        "-fPIC",
        f"-I{sysconfig.get_path('include')}",
        "-fopt-info-vec-optimized",
        "-S",
        "-o",
        os.devnull,
    ]
    report = subprocess.run([*call, source], capture_output=True, text=True, check=True).stderr
    origins, origin = [], None
    for line in source.read_text("utf-8").splitlines():
        if mark := re.match(r'\s*/\* "streamfit/_kernel/(.*)":(\d+)', line):
            origin = mark[1], int(mark[2])
        origins.append(origin)
    lines = re.findall(rf"{kernel}\.c:(\d+):\d+: optimized: loop vectorized", report)
    return {origins[int(line) - 1] for line in lines} - {None}


for kernel in sys.argv[1:] or HOT:
    found = {name: vectorised(build, kernel) for name, build in BUILDS.items()}
    print(kernel, *(f"{name}: {len(places)}" for name, places in found.items()), sep="\t")
    for path, line in sorted(found["AVX2"] - found["NEON"]):
        print(f"\tonly for AVX2: {path}:{line}")
