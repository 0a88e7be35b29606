"""Parquet, Arrow, .npy and data frames, all read as Arrow columns."""
