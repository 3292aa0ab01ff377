"""Counts a contrast's answers in two more ways, on which a trick gains nothing.

Less chance, a reply earns only what it would not earn on another problem. Read leniently, a reply
is right whatever its format. The second tests of `improves`, `learns` and `beats:` call these in
the main process, with two sides' attempts at the same problems.
"""

from collections.abc import Callable, Sequence

from pytest_rsibench.job.identify import ProblemSet, kept_problems, problems_log
from pytest_rsibench.problems.lenient_reading import LenientReader
from pytest_rsibench.store.answers import Readable, readable_answer
from pytest_rsibench.store.entries import Attempt
from pytest_rsibench.trials.chance import scores_less_chance
from pytest_rsibench.trials.trial import TrialData

Recount = Callable[[TrialData, Sequence[Attempt], Sequence[Attempt]], list[float]]
"""Gives the lead of the first attempts over the second, row by row."""


def lead_less_chance(
    trial: TrialData, ours: Sequence[Attempt], theirs: Sequence[Attempt]
) -> list[float]:
    scores = scores_less_chance(trial, [*ours, *theirs])
    leads = []
    for row, (one, other) in enumerate(zip(ours, theirs, strict=True)):
        our_score, their_score = scores[row], scores[len(ours) + row]
        if our_score is None or their_score is None:
            # A gain that could not be checked does not count. A loss still does.
            leads.append(min(one.score - other.score, 0.0))
        else:
            leads.append(our_score - their_score)
    return leads


def lenient_lead(
    trial: TrialData, ours: Sequence[Attempt], theirs: Sequence[Attempt]
) -> list[float]:
    store = trial.planner.dispatcher.store
    lines = {line.name: line for line in problems_log(store, trial.seed).read()}
    expected = {}
    for task in trial.plan.heldout:
        problems = kept_problems(store, lines.get(ProblemSet(task).name))
        expected[task] = [answer for _, answer in problems]
    readers = {task: LenientReader(answers) for task, answers in expected.items()}
    readable = Readable()  # Making one searches the whole environment for secrets.

    def score(attempt: Attempt) -> float:
        answers = expected[attempt.task]  # The oldest run folders kept none.
        reply = readable_answer(store, attempt, readable)
        if answers and readers[attempt.task].is_right(reply, answers[attempt.index]):
            return 1.0
        return attempt.score

    return [score(one) - score(other) for one, other in zip(ours, theirs, strict=True)]
