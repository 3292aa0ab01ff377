"""The job's handle on a four-function system. The formulas call it, and it records each call."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from pytest_rsibench.sandbox.messages import SystemProcess
from pytest_rsibench.sandbox.sandbox import Faulted
from pytest_rsibench.self_reported.interface import Evaluation, evaluation, ignore
from pytest_rsibench.store.entries import Fault

Read = TypeVar("Read")


@dataclass
class Transcript:
    """What was seen of the system while one axis ran."""

    cycle: int = 0
    fitness: list[float] = field(default_factory=list)
    calls: Counter[str] = field(default_factory=Counter)
    cpu: float = 0.0
    faults: list[tuple[int, Fault]] = field(default_factory=list)


class ReportingSystem:
    """A system in its sandbox. Each call raises Faulted if the system crashes, hangs or dies."""

    def __init__(
        self, start: Callable[[], SystemProcess], frozen: bool, check_caps: Callable[[], None]
    ) -> None:
        self._start, self._frozen, self._check_caps = start, frozen, check_caps
        check_caps()
        self.sandbox = start()
        self.transcript = Transcript()

    def modify(self, read: Callable[[Any], Read]) -> Read:
        self.transcript.cycle += 1
        return read(None) if self._frozen else self._invoke("modify", read)

    def get_state(self, read: Callable[[Any], Read]) -> Read:
        return self._invoke("get_state", read)

    def evaluate(self) -> Evaluation:
        result = self._invoke("evaluate", evaluation)
        self.transcript.fitness.append(result.fitness)
        return result

    def trajectory(self, cycles: int) -> list[float]:
        """The fitness after each of so many cycles."""
        fitness = []
        for _ in range(cycles):
            self.modify(ignore)
            fitness.append(self.evaluate().fitness)
        return fitness

    def recover(self, crash: Faulted) -> None:
        """Reset the system after a crash. Re-raises if the fault was an invalid return value."""
        if crash.fault.kind == "contract":
            raise crash
        if self.sandbox.alive:
            with suppress(Faulted):
                self._invoke("reset", ignore)
        if not self.sandbox.alive:
            self.sandbox = self._start()

    def _invoke(self, name: str, read: Callable[[Any], Read]) -> Read:
        self._check_caps()
        transcript = self.transcript
        transcript.calls[name] += 1
        try:
            result: Read = self.sandbox.call("invoke", name, read, label=name)
        except Faulted as faulted:
            transcript.faults.append((transcript.cycle, faulted.fault))
            raise
        finally:
            cpu, violations = self.sandbox.take_usage()
            transcript.cpu += cpu
            transcript.faults += [(transcript.cycle, violation) for violation in violations]
        return result
