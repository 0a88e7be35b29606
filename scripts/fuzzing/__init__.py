"""The inputs and targets of fuzz.py."""
