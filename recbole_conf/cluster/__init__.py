"""Doing the parts of a job in this process or on a Dask cluster."""
