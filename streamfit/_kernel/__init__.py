"""Loops compiled by Cython. They exist only in compiled form: there is no slow twin."""

import os
from collections.abc import MutableSequence
from importlib.util import find_spec

if str(getattr(find_spec("streamfit._kernel.processor"), "origin", "")).endswith(".py"):
    raise ImportError(
        "streamfit was imported from a checkout whose modules are not compiled for this Python. "
        "Run `python -m pip install -e .` there, or start Python in another folder."
    )

from streamfit._kernel.processor import is_fit, is_wide

if not is_fit() and not os.path.isdir(os.path.join(__path__[0], "arithmetic", "baseline")):
    raise ImportError(
        "This streamfit was built for processors with AVX2 and FMA, which this one lacks. "
        "Install it again on this machine, or build it with STREAMFIT_ANY_PROCESSOR=1 set."
    )


def choose_build(path: MutableSequence[str]) -> None:
    """Has a package look first among the further builds of its modules that suit this processor."""
    if not is_fit() or os.environ.get("STREAMFIT_BASELINE"):
        path.insert(0, os.path.join(path[0], "baseline"))
    elif is_wide() and os.environ.get("STREAMFIT_AVX512") != "0":
        path.insert(0, os.path.join(path[0], "avx512"))


choose_build(__path__)
