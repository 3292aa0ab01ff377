"""Spaces out garbage collections while the main process builds one object for each answer."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_NEW_OBJECTS = 200_000


@contextmanager
def fewer_collections() -> Iterator[None]:
    """Those objects all stay in use, so scanning them took 40% of the time for 100,000 items."""
    usual = gc.get_threshold()
    gc.set_threshold(max(usual[0], _NEW_OBJECTS))
    try:
        yield
    finally:
        gc.set_threshold(*usual)
