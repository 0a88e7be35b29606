"""Which record receives which row, and what a solve reads from it."""

from streamfit._kernel import choose_build

choose_build(__path__)
