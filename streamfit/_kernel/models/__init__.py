"""Which record receives which row, and what a solve reads from it."""

from streamfit._kernel import prefer_avx512

prefer_avx512(__path__)
