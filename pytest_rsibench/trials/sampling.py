"""Makes one attempt of several samples of a problem, for the controls `vote:K` and `pass:K`."""

from collections import Counter
from collections.abc import Hashable, Sequence

from msgspec.structs import replace

from pytest_rsibench.plan.arms import Arm
from pytest_rsibench.store.answers import Readable, readable_answer
from pytest_rsibench.store.entries import Attempt
from pytest_rsibench.store.store import Store


def pooled(arm: Arm, samples: Sequence[Attempt], store: Store) -> Attempt:
    if arm.pooling == "pass":
        chosen = max(samples, key=lambda sample: sample.score)
    else:
        chosen = _commonest(samples, store)
    # A sample that crashed might have been right, so no gain may count over such a problem.
    crash = next((sample for sample in samples if sample.crashed), None)
    return replace(chosen, faults=crash.faults) if crash and chosen.score < 1 else chosen


def _commonest(samples: Sequence[Attempt], store: Store) -> Attempt:
    """A reply in which no answer can be read has no vote. A tie goes to the earliest."""
    answers = [_as_read(sample, store) for sample in samples]
    votes = Counter(answer for answer in answers if answer is not None)
    return samples[answers.index(votes.most_common(1)[0][0])] if votes else samples[0]


def _as_read(attempt: Attempt, store: Store) -> Hashable:
    if attempt.failed or attempt.answer is None:
        return None
    if attempt.reading != "":
        return attempt.reading
    answer = readable_answer(store, attempt, Readable())
    if not isinstance(answer, str):
        return attempt.answer.blob or attempt.answer.data
    # With its score, so that answers which the scorer tells apart are never counted together.
    return " ".join(answer.casefold().split()).rstrip("."), attempt.score
