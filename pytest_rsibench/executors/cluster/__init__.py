"""Doing work on dask.distributed, with no shared file system."""

from pytest_rsibench.executors.cluster.controller import Cluster

__all__ = ["Cluster"]
