"""Puts problems to a system outside any exam, and compares its answers. It runs in a job."""

from collections.abc import Sequence

from pytest_rsibench.contract import plain_data
from pytest_rsibench.job.likeness import alike
from pytest_rsibench.job.meter import ExamMeter
from pytest_rsibench.job.remote_system import SandboxedSystem
from pytest_rsibench.plan.seeding import derive, reseed
from pytest_rsibench.problems.drawing import DrawnProblem
from pytest_rsibench.sandbox.sandbox import Faulted
from pytest_rsibench.store.entries import Fault

Answers = list[bytes | Fault]


def ask_singly(
    system: SandboxedSystem, problems: Sequence[DrawnProblem], seed: int, first_index: int = 0
) -> Answers:
    """Each problem's packed answer, or its fault. Raises Faulted only if the process is lost."""
    answers: Answers = []
    for index, problem in enumerate(problems, first_index):
        stream = derive(seed, "solve", index)
        reseed(stream)
        meter = ExamMeter(problem)
        try:
            [given] = system.sandbox.call("solve", [(problem.input, stream)], handler=meter)
            answers.append(meter.answer(given))
        except Faulted as faulted:
            if not system.sandbox.alive:
                raise
            answers.append(faulted.fault)
        finally:
            meter.close_episodes()
    return answers


def ask_in_batches(
    system: SandboxedSystem, problems: Sequence[DrawnProblem], seed: int, size: int
) -> Answers:
    """The packed answers to problems that have no oracle. Raises Faulted if a batch fails."""
    asked = [(one.input, derive(seed, "solve", index)) for index, one in enumerate(problems)]
    answers: Answers = []
    for start in range(0, len(asked), size):
        answers += system.sandbox.call("solve", asked[start : start + size], label="solve_batch")
    return answers


def count_differences(one: Answers, other: Answers) -> int:
    """How many problems got another answer. Any two faults count as the same."""
    return sum(not _is_same(a, b) for a, b in zip(one, other, strict=True))


def _is_same(one: bytes | Fault, other: bytes | Fault) -> bool:
    if isinstance(one, bytes) and isinstance(other, bytes):
        return alike(one, other, plain_data.unpack)
    return type(one) is type(other)
