# setup.py defines these. In a build for one level only, the processor is not asked and seems to have nothing.
cdef extern from *:
    const bint NEEDS_AVX2
    bint CPUID(unsigned leaf, unsigned part, unsigned* eax, unsigned* ebx, unsigned* ecx, unsigned* edx)
    unsigned long long XGETBV(unsigned register_number)
