"""Carrying out a plan, the run folder, updates and Dask."""
