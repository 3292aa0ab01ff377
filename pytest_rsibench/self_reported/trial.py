"""The results of one arm at one seed under the reported protocol, run on demand.

Checks and fixtures use it in the main process.
"""

from pathlib import Path
from typing import Any, NoReturn

from pytest_rsibench.common.failures import Unmeasurable
from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.dispatch.dispatcher import Dispatcher
from pytest_rsibench.plan.event_loop import awaited
from pytest_rsibench.plan.factory import make_system
from pytest_rsibench.self_reported.interface import find
from pytest_rsibench.self_reported.passes import AxisRun, Pass, ReportedPlan
from pytest_rsibench.store.entries import Failure

FITNESS_AXIS = "itq"
"""The axis whose fitness values are the system's curve: it only calls modify and evaluate."""


class Passes:
    """An arm's passes through the axes, each run on demand."""

    def __init__(self, plan: ReportedPlan, dispatcher: Dispatcher, arm: str, seed: int) -> None:
        self.plan, self._dispatcher, self.arm, self.seed = plan, dispatcher, arm, seed

    def beside(self, arm: str) -> "Passes":
        return Passes(self.plan, self._dispatcher, arm, self.seed)

    def attempt(self, axis: str) -> AxisRun:
        work = Pass(self.plan, self.arm, self.seed, axis)
        log, axes = work.results(self._dispatcher.store), set(work.axes)
        runs = self._dispatcher.obtain(
            log.path, log.read, lambda runs: None if axes <= {run.axis for run in runs} else work
        )
        return next(run for run in runs if run.axis == axis)

    def run(self, axis: str) -> AxisRun:
        """As `attempt`, but a pass that failed raises Unmeasurable."""
        run = self.attempt(axis)
        if run.error:
            raise Unmeasurable(run.error)
        return run

    def standing(self) -> dict[str, Any]:
        """The arm's final fitness, its number of cycles, and its fitness curve."""
        run = self.run(FITNESS_AXIS)
        return {"score": run.fitness[-1], "spent": run.calls.get("modify", 0), "curve": run.fitness}


def failures_in(run: AxisRun, arm: str, seed: int) -> list[Failure]:
    return [
        Failure(
            arm,
            seed,
            cycle,
            fault.kind,
            f"in {run.axis}: {fault.message}",
            detail=fault.detail,
            writable=fault.writable,
        )
        for cycle, fault in run.faults
    ]


class ReportedTrial:
    """What `rsi_system` and `rsi_control` give. Its scores are the system's own fitness."""

    def __init__(self, passes: Passes, root: Path) -> None:
        self._passes, self._root = passes, root

    def __repr__(self) -> str:
        return f"<{self._passes.arm} at seed {self._passes.seed}, self-reported>"

    def score(self, task: None = None, cycle: int | None = None) -> float:
        if (cycle := self._cycle(cycle)) == 0:
            return self._passes.run("smd").fitness[0]
        return self.curve()[cycle - 1]

    def curve(self, task: None = None) -> list[float]:
        return list(self._passes.run(FITNESS_AXIS).fitness)

    def attempts(self, task: None = None, cycle: int | None = None) -> NoReturn:
        raise InputError(
            "The reported protocol has no exams, and so no attempts. Use score(), or give the "
            "system solve(problem) and set_state(state)."
        )

    def state(self, cycle: int | None = None) -> Any:
        return _call(self.build(cycle), "get_state")

    def build(self, cycle: int | None = None) -> Any:
        """A live system, made by replaying its cycles here, since it has no set_state."""
        passes = self._passes
        system = make_system(passes.plan.factory(passes.arm), self._root, passes.seed, self._root)
        for _ in range(self._cycle(cycle)):
            if passes.arm != "frozen":
                _call(system, "modify")
            _call(system, "evaluate")
        return system

    @property
    def spent(self) -> int:
        return int(self._passes.standing()["spent"])

    @property
    def failures(self) -> list[Failure]:
        return failures_in(self._passes.run("ssm"), self._passes.arm, self._passes.seed)

    def _cycle(self, cycle: int | None) -> int:
        last = self._passes.plan.cycles
        if cycle is not None and cycle not in range(last + 1):
            raise InputError(f"{self} has the cycles 0 to {last}, and no cycle {cycle!r}.")
        return last if cycle is None else cycle


def _call(system: object, name: str) -> Any:
    function = find(system, name)
    assert function is not None
    return awaited(function())
