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

if not is_fit():
    raise ImportError(
        "This build of streamfit needs a processor with AVX2 and FMA. Build it from source for this one: "
        "`STREAMFIT_BASELINE=1 python -m pip install --force-reinstall --no-deps .` in a fresh checkout."
    )


def prefer_avx512(path: MutableSequence[str]) -> None:
    """Has a package look first for the second builds of its hottest modules, where those can run."""
    if is_wide() and os.environ.get("STREAMFIT_AVX512") != "0":
        path.insert(0, os.path.join(path[0], "avx512"))
