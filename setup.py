"""Compiles every module of streamfit/_kernel, with the flags for each compiler and target.

By default the build suits the processor that it runs on. STREAMFIT_ANY_PROCESSOR=1 makes one that chooses on
import, as wheels must, and STREAMFIT_BASELINE=1 one that uses no newer instructions at all.
"""

import os
import platform
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError

# Double-double arithmetic needs each operation rounded as written: no contraction, never -ffast-math.
FLAGS = "-O3 -g0 -DNDEBUG -ffp-contract=off -fno-math-errno -fno-trapping-math -fsigned-char -Wno-unused"
UNWRAPPED = ("add_bulk", "held_rows", "record")  # their loops vectorise only if an index cannot wrap
GCC_FLAGS = {
    "add_bulk": "-finline-limit=2000 --param=max-completely-peel-times=8",
    "held_rows": "-finline-limit=2000",
    "record": "-finline-limit=2000 --param=max-completely-peeled-insns=2000",
    "rolling_simd": "-finline-limit=2000 --param=max-completely-peel-times=8",
}
LEVELS = {"baseline": "", "avx2": "-march=x86-64-v3", "avx512": "-march=x86-64-v4 -mprefer-vector-width=512"}
GAIN_FROM_AVX512 = ("add_bulk", "min_max", "number_fast", "cell_bounds", "rolling_simd", "exact_integers")
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "initializedcheck": False,
    "cdivision": True,
}
# Cython's support code, which is most of each module unless they share it.
RUNTIME = "streamfit._kernel.runtime"
GENERATED = Path("build/c")

SYSTEM, _, MACHINE = sysconfig.get_platform().partition("-")
if SYSTEM == "win":
    # MSVC has no 128-bit integers. Zig's clang does, and pip brings it along.
    ZIG_TARGET = f"{'aarch64' if MACHINE == 'arm64' else 'x86_64'}-windows-gnu"
    COMPILER = [sys.executable, "-m", "ziglang", "cc", "-target", ZIG_TARGET]
    LEVELS = {level: flags.replace("x86-64-", "x86_64_") for level, flags in LEVELS.items()}
else:
    COMPILER = shlex.split(os.environ.get("CC") or sysconfig.get_config_var("CC"))
if SYSTEM == "macosx":
    # python.org's Python would have both kinds of Mac compiled at once, and their flags differ.
    COMPILER += os.environ.setdefault("ARCHFLAGS", f"-arch {platform.machine()}").split()


def predefined(*flags: str) -> set[str]:
    """The words of the compiler's own macros, which tell what it is and targets. None if it does not run."""
    try:
        probe = subprocess.run([*COMPILER, *flags, "-dM", "-E", "-xc", "-"], input=b"", capture_output=True)
    except OSError:
        return set()
    return set(probe.stdout.decode("latin-1").split())


def wanted_levels() -> list[str]:
    """The first is the build of every module. The others lie in folders, for `_kernel` to choose from."""
    if "__x86_64__" not in MACROS or os.environ.get("STREAMFIT_BASELINE"):
        return ["baseline"]
    if os.environ.get("STREAMFIT_ANY_PROCESSOR"):
        return ["avx2", "avx512", "baseline"]
    here = predefined("-march=native")
    if not here >= {"__AVX2__", "__FMA__", "__BMI2__"}:
        return ["baseline"]
    return ["avx2", "avx512"] if "__AVX512VBMI2__" in here else ["avx2"]


def extension(source: Path, level: str, folder: str = "") -> Extension:
    flags = [FLAGS, "-fno-wrapv" if source.stem in UNWRAPPED else "-fwrapv", LEVELS[level]]
    if "__clang__" not in MACROS:
        flags.append(GCC_FLAGS.get(source.stem, ""))
    if source.stem == "processor":
        asks = "-mxsave -include cpuid.h -DCPUID=__get_cpuid_count -DXGETBV=__builtin_ia32_xgetbv"
        flags.append(asks if MAIN_LEVEL == "avx2" else "-DCPUID(...)=0 -DXGETBV(...)=0")
        flags.append(f"-DNEEDS_AVX2={int(MAIN_LEVEL == 'avx2')}")
    return Extension(
        ".".join((source.parent / folder / source.stem).parts),
        [source.as_posix()],
        extra_compile_args=" ".join([*flags, os.environ.get("CFLAGS", "")]).split(),
        libraries=["m"],
    )


