"""Runs jobs on dask.distributed, with no shared file system. Used for --rsi-cluster."""

from pytest_rsibench.executors.cluster.controller import Cluster

__all__ = ["Cluster"]
