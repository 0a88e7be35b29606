"""What becomes of each reading of a live feed: its clock is judged, then its value, then its limits."""

from streamfit._kernel import choose_build

choose_build(__path__)
