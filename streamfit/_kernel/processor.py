"""Whether this processor can run the other modules. Compiled for every processor."""

import cython
from cython.cimports.streamfit._kernel.processor import CPUID, NEEDS_AVX2, XGETBV

_EBX, _ECX = 1, 2


def is_fit() -> bool:
    """Has all that the compiler may use for x86-64-v3, if this build needs that."""
    return not NEEDS_AVX2 or (
        _has(1, _ECX, 12, 22, 27, 28, 29)  # FMA, MOVBE, OSXSAVE, AVX, F16C
        and _has(7, _EBX, 3, 5, 8)  # BMI1, AVX2, BMI2
        and _has(0x80000001, _ECX, 5)  # LZCNT
        and _is_kept(0x06)
    )


def is_wide() -> bool:
    """Has x86-64-v4. Older processors with AVX-512, which lack VBMI2, slow their clock to use it."""
    return (
        is_fit()
        and _has(7, _EBX, 16, 17, 28, 30, 31)  # AVX-512 F, DQ, CD, BW, VL
        and _has(7, _ECX, 6)  # VBMI2
        and _is_kept(0xE6)
    )


def _has(leaf: int, register: int, *bits: int) -> bool:
    found = cython.declare(cython.uint[4], [0, 0, 0, 0])
    at: cython.p_uint = found
    CPUID(leaf, 0, at, at + 1, at + 2, at + 3)
    for bit in bits:
        if not found[register] >> bit & 1:
            return False
    return True


def _is_kept(registers: int) -> bool:
    """Whether the system saves these registers when it switches threads. Needs OSXSAVE."""
    return XGETBV(0) & registers == registers
