"""Compares two pickles by value, since equal values need not pickle to equal bytes.

`contract_check` uses it to compare answers in the job, and states in the system's process.
"""

import io
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Any

from pytest_rsibench.contract import plain_data
from pytest_rsibench.contract.tensors import ByValue
from pytest_rsibench.job.remote_system import SandboxedSystem
from pytest_rsibench.sandbox.system_host import SystemHost
from pytest_rsibench.store.entries import State
from pytest_rsibench.store.listings import Listing, file_part
from pytest_rsibench.store.restoring import stored_value
from pytest_rsibench.store.store import Store


class InspectedHost(SystemHost):
    """Compares parts where they can be unpickled: in the system's process."""

    def differs(self, ours: bytes, theirs: bytes, untouched: bool) -> bool:
        """A library's object may differ in an id or a cache, so it counts only if `untouched`."""
        return not alike(ours, theirs) and (untouched or _is_comparable(ours))


def differing(system: SandboxedSystem, store: Store, theirs: State, before: State) -> list[str]:
    """The parts in which the state of a system in an `InspectedHost` is certainly not `theirs`.

    A part that cannot be compared by value counts only if it is still as it was `before`.
    """
    ours, _ = system.snapshot(theirs.values())

    def differs(part: str) -> bool:
        if part not in ours or part not in theirs:
            return True
        if ours[part] == theirs[part]:
            return False
        if _files(store, ours[part]) != _files(store, theirs[part]):
            return True
        pickles = stored_value(store, ours[part]), stored_value(store, theirs[part])
        return bool(system.sandbox.call("differs", *pickles, ours[part] == before.get(part)))

    return [part for part in theirs | ours if differs(part)]


def _files(store: Store, name: str) -> Listing | None:
    """All that is stored of a part, apart from its pickle."""
    part = file_part(store, name)
    return None if part is None else part.listing._replace(pickle="")


def alike(one: bytes, other: bytes, load: Callable[[bytes], object] = pickle.loads) -> bool:
    if one == other:
        return True
    with suppress(Exception):
        if load(one) == load(other):
            return True
    with suppress(Exception):
        return _unshared(load(one)) == _unshared(load(other))
    return False


def _is_comparable(data: bytes) -> bool:
    with suppress(Exception):
        plain_data.unpack(plain_data.pack(pickle.loads(data)))
        return True
    return False


class _ValuesOnly(ByValue):
    def persistent_id(self, value: object) -> object:
        if isinstance(value, datetime):  # Optuna notes when each trial ran.
            return 0
        if isinstance(value, dict):
            return sorted(map(_unshared, value.items()))
        if type(value) is getattr(sys.modules.get("numpy"), "ndarray", None):
            array: Any = value  # Its pickle would depend on how it is laid out in memory.
            return (
                None if array.dtype.hasobject else (str(array.dtype), array.shape, array.tobytes())
            )
        return None


def _unshared(value: object) -> bytes:
    """A pickle without the memo, so that it does not depend on which objects are shared."""
    buffer = io.BytesIO()
    pickler = _ValuesOnly(buffer, 5)
    pickler.fast = True
    pickler.dump(value)
    return buffer.getvalue()
