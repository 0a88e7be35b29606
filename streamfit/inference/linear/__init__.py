"""Fits that are solved from the sums."""
