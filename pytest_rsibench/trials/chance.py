"""Gives attempts' scores less chance. `axes.recounts` calls it in the main process.

It asks a job for the rival scores that the store lacks, so a resume repeats none of them.
"""

from collections.abc import Sequence

from pytest_rsibench.job.rivals import Reply, ReplyKey, RivalScore, ScoreRivals, rivals_log
from pytest_rsibench.store.answers import packed_answer
from pytest_rsibench.store.entries import Attempt
from pytest_rsibench.store.leniency import leniency_log
from pytest_rsibench.trials.trial import TrialData


def scores_less_chance(trial: TrialData, attempts: Sequence[Attempt]) -> list[float | None]:
    """The score less chance of each attempt at the trial's seed, or None where it is not known."""
    store = trial.planner.dispatcher.store
    replies: dict[int, Reply] = {}
    for row, attempt in enumerate(attempts):
        if not attempt.crashed:
            packed = packed_answer(store, attempt.answer) if attempt.answer else None
            replies[row] = Reply(attempt.task, attempt.index, packed or b"")
    rival_scores = _rival_scores(trial, list(replies.values()))

    found: list[float | None] = []
    for row, attempt in enumerate(attempts):
        if attempt.unscored:
            found.append(None)
        elif attempt.crashed:
            found.append(0.0)  # With no answer, it scores 0 on any problem.
        else:
            found.append(rival_scores[replies[row].key].less_chance(attempt.score))
    return found


def _rival_scores(trial: TrialData, replies: Sequence[Reply]) -> dict[ReplyKey, RivalScore]:
    dispatcher = trial.planner.dispatcher
    log = rivals_log(dispatcher.store, trial.seed)
    is_lenient = any(line.found for line in leniency_log(dispatcher.store, trial.plan).read())

    def missing(done: dict[ReplyKey, RivalScore]) -> ScoreRivals | None:
        lacking = tuple(reply for reply in replies if reply.key not in done)
        return ScoreRivals(trial.plan, trial.seed, lacking, is_lenient) if lacking else None

    return dispatcher.obtain(log.path, lambda: {line.key: line for line in log.read()}, missing)
