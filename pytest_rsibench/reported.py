"""The earlier name of `self_reported`."""

from pytest_rsibench._renamed import alias

alias(__name__, "pytest_rsibench.self_reported")
