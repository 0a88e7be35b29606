"""Source to format to model: files in parallel, the live loop and Dask."""
