"""The process belongs to the host program, unless that is the command."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

TANK = str(Path(__file__).parents[1] / "examples" / "tank.csv")
INTERRUPTED = 0xC000013A if sys.platform == "win32" else -signal.SIGINT

SETTINGS_AROUND_IMPORTS = """
import atexit, decimal, gc, importlib, locale, logging, os, pathlib, signal, sys, threading, warnings
import numpy
# What the libraries do on import is their own affair.
import aiohttp.web, click, distributed, fsspec, matplotlib.figure, pyarrow.dataset, rich.live
import river.base, sklearn.base

def settings():
    return {
        "environment": dict(os.environ),
        "folder": os.getcwd(),
        "signals": [signal.getsignal(number) for number in signal.valid_signals()],
        "gc": (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count(), list(gc.callbacks)),
        "interpreter": (sys.getswitchinterval(), sys.getrecursionlimit(), sys.get_int_max_str_digits()),
        "hooks": (sys.excepthook, sys.unraisablehook, threading.excepthook, sys.gettrace(), list(sys.path)),
        "streams": [(stream, stream.encoding, stream.errors) for stream in (sys.stdout, sys.stderr)],
        "threads": threading.enumerate(),
        "warnings": list(warnings.filters),
        "logging": (logging.root.level, list(logging.root.handlers), logging.root.manager.disable),
        "loggers": {n: x.level for n, x in logging.root.manager.loggerDict.items() if getattr(x, "level", 0)},
        "locale": locale.setlocale(locale.LC_ALL),
        "decimal": decimal.getcontext().prec,
        "numpy": (numpy.geterr(), numpy.get_printoptions()),
        "subnormal numbers": sys.float_info.min / 2,
        "matplotlib": dict(dict.items(matplotlib.rcParams)),
        "arrow": (pyarrow.cpu_count(), pyarrow.io_thread_count(), pyarrow.default_memory_pool().backend_name),
    }

before = settings()
import streamfit
root = pathlib.Path(streamfit.__file__).parent
for path in sorted(root.rglob("*.py")):
    if path.stem != "__main__":
        name = ".".join(path.relative_to(root.parent).with_suffix("").parts).removesuffix(".__init__")
        importlib.import_module(name)
        after = settings()
        for kind in before:
            if before[kind] != after[kind]:
                print(name, "changed", kind)
        before = after
"""

INTERRUPTING = """
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)

def interrupt(*_):
    signal.raise_signal(signal.SIGINT)

class Finaliser:
    __del__ = interrupt

class Swallower:
    def find_spec(self, name, *_):
        if name == {module!r}:
            try:
                interrupt()
            except BaseException:
                pass

def on_open(event, details):
    if event == "open" and str(details[0]).endswith("tank.csv"):
        Finaliser()

on_open.__cantrace__ = True
sys.meta_path.insert(0, Swallower()) if {module!r} else sys.addaudithook(on_open)
from streamfit.cli import main
main()
"""


def python(program, *arguments):
    return subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, encoding="utf-8")


def test_no_import_changes_the_process():
    done = python(SETTINGS_AROUND_IMPORTS)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr


@pytest.mark.parametrize("module", ["click", "numpy", ""], ids=["first import", "later import", "finaliser"])
def test_ctrl_c_is_not_lost(module):
    done = python(INTERRUPTING.format(module=module), "fit", TANK, "-x", "time", "-y", "level")
    assert (done.returncode, done.stdout, done.stderr) == (INTERRUPTED, "", "")


def test_a_small_fit_imports_nothing_heavy():
    program = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))\n"
    done = python(
        f"{program}from streamfit.cli import main; main()", "fit", TANK, "-x", "time", "-y", "level"
    )
    heavy = "aiohttp asyncio chardet filelock fsspec matplotlib narwhals pandas pyarrow rich scipy ssl"
    assert done.returncode == 0
    assert not set(heavy.split()) & set(done.stderr.split())
