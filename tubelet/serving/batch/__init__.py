"""Tracks every video of a folder, in this process or on a Dask cluster."""
