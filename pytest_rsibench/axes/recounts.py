"""Counts a contrast's answers in two more ways, which a system cannot gain on by a trick.

Less chance, a reply earns only what it would not earn on another problem. Read leniently, a reply
is right whatever its format. Each gives a further column of a contrast's cells, in the main
process, and `record.recounts` requires the lead to hold on it.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from pytest_rsibench.job.identify import ProblemSet, kept_problems, problems_log
from pytest_rsibench.problems.lenient_reading import LenientReader
from pytest_rsibench.store.answers import Readable, readable_answer
from pytest_rsibench.store.entries import Attempt
from pytest_rsibench.trials.chance import scores_less_chance
from pytest_rsibench.trials.trial import TrialData


class Recount(NamedTuple):
    name: str
    """Of its column in the cells, and of its contrast, as `claim:name`."""
    how: str
    """As in "It does not hold ..."."""
    failure: str
    """What it means if the lead does not hold."""
    scores: Callable[[TrialData, Sequence[Attempt]], Sequence[float | None]]
    """Each attempt's score as counted this way, or None where that is not known."""

    def lead(
        self, trial: TrialData, ours: Sequence[Attempt], theirs: Sequence[Attempt]
    ) -> list[float]:
        """The difference of two sides on each row, as counted this way."""
        scores = self.scores(trial, [*ours, *theirs])
        leads = []
        for row, (one, other) in enumerate(zip(ours, theirs, strict=True)):
            our_score, their_score = scores[row], scores[len(ours) + row]
            if our_score is None or their_score is None:
                # A gain that could not be checked does not count. A loss still does.
                leads.append(min(one.score - other.score, 0.0))
            else:
                leads.append(our_score - their_score)
        return leads


def _lenient_scores(trial: TrialData, attempts: Sequence[Attempt]) -> list[float]:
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

    return [score(attempt) for attempt in attempts]


LESS_CHANCE = Recount(
    "less chance",
    "on scores less chance",
    "The lead may come from giving the commonest answer, or from listing several.",
    scores_less_chance,
)
READ_LENIENTLY = Recount(
    "read leniently",
    "when a reply that holds the expected answer, and no other candidate, counts as right",
    "The lead may come from a change of format.",
    _lenient_scores,
)
RECOUNTS = (LESS_CHANCE, READ_LENIENTLY)
