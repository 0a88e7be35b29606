"""Fits that take several passes: curves and York's line."""
