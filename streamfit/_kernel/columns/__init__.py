"""Loops over one column of values."""

from streamfit._kernel import choose_build

choose_build(__path__)
