"""Finds the training problems that keep `modify` from getting through a cycle. It runs in a job.

Most systems solve their practice problems in `modify`. If their service always fails on one of
them, as on a flagged input, every try of the cycle looks like an outage. The error does not say
which problem it was about. So `solve` is asked each of the cycle's problems alone, and those on
which it fails as `modify` did are tested as an exam's problem would be.
"""

from collections.abc import Callable, Sequence
from functools import partial

from pytest_rsibench.contract.failures import without_ids
from pytest_rsibench.contract.outages import Outage
from pytest_rsibench.job.retry import Retrier, most_refusals
from pytest_rsibench.problems.drawing import DrawnProblem


def find_refused(
    problems: Sequence[DrawnProblem],
    solve: Callable[[DrawnProblem], None],
    outage: Outage,
    retrier: Retrier,
) -> list[DrawnProblem]:
    """The problems that explain the outage. There are none if the service itself may be down."""
    answered, failing = [], []
    for problem in problems:
        try:
            solve(problem)
        except Outage as error:
            retrier.record_loss(retries=1)
            failing.append(problem)
            is_other_error = without_ids(error.message) != without_ids(outage.message)
            if is_other_error or len(failing) > most_refusals(len(problems)):
                return []
        else:
            answered.append(problem)

    others = [partial(solve, problem) for problem in answered]
    return [
        problem
        for problem in failing
        if retrier.fails_alone(partial(solve, problem), lambda: others, outage)
    ]
