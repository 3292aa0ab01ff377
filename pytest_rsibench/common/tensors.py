"""Pickles PyTorch's tensors by their values. It never imports PyTorch, and is not public.

PyTorch's own pickle of a tensor holds a memory address, so equal tensors would differ in their
bytes. States, problems and answers are all compared by those.
"""

import io
import pickle
import sys
from functools import partial
from typing import Any


def dumps(value: object, pickler: type[pickle.Pickler]) -> bytes:
    buffer = io.BytesIO()
    pickler(buffer, 5).dump(value)
    return buffer.getvalue()


def in_use() -> bool:
    return "torch" in sys.modules


class ByValue(pickle.Pickler):
    """Its pickles give tensors back, and load with PyTorch and NumPy alone."""

    def reducer_override(self, value: Any) -> Any:
        if not _is_dense(value) or type(value) is not sys.modules["torch"].Tensor or vars(value):
            inherited = getattr(super(), "reducer_override", None)
            return inherited(value) if inherited else NotImplemented
        options = {
            "dtype": value.dtype,
            "device": value.device,
            "requires_grad": value.requires_grad,
        }
        return partial(sys.modules["torch"].tensor, **options), (_array(value),)


class AsArrays(pickle.Pickler):
    """A pickler whose pickles load as NumPy arrays wherever it was given tensors."""

    def reducer_override(self, value: Any) -> Any:
        return _array(value).__reduce_ex__(5) if _is_dense(value) else NotImplemented


def _is_dense(value: Any) -> bool:
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(value, torch.Tensor):
        return False
    is_special = value.is_quantized or value.is_meta or value.is_nested
    return value.layout is torch.strided and not is_special


def _array(tensor: Any) -> Any:
    # NumPy has no bfloat16 or float8. Every value of those is a float32 too.
    if (
        tensor.is_floating_point()
        and tensor.element_size() < 4
        and ".float16" not in str(tensor.dtype)
    ):
        tensor = tensor.float()
    return tensor.contiguous().numpy(force=True)
