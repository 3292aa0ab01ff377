"""Runs jobs on dask.distributed, with no shared file system. Used for --rsi-cluster."""
