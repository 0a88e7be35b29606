"""Double-double sums: the record, the ways to add to it, and its factorisation."""

from streamfit._kernel import prefer_avx512

prefer_avx512(__path__)
