"""Random streams. Each derives from a seed and a purpose, never from the arm."""

import hashlib
import random
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

NUMPY_RANDOM = "numpy.random"


def derive(seed: int, purpose: str, *path: str | int) -> int:
    """A 31-bit seed, which every random library accepts."""
    digest = hashlib.blake2b(repr((seed, purpose, *path)).encode(), digest_size=4).digest()
    return int.from_bytes(digest) >> 1


def reseed(stream: int) -> None:
    """Set the two global generators."""
    random.seed(stream)
    if seed := getattr(sys.modules.get(NUMPY_RANDOM), "seed", None):
        seed(stream)
        return
    _SeedOnImport.stream = stream
    if _SeedOnImport not in sys.meta_path:
        sys.meta_path.insert(0, _SeedOnImport)


def numpy_modules() -> tuple[str, ...]:
    """What a nursery should import for its children, given what this process has needed."""
    return (NUMPY_RANDOM,) if "numpy" in sys.modules else ()


class _SeedOnImport:
    """Seeds NumPy if it ever arrives. Importing it unasked would slow every fork and every call."""

    stream = 0

    @classmethod
    def find_spec(
        cls, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == NUMPY_RANDOM else None
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def exec_module(module: ModuleType) -> None:
                execute(module)
                module.seed(cls.stream)

            spec.loader.exec_module = exec_module  # type: ignore[method-assign]
        return spec
