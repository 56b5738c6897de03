"""Rows of data, in memory, on disk or on Dask, and the checks that they pass."""
