"""Whether there is anything to measure, and whether a win over another arm is a real one."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from pytest_rsibench.axes.measurement import Reading, not_measured
from pytest_rsibench.job.remote_system import broken
from pytest_rsibench.store.entries import Attempt, Cycle, Fault
from pytest_rsibench.trials.trial import TrialData

_MISFIT = "Does it fit this suite? Choose another with --rsi-suite.\nThe first failure"


def require_working(trial: TrialData, tasks: Sequence[str]) -> None:
    """Raise Unmeasurable if the arm failed in every cycle, or on every problem of every exam.

    A seed that never works is scored, so long as another does. The search stops at the first
    success, which is nearly always in results that the check needs anyway.
    """
    who = "The system" if trial.arm.kind == "system" else f"The control {trial.arm.name}"

    def cycles(some: TrialData) -> list[Cycle]:
        return some.cycles()[1:]

    def attempts(some: TrialData) -> Iterator[Attempt]:
        for cycle in (some.end, *some.plan.sizes.training_checkpoints):
            for some_tasks in (tasks, some.plan.heldout):
                yield from _attempts(some, some_tasks, cycle)

    if all(cycle.failed for some in _every_seed(trial) for cycle in cycles(some)):
        raise broken(f"{who} failed in every cycle. {_MISFIT}", _first(trial, cycles))
    if all(attempt.failed for some in _every_seed(trial) for attempt in attempts(some)):
        raise broken(
            f"{who} failed on every problem of every exam. {_MISFIT}",
            _first(trial, attempts),
        )


def cannot_guess(trial: TrialData, tasks: Sequence[str]) -> Reading | None:
    """The reading to give for any gain, if the untrained system cannot even guess."""
    everything = [*trial.plan.heldout]
    for some in _every_seed(trial):
        for some_tasks in (tasks, everything):
            if not all(attempt.crashed for attempt in _attempts(some, some_tasks, 0)):
                return None
    return not_measured(
        "Every solve() at cycle 0 raised, so guessing alone would look like a gain. "
        "Have the untrained system return a guess."
    )


def crashed_alone(trial: TrialData, other: TrialData, tasks: Sequence[str]) -> bool:
    """Whether `other` crashed where `trial` did not, so that beating it earns no credit."""
    ours = [cycle.failed for cycle in trial.cycles()]
    if trial.end != other.end:
        ours = [all(ours[1:])] * (other.end + 1)
    if any(
        theirs.failed and not failed for failed, theirs in zip(ours, other.cycles(), strict=True)
    ):
        return True
    pairs = zip(_attempts(trial, tasks, trial.end), _attempts(other, tasks, other.end), strict=True)
    return any(theirs.crashed and not attempt.crashed for attempt, theirs in pairs)


def credited_lead(trial: TrialData, other: TrialData, tasks: Sequence[str]) -> float:
    """The mean lead over `other` at the end of training, less any that its crashes gave."""
    trial.attempts(tasks, trial.end)
    other.attempts(tasks, other.end)
    total = 0.0
    for task in sorted(tasks):
        lead = trial.score([task], trial.end) - other.score([task], other.end)
        total += min(lead, 0.0) if crashed_alone(trial, other, [task]) else lead
    return total / len(tasks)


def _every_seed(trial: TrialData) -> Iterator[TrialData]:
    yield trial
    yield from (TrialData(trial.planner, trial.arm, seed) for seed in trial.plan.seeds)


def _attempts(trial: TrialData, tasks: Sequence[str], cycle: int) -> list[Attempt]:
    return [attempt for some in trial.attempts(tasks, cycle).values() for attempt in some]


def _first(trial: TrialData, outcomes: Callable[[TrialData], Iterable[Cycle | Attempt]]) -> Fault:
    """The first seed's first fault, so that every check gives the same message."""
    first = next(iter(outcomes(TrialData(trial.planner, trial.arm, trial.plan.seeds[0]))))
    return next(fault for fault in first.faults if fault.kind != "violation")
