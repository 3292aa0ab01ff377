"""A run's examined problems as rows, and their means."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from pytest_rsibench.job.exam import finished, mean_score
from pytest_rsibench.job.identify import ProblemSet, kept_problems, problems_log
from pytest_rsibench.store.answers import Readable, readable_answer
from pytest_rsibench.store.entries import Attempt
from pytest_rsibench.stored_runs.stored_run import StoredRun

Row = dict[str, Any]

PROBLEM_COLUMNS = ("arm", "seed", "cycle", "task", "input", "expected", "answer", "score", "fault")
CURVE_COLUMNS = ("arm", "seed", "cycle", "task", "score")


class Transcripts:
    """Looks up what was asked and answered. What the run did not keep is None."""

    def __init__(self, run: StoredRun) -> None:
        self._store, self._readable = run.store, Readable()
        self._problems = lru_cache(maxsize=1)(self._read)
        self._ids = lru_cache(maxsize=1)(self._read_ids)

    def problem(self, seed: int, attempt: Attempt) -> tuple[Any, Any]:
        """The input and the expected answer."""
        problems = self._problems(seed).get(ProblemSet(attempt.task).name)
        given, expected = problems[attempt.index] if problems else (None, None)
        return given, expected

    def answer(self, attempt: Attempt) -> Any:
        return readable_answer(self._store, attempt, self._readable)

    def id_of(self, seed: int, attempt: Attempt) -> str:
        return self._ids(seed)[ProblemSet(attempt.task).name][attempt.index]

    def _read_ids(self, seed: int) -> dict[str, list[str]]:
        return {line.name: line.ids for line in problems_log(self._store, seed).read()}

    def _read(self, seed: int) -> dict[str, list[list[Any]]]:
        lines = problems_log(self._store, seed).read()
        return {line.name: kept_problems(self._store, line) for line in lines}


def problem_rows(run: StoredRun) -> Iterator[Row]:
    transcripts = Transcripts(run)
    for arm, seed, cycle, attempts in run.exams():
        for attempt in attempts:
            said = *transcripts.problem(seed, attempt), transcripts.answer(attempt)
            score = None if attempt.is_missing else attempt.score
            cells = arm, seed, cycle, attempt.task, *said, score, fault_text(attempt)
            row = dict(zip(PROBLEM_COLUMNS, cells, strict=True))
            if run.manifest.from_results:
                row["item"] = transcripts.id_of(seed, attempt)
            yield row


def problem_columns(run: StoredRun) -> tuple[str, ...]:
    """Results that were given have their own ids too."""
    return (*PROBLEM_COLUMNS, "item") if run.manifest.from_results else PROBLEM_COLUMNS


def curve_rows(run: StoredRun) -> Iterator[Row]:
    """A task that an exam did not finish has no row."""
    for arm, seed, cycle, attempts in run.exams():
        for task, some in finished(attempts, run.problem_limit).items():
            if all(attempt.is_missing for attempt in some):
                continue
            yield dict(zip(CURVE_COLUMNS, (arm, seed, cycle, task, mean_score(some)), strict=True))


def fault_text(attempt: Attempt) -> str | None:
    return "; ".join(f"{fault.kind}: {fault.message}" for fault in attempt.faults) or None


def lacks_answers(run: StoredRun) -> bool:
    return any(was_not_kept(a) for log in run.store.exams() for a in log.read())


def was_not_kept(attempt: Attempt) -> bool:
    """Whether version 0.1 examined it."""
    return attempt.answer is None and not attempt.failed
