"""Accumulator, Window, Decay, Groups and their saved form. No I/O and no clock: time arrives as data."""
