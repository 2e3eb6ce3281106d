"""The one way to a Dask cluster."""
