"""Lets the modules of a folder that was renamed be imported under their old names."""

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType


class _Alias(MetaPathFinder, Loader):
    def __init__(self, old: str, new: str) -> None:
        self._old, self._new = old, new

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name.startswith(f"{self._old}.") else None

    def exec_module(self, module: ModuleType) -> None:
        # An import gives whatever is in sys.modules once this has run.
        name = module.__name__
        sys.modules[name] = import_module(self._new + name.removeprefix(self._old))


def alias(old: str, new: str) -> None:
    sys.meta_path.insert(0, _Alias(old, new))
    sys.modules[old] = import_module(new)
