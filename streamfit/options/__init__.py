"""Frozen, typed options, which the command, Python and saved state share. None needs NumPy."""
