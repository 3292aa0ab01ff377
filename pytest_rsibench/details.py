"""The earlier name of `stored_runs`."""

from pytest_rsibench._renamed import alias

alias(__name__, "pytest_rsibench.stored_runs")
