"""Compiles every module of streamfit/_kernel. A failed build fails the install."""

import os
import platform
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# Double-double arithmetic needs each operation rounded as written: no contraction, never -ffast-math.
FLAGS = ["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math", "-Wno-unused"]
USE_AVX2 = platform.machine() == "x86_64" and not os.environ.get("STREAMFIT_BASELINE")


def extension(source: Path) -> Extension:
    # The processor check has to run on the processors that it turns away.
    tuned = USE_AVX2 and source.stem != "processor"
    return Extension(
        ".".join(source.with_suffix("").parts),
        [str(source)],
        extra_compile_args=FLAGS + ["-march=x86-64-v3"] * tuned + os.environ.get("CFLAGS", "").split(),
        define_macros=[
            (
                "CPU_IS_FIT",
                '__builtin_cpu_supports("avx2")&&__builtin_cpu_supports("fma")' if USE_AVX2 else "1",
            )
        ],
        libraries=["m"],
    )


class BuildBesideSources(build_ext):
    """Leaves the modules in the checkout too, so that Python started there finds them."""

    def run(self) -> None:
        super().run()
        self.copy_extensions_to_source()


setup(
    ext_modules=cythonize(
        [extension(source) for source in sorted(Path("streamfit/_kernel").glob("[!_]*.py"))],
        build_dir="build",
        compiler_directives={
            "language_level": 3,
            "boundscheck": False,
            "wraparound": False,
            "initializedcheck": False,
            "cdivision": True,
        },
    ),
    cmdclass={"build_ext": BuildBesideSources},
    options={"build_ext": {"parallel": os.cpu_count()}},
)
