"""Bytes to cells, and cells to numbers, times and keys."""

from streamfit._kernel import choose_build

choose_build(__path__)
