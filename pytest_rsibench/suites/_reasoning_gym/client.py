"""A job's handle on the worker that runs reasoning-gym, and the values that pass between them."""

from dataclasses import dataclass
from typing import Any

from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.suites._worker import WorkerClient

SECONDS_TO_GENERATE = 120
SECONDS_TO_SCORE = 5
"""Both limits are in processor time."""


@dataclass(frozen=True)
class DataSet:
    """One of the package's data sets, with the settings that the user gave."""

    name: str
    settings: dict[str, Any]

    def __str__(self) -> str:
        return f"{self.name!r} with {self.settings}" if self.settings else repr(self.name)

    def refusal(self, reason: str) -> InputError:
        """The error that says why this data set cannot be used."""
        remedy = "Choose other settings, or another data set" if self.settings else "Choose another"
        return InputError(f"The data set {self} cannot be used: {reason}. {remedy}.")


@dataclass(frozen=True)
class GymProblem:
    question: str
    answer: str | None
    """A right answer, if the package gives one."""
    item: bytes
    """All that the scorer needs. It stays pickled, since only the worker imports the package."""


@dataclass(frozen=True)
class Unusable:
    """Stands in for a problem that cannot be made, or cannot be scored rightly."""

    reason: str


client = WorkerClient("pytest_rsibench.suites._reasoning_gym.worker")
