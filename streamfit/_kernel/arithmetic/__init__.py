"""Double-double sums: the record, the ways to add to it, and its factorisation."""

from streamfit._kernel import choose_build

choose_build(__path__)
