"""Tests what a system declares: that it solves batches, and that it is `deterministic`.

`checkup.system` calls it, once the system has been trained for two short cycles.
"""

from collections.abc import Callable
from contextlib import closing

from pytest_rsibench.checkup.findings import Finding, explained, finding
from pytest_rsibench.contract.suite import is_interactive
from pytest_rsibench.job.asking import Answers, ask_in_batches, ask_singly, count_differences
from pytest_rsibench.job.remote_system import SandboxedSystem
from pytest_rsibench.plan.plan import Plan
from pytest_rsibench.problems.curriculum import Curriculum
from pytest_rsibench.problems.drawing import draw
from pytest_rsibench.sandbox.sandbox import Faulted
from pytest_rsibench.store.entries import State

_BATCHES = "solve_batch answers each problem of a batch"
_DETERMINISTIC = "it is deterministic, as it declares"

_PROBLEMS = 8


class DeclarationCheck:
    """`start` makes a system in a new process, from the factory's seed."""

    def __init__(
        self, plan: Plan, curriculum: Curriculum, start: Callable[[int], SandboxedSystem]
    ) -> None:
        self._seed, self._start = plan.seeds[0], start
        self._traits = plan.traits_of(plan.system)
        # Problems with an oracle are never batched, and their answers are never shared.
        tasks = [curriculum.tasks[name] for name in plan.heldout]
        tasks = [task for task in tasks if not is_interactive(task)]
        each = max(_PROBLEMS // max(len(tasks), 1), 1)
        self._problems = [draw(task, n) for task in tasks for n in curriculum.exam(task)[:each]]

    def findings(self, first: State, trained: State) -> list[Finding]:
        found = []
        if self._problems and self._traits.batch_size:
            fault = self._batch_fault(trained, self._traits.batch_size)
            found.append(finding(_BATCHES, fault))
            if fault:
                return found
        if self._problems and self._traits.deterministic:
            found.append(finding(_DETERMINISTIC, self._variation([first, trained])))
        return found

    def _batch_fault(self, state: State, size: int) -> str | None:
        with closing(self._start(self._seed)) as system:
            system.restore(state)
            try:
                ask_in_batches(system, self._problems, self._seed, size)
            except Faulted as faulted:
                return explained(faulted.fault)
        return None

    def _variation(self, states: list[State]) -> str | None:
        """Ask each state twice, changing everything that its answers must not depend on."""
        usual: Answers = []
        with closing(self._start(self._seed)) as system:
            for state in states:
                system.restore(state)
                usual += ask_singly(system, self._problems, self._seed)
        otherwise: Answers = []
        with closing(self._start(self._seed + 1)) as system:
            for state in states:
                system.restore(state)
                otherwise += self._ask_otherwise(system)
        changed = count_differences(usual, otherwise)
        if not changed:
            return None
        return (
            f"{changed} of {len(usual)} answers changed when the same state got the same input "
            "with another seed, in another order or in another batch. A run would use one of them "
            "for all. Remove `deterministic = True`, or make the answers depend on nothing else."
        )

    def _ask_otherwise(self, system: SandboxedSystem) -> Answers:
        backwards, seed = self._problems[::-1], self._seed + 1
        if self._traits.batch_size:
            return ask_in_batches(system, backwards, seed, self._traits.batch_size)[::-1]
        return ask_singly(system, backwards, seed)[::-1]
