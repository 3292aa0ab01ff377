"""Checks that a run's folder still holds all that the run wrote, before it is read."""

from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.job.identify import ProblemSet, problems_log
from pytest_rsibench.plan.plan import Plan
from pytest_rsibench.record.schema import Record
from pytest_rsibench.store.store import Store

_REMEDY = "Restore it from a copy, or have --rsi-resume do the lost work again."


def refuse_damage(store: Store, plan: Plan, record: Record | None) -> None:
    """Raise InputError, naming the file, if a log has lost some of its lines."""
    _check_trials(store)
    solves = 0
    for seed in plan.seeds:
        attempts = [attempt for log in store.exams(seed) for attempt in log.read()]
        solves += sum(not attempt.reused for attempt in attempts)
        problems = problems_log(store, seed)
        kept = {line.name for line in problems.read()}
        # Version 0.1 kept neither answers nor problems.
        for task in sorted({attempt.task for attempt in attempts if attempt.answer}):
            if ProblemSet(task).name not in kept:
                raise InputError(
                    f"{problems.path} is missing or damaged: it lacks the problems of the task "
                    f"{task!r}. {_REMEDY}"
                )
    recorded = sum(spend.calls.get("solve", 0) for spend in record.budget.values()) if record else 0
    if solves < recorded:
        raise InputError(
            f"{store.folder / 'exams'} is damaged: its logs have {solves:,} of the {recorded:,} "
            f"answers that the record counts. {_REMEDY}"
        )


def _check_trials(store: Store) -> None:
    """The event log says how far each trial got. A cycle is logged before its event."""
    reached: dict[tuple[str, int], int] = {}
    for event in store.events.read():
        match event:
            case {"event": "cycle", "arm": str(arm), "seed": int(seed), "number": int(number)}:
                reached[arm, seed] = max(number, reached.get((arm, seed), 0))
    for (arm, seed), last in reached.items():
        log = store.trial(arm, seed)
        found = len(log.read())
        if found <= last:
            raise InputError(
                f"{log.path} is damaged: it has {found} of its {last + 1} lines. {_REMEDY}"
            )
