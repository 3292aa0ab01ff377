"""The earlier name of `dispatch`."""

from pytest_rsibench._renamed import alias

alias(__name__, "pytest_rsibench.dispatch")
