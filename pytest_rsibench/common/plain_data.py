"""Pickles and unpickles plain data, which is all that may pass from a system to a scorer.

Other objects are refused because they bring their own code: one could compare equal to every
expected answer, or alter the scorer. The system's process calls `pack`, and the job `unpack`.
"""

import io
import pickle
from enum import Enum
from typing import Any

from pytest_rsibench.common import tensors
from pytest_rsibench.common.failures import headline

LARGEST = 16 * 2**20

_ALLOWED = {
    "builtins": {"bool", "bytearray", "bytes", "complex", "dict", "float", "frozenset", "int"}
    | {"list", "range", "set", "slice", "str", "tuple"},
    "collections": {"Counter", "OrderedDict", "defaultdict", "deque"},
    "datetime": {"date", "datetime", "time", "timedelta", "timezone"},
    "decimal": {"Decimal"},
    "fractions": {"Fraction"},
    "numpy": {"_frombuffer", "_reconstruct", "dtype", "ndarray", "scalar"},
}
_REMEDY = "Use numbers, text, bytes, None, lists, tuples, sets, dicts and NumPy arrays."


class NotPlain(TypeError):
    """A value is not plain data, or is too large."""


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if name not in _ALLOWED.get(module.partition(".")[0], ()):
            raise NotPlain(f"{module}.{name} is not plain data. {_REMEDY}")
        return super().find_class(module, name)


class _Pickler(tensors.AsArrays):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Enum) and type(value.value).__name__ in _ALLOWED["builtins"]:
            return type(value.value), (value.value,)
        return super().reducer_override(value)


def pack(value: object) -> bytes:
    try:
        data = tensors.dumps(value, _Pickler)
    except Exception as error:
        raise NotPlain(f"It is not plain data ({headline(error)}). {_REMEDY}") from None
    if len(data) > LARGEST:
        raise NotPlain(f"It takes {len(data):,} bytes, and the limit is {LARGEST:,}.")
    return data


def unpack(data: bytes) -> Any:
    try:
        return _Unpickler(io.BytesIO(data)).load()
    except NotPlain:
        raise
    except Exception as error:
        raise NotPlain(f"It is not plain data ({headline(error)}). {_REMEDY}") from None