def extensions() -> list[Extension]:
    # These two have to run on the processors that the others cannot.
    found = [
        extension(Path(f"streamfit/_kernel/{name}"), "baseline") for name in ("runtime.c", "processor.py")
    ]
    for source in Path("streamfit/_kernel").rglob("[!_]*.py"):
        if source.stem != "processor":
            found.append(extension(source, MAIN_LEVEL))
            if "baseline" in OTHER_LEVELS:
                found.append(extension(source, "baseline", "baseline"))
            if "avx512" in OTHER_LEVELS and source.stem in GAIN_FROM_AVX512:
                found.append(extension(source, "avx512", "avx512"))
    return sorted(found, key=lambda module: module.name)


class BuildKernels(build_ext):
    def get_source_files(self) -> list[str]:
        return []  # they are all in the package

    def run(self) -> None:
        self.parallel = int(os.environ.get("STREAMFIT_JOBS") or os.cpu_count() or 1)
        self.check_tools()
        self.generate_c()
        super().run()
        self.copy_extensions_to_source()  # so that Python started in the checkout finds them

    def check_tools(self) -> None:
        advice = {"win": "pip install ziglang", "macosx": "xcode-select --install"}.get(
            SYSTEM, "sudo apt install gcc python3-dev (on Fedora: sudo dnf install gcc python3-devel)"
        )
        if not MACROS:
            lack = f"a C compiler, and `{shlex.join(COMPILER)}` does not run"
        elif not any(Path(folder, "Python.h").exists() for folder in self.include_dirs):
            lack = "Python's header files, and Python.h is missing"
        else:
            return
        sys.exit(f"Building streamfit needs {lack}. To get what it needs, run: {advice}")

    def generate_c(self) -> None:
        sources = sorted({module.sources[0] for module in self.extensions})
        cythonize(
            [Extension(".".join(Path(source).with_suffix("").parts), [source]) for source in sources],
            build_dir=str(GENERATED),
            compiler_directives=dict(DIRECTIVES),
            shared_utility_qualified_name=RUNTIME,
            nthreads=self.parallel if self.parallel > 1 else 0,
        )
        for module in self.extensions:
            place = Path(*module.name.split("."))
            original, own = GENERATED / Path(module.sources[0]).with_suffix(".c"), GENERATED / f"{place}.c"
            if own != original:  # a second build needs an object file of its own
                place.parent.mkdir(exist_ok=True)
                own.parent.mkdir(exist_ok=True)
                shutil.copy2(original, own)
            # setuptools compares only dates, so other flags have to show as a newer file.
            stamp, call = own.with_suffix(".flags"), shlex.join([*COMPILER, *module.extra_compile_args])
            if not stamp.exists() or stamp.read_text("utf-8") != call:
                stamp.write_text(call, "utf-8")
            module.sources, module.depends = [str(own)], [str(stamp)]

    def build_extension(self, module: Extension) -> None:
        if SYSTEM != "win":
            return super().build_extension(module)
        built = Path(self.get_ext_fullpath(module.name))
        built.parent.mkdir(parents=True, exist_ok=True)
        # Zig keeps a cache of its own, and would leave an import library beside each module.
        scratch = Path(module.sources[0]).with_suffix(".pyd")
        call = [*COMPILER, *module.extra_compile_args, "-DMS_WIN64=", "-shared", "-s", *module.sources]
        call += [f"-I{folder}" for folder in self.include_dirs]
        call += [f"-L{folder}" for folder in self.library_dirs if os.path.isdir(folder)]
        if subprocess.call([*call, f"-lpython3{sys.version_info.minor}", "-o", scratch]):
            raise CompileError(f"{module.name} did not compile")
        shutil.copy(scratch, built)
        return None


MACROS = predefined()
MAIN_LEVEL, *OTHER_LEVELS = wanted_levels()

if __name__ == "__main__":  # Cython's worker processes import this file
    setup(
        ext_modules=extensions(),
        cmdclass={"build_ext": BuildKernels},
    )
