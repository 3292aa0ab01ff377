"""The system's process in one exam, and calls to it that are made one at a time, from a job."""

from collections.abc import Callable

from pytest_rsibench.job.exam_log import ExamLog
from pytest_rsibench.job.questions import Question, call_arguments, charge
from pytest_rsibench.job.remote_system import SandboxedSystem
from pytest_rsibench.plan.traits import Traits
from pytest_rsibench.sandbox.system_process import SystemProcess
from pytest_rsibench.store.entries import State


class ExamProcess:
    """It starts when the first answer is needed, and again after it dies.

    The state is set before each task, so that what one task leaves behind cannot reach the next.
    """

    overlaps = False

    def __init__(
        self, start: Callable[[], SandboxedSystem], state: State, traits: Traits, log: ExamLog
    ) -> None:
        self._start, self._state, self._log = start, state, log
        self._method = "solve_batch" if traits.batch_size else "solve"
        self._system: SandboxedSystem | None = None
        self._restored_for: str | None = None

    def solve(self, batch: list[Question]) -> list[bytes]:
        sandbox = self.ready_for(batch)
        try:
            answers: list[bytes] = sandbox.call(
                "solve", call_arguments(batch), handler=batch[0].meter, label=self._method
            )
        finally:
            charge(batch, *sandbox.take_usage())
        return answers

    def ready_for(self, batch: list[Question]) -> SystemProcess:
        """A live process whose state has been set for the batch's task."""
        if self._system is None or not self._system.sandbox.alive:
            self._keep_output()
            self._system = self._start()
            self._restored_for = None
        sandbox, task = self._system.sandbox, batch[0].problem.task.name
        if self._restored_for != task:
            try:
                self._system.restore(self._state)
            finally:
                _, violations = sandbox.take_usage()  # This CPU time is not solve's.
                charge(batch, 0.0, violations)
            self._restored_for = task
        return sandbox

    @property
    def was_lost(self) -> bool:
        """Whether the last call ended the process."""
        return self._system is not None and not self._system.sandbox.alive

    def release(self) -> None:
        if self._system is not None:
            self._system.release(wait=False)
            self._keep_output()

    def _keep_output(self) -> None:
        if self._system is not None:
            self._log.append_output(self._system.sandbox.take_output())
