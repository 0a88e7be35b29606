"""Every guess about delimited text, made once from a sample."""
