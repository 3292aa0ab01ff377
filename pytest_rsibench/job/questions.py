"""A `Question` is one exam problem on its way from the suite to the log. It lives in a job."""

from dataclasses import dataclass, field

from pytest_rsibench.contract.suite import is_interactive
from pytest_rsibench.job.meter import ExamMeter
from pytest_rsibench.job.retry import Retrier
from pytest_rsibench.problems.drawing import DrawnProblem, draw
from pytest_rsibench.store.entries import Fault


@dataclass
class Question:
    problem: DrawnProblem
    index: int
    of: int
    drawn_with: int
    """The seed that the task's `generate` was given."""
    solve_seed: int
    """What the system sees as `problem.seed`."""
    input_hash: str
    """Set if the answer may be used for any problem with the same input. Otherwise empty."""
    answer: bytes | Fault | None = None
    cpu: float = 0.0
    violations: list[Fault] = field(default_factory=list)
    reused: bool = False
    """Whether the answer is one that the same state gave earlier, to the same input."""
    meter: ExamMeter | None = None

    @property
    def key(self) -> tuple[str, int]:
        return self.problem.task.name, self.index

    @property
    def altered(self) -> bool:
        """Whether the system's queries have changed the expected answer."""
        return self.meter is not None and self.meter.altered

    def begin_try(self, retrier: Retrier) -> None:
        """Give an interactive problem a new oracle, since a lost try may have used the last."""
        task = self.problem.task
        if not is_interactive(task):
            return
        if self.altered:
            self.problem = draw(task, self.drawn_with)
        self.meter = ExamMeter(self.problem, retrier)

    def take_answer(self, given: bytes) -> None:
        self.answer = self.meter.answer(given) if self.meter else given


def call_arguments(batch: list[Question]) -> list[tuple[bytes, int]]:
    """What the system's process is told of each question: its input and its seed."""
    return [(question.problem.input, question.solve_seed) for question in batch]


def charge(batch: list[Question], cpu: float, violations: list[Fault]) -> None:
    """Share a call's CPU time among its questions. Its violations go to the first of them."""
    for question in batch:
        question.cpu += cpu / len(batch)
    batch[0].violations += violations
