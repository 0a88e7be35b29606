"""Bytes or tables to batches of columns. No I/O and no regression."""
