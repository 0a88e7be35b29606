"""Bytes to cells, and cells to numbers, times and keys."""

from streamfit._kernel import prefer_avx512

prefer_avx512(__path__)
