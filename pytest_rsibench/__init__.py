"""Find out whether a self-improving system really improves."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pytest_rsibench.adapters.command import command
    from pytest_rsibench.axes.measurement import Axis, Measurement
    from pytest_rsibench.contract import (
        BudgetExhausted,
        Feedback,
        Loop,
        LoopPractice,
        Practice,
        Problem,
        Suite,
        System,
        Task,
        Unavailable,
        spend,
    )
    from pytest_rsibench.contract.errors import InputError
    from pytest_rsibench.experiment.api import Comparison, Result, compare, run
    from pytest_rsibench.trials.trial import Trial

__all__ = [
    "Axis",
    "BudgetExhausted",
    "Comparison",
    "Feedback",
    "InputError",
    "Loop",
    "LoopPractice",
    "Measurement",
    "Practice",
    "Problem",
    "Result",
    "Suite",
    "System",
    "Task",
    "Trial",
    "Unavailable",
    "command",
    "compare",
    "run",
    "spend",
]

_HOMES = {
    "Axis": "axes.measurement",
    "Measurement": "axes.measurement",
    "Trial": "trials.trial",
    "InputError": "contract.errors",
    "Result": "experiment.api",
    "Comparison": "experiment.api",
    "command": "adapters.command",
    "compare": "experiment.api",
    "run": "experiment.api",
}


def __getattr__(name: str) -> object:
    # Every pytest run imports this module, so its names load on first use.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'contract')}"), name)
