"""Decoders of delimited and keyed lines, and the rules for their cells."""
