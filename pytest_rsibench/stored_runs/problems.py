"""A run's examined problems as rows, and their means."""

from collections.abc import Iterator
from functools import lru_cache, partial
from typing import Any

from pytest_rsibench.job.exam import finished, mean_score
from pytest_rsibench.plan.arms import FROZEN, SYSTEM
from pytest_rsibench.stored_runs.stored_run import StoredRun
from pytest_rsibench.stored_runs.timeline import Step, Timeline
from pytest_rsibench.stored_runs.transcripts import Transcripts, fault_text, was_not_kept
from pytest_rsibench.trials.breaks import Key

Row = dict[str, Any]

PROBLEM_COLUMNS = (
    "arm",
    "seed",
    "cycle",
    "task",
    "input",
    "expected",
    "answer",
    "score",
    "fault",
    "item",
    "version",
    "change",
    "broken_by",
    "score_before",
    "answer_before",
)
CURVE_COLUMNS = ("arm", "seed", "cycle", "task", "score")


def problem_rows(run: StoredRun) -> Iterator[Row]:
    transcripts = Transcripts(run)
    timeline_of = lru_cache(maxsize=1)(partial(Timeline, run))
    seeds = run.seeds
    for arm, seed, cycle, attempts in run.exams():
        changes: dict[Key, Row] = {}
        version = None
        if arm == SYSTEM.name and seed in seeds:
            timeline = timeline_of(seed)
            changes = _changes(timeline, timeline.steps[cycle])
            version = timeline.steps[cycle].name
        elif arm == FROZEN.name:
            version = run.plan.kind.step_name(seed, 0)
        for attempt in attempts:
            row: Row = dict.fromkeys(PROBLEM_COLUMNS)
            row["input"], row["expected"] = transcripts.problem(seed, attempt)
            row.update(
                arm=arm,
                seed=seed,
                cycle=cycle,
                task=attempt.task,
                answer=transcripts.answer(attempt),
                score=None if attempt.is_missing else attempt.score,
                fault=fault_text(attempt),
                item=transcripts.id_of(seed, attempt),
                version=version,
            )
            yield row | changes.get(attempt.key, {})


def _changes(timeline: Timeline, step: Step) -> dict[Key, Row]:
    """The further cells of each problem whose score differs from that of the exam before."""
    changes: dict[Key, Row] = {}
    falls = timeline.falls(step)
    for before, _ in timeline.moved(step, fixed=True) + timeline.moved(step, fixed=False):
        change = falls.get(before.key, "fixed")
        changes[before.key] = {
            "change": change,
            "broken_by": step.span if change == "broken" else None,
            "score_before": before.score,
            "answer_before": timeline.transcripts.answer(before),
        }
    return changes


def curve_rows(run: StoredRun) -> Iterator[Row]:
    """A task that an exam did not finish has no row."""
    for arm, seed, cycle, attempts in run.exams():
        for task, some in finished(attempts, run.problem_limit).items():
            if all(attempt.is_missing for attempt in some):
                continue
            yield dict(zip(CURVE_COLUMNS, (arm, seed, cycle, task, mean_score(some)), strict=True))


def lacks_answers(run: StoredRun) -> bool:
    return any(was_not_kept(a) for log in run.store.exams() for a in log.read())
