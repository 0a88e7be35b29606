"""Compiles every module of streamfit/_kernel. A failed build fails the install."""

import copy
import os
import platform
import shutil
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# Double-double arithmetic needs each operation rounded as written: no contraction, never -ffast-math.
FLAGS = ["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math", "-Wno-unused"]
USE_AVX2 = platform.machine() == "x86_64" and not os.environ.get("STREAMFIT_BASELINE")
GAIN_FROM_AVX512 = ("add_bulk", "min_max", "number_fast", "cell_bounds", "rolling_simd", "exact_integers")


def supports(*features: str) -> str:
    return "&&".join(f'__builtin_cpu_supports("{feature}")' for feature in features)


def extension(source: Path) -> Extension:
    # The processor check has to run on the processors that it turns away.
    tuned = USE_AVX2 and source.stem != "processor"
    return Extension(
        ".".join(source.with_suffix("").parts),
        [str(source)],
        extra_compile_args=FLAGS + ["-march=x86-64-v3"] * tuned + os.environ.get("CFLAGS", "").split(),
        define_macros=[
            ("CPU_IS_FIT", supports("avx2", "fma") if USE_AVX2 else "1"),
            # Older processors with AVX-512, which lack VBMI2, slow their clock to use it.
            (
                "CPU_IS_WIDE",
                supports("avx512vbmi2", "avx512vl", "avx512bw", "avx512dq", "avx512cd") if USE_AVX2 else "0",
            ),
        ],
        libraries=["m"],
    )


def for_avx512(compiled: Extension) -> Extension:
    """A second build of the same C, which streamfit/_kernel/__init__.py prefers where it can run."""
    package, _, name = compiled.name.rpartition(".")
    Path(*package.split("."), "avx512").mkdir(exist_ok=True)
    twin = copy.copy(compiled)
    twin.name = f"{package}.avx512.{name}"
    twin.sources = [shutil.copy2(compiled.sources[0], f"build/{name}-avx512.c")]
    twin.extra_compile_args = [*compiled.extra_compile_args, "-march=x86-64-v4", "-mprefer-vector-width=512"]
    return twin


class BuildBesideSources(build_ext):
    """Leaves the modules in the checkout too, so that Python started there finds them."""

    def run(self) -> None:
        super().run()
        self.copy_extensions_to_source()


modules = cythonize(
    [extension(source) for source in sorted(Path("streamfit/_kernel").rglob("[!_]*.py"))],
    build_dir="build",
    compiler_directives={
        "language_level": 3,
        "boundscheck": False,
        "wraparound": False,
        "initializedcheck": False,
        "cdivision": True,
    },
)
modules += [
    for_avx512(module)
    for module in modules
    if USE_AVX2 and module.name.rpartition(".")[2] in GAIN_FROM_AVX512
]
setup(
    ext_modules=modules,
    cmdclass={"build_ext": BuildBesideSources},
    options={"build_ext": {"parallel": os.cpu_count()}},
)
