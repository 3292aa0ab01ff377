"""The names under which stored states refer to a problem or a practice. Never remove them."""

from pytest_rsibench.sandbox.system_host import Practice, Problem

__all__ = ["Practice", "Problem"]
