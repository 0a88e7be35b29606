"""The benchmark's cases, one file for each area."""
