"""Loops over one column of values."""

from streamfit._kernel import prefer_avx512

prefer_avx512(__path__)
