"""The built-in systems. Each uses only the public contract, and runs in the system's process."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pytest_rsibench.systems._architecture import ArchitectureLearner
    from pytest_rsibench.systems._drift import DriftLearner
    from pytest_rsibench.systems._library import LibraryLearner
    from pytest_rsibench.systems._rewriter import FixedRule, Rewriter
    from pytest_rsibench.systems._symbolic import SymbolicLearner

__all__ = [
    "ArchitectureLearner",
    "DriftLearner",
    "FixedRule",
    "LibraryLearner",
    "Rewriter",
    "SymbolicLearner",
]

_HOMES = {
    "ArchitectureLearner": "_architecture",
    "DriftLearner": "_drift",
    "FixedRule": "_rewriter",
    "LibraryLearner": "_library",
    "Rewriter": "_rewriter",
    "SymbolicLearner": "_symbolic",
}


def __getattr__(name: str) -> object:
    # Systems load on first use, so that none pays for the imports of another.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
