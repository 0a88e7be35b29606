"""Whether this processor can run the other modules. Compiled for every processor."""

from cython.cimports.streamfit._kernel.processor import CPU_IS_FIT


def is_fit() -> bool:
    return bool(CPU_IS_FIT)
