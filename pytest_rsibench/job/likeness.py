"""Compares two pickles by value, since equal values need not pickle to equal bytes.

`contract_check` uses it to compare answers in the job, and states in the system's process.
"""

import io
import pickle
from collections.abc import Callable
from contextlib import suppress

from pytest_rsibench.plan.event_loop import awaited
from pytest_rsibench.sandbox.system_host import SystemHost
from pytest_rsibench.store.state import encode


class InspectedHost(SystemHost):
    """Compares states where they can be unpickled: in the system's process."""

    def differing(self, theirs: dict[str, bytes]) -> list[str]:
        """The names of the parts in which the system's state differs from `theirs`."""
        ours = encode(awaited(self._system.get_state()), self._workdir)
        return [p for p in {**theirs, **ours} if not alike(ours.get(p, b""), theirs.get(p, b""))]


def alike(one: bytes, other: bytes, load: Callable[[bytes], object] = pickle.loads) -> bool:
    if one == other:
        return True
    with suppress(Exception):
        if load(one) == load(other):
            return True
    with suppress(Exception):
        return _unshared(load(one)) == _unshared(load(other))
    return False


def _unshared(value: object) -> bytes:
    """A pickle without the memo, so that it does not depend on which objects are shared."""
    pickler = pickle.Pickler(buffer := io.BytesIO(), 5)
    pickler.fast = True
    pickler.dump(value)
    return buffer.getvalue()
