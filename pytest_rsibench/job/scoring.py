"""Scores one answer, in an exam or in training, and waits out the scorer's outages."""

from collections.abc import Callable, Iterator
from functools import partial

from pytest_rsibench.job.retry import ProblemFails, Retrier
from pytest_rsibench.problems.drawing import DrawnProblem, Judgement
from pytest_rsibench.store.entries import Fault


def score_patiently(
    problem: DrawnProblem, score: Callable[[], Judgement], retrier: Retrier
) -> Judgement:
    """Call `score`. An answer that a judge keeps refusing, while it scores others, gets a fault."""

    def others() -> Iterator[Callable[[], object]]:
        for other in problem.neighbours():
            yield partial(other.evaluated, other.expected, retrier.retry_on)

    try:
        return retrier.call("the scorer", score, others)
    except ProblemFails as failure:
        message = f"task {problem.task.name!r} gave no score: {failure}"
        return Judgement(0.0, Fault("unscored", message, failure.detail))
