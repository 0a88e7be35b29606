"""Whether this processor can run the other modules. Compiled for every processor."""

from cython.cimports.streamfit._kernel.processor import CPU_IS_FIT, CPU_IS_WIDE


def is_fit() -> bool:
    return bool(CPU_IS_FIT)


def is_wide() -> bool:
    return bool(CPU_IS_WIDE)
