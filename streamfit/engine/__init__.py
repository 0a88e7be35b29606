"""One pass over any input: planned once, read in parts, prepared and merged."""
