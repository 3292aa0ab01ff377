"""Checks that an arm works at all, and that a lead over another arm is not due to its crashes.

The axes and claims call it in the main process.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence

from pytest_rsibench.contract.failures import Unmeasurable
from pytest_rsibench.job.remote_system import broken
from pytest_rsibench.plan.arms import Arm
from pytest_rsibench.store.entries import Attempt, Cycle, Fault
from pytest_rsibench.trials.trial import TrialData

_MISFIT = "Does it fit this suite? Choose another with --rsi-suite.\nThe first failure"


def require_working(trial: TrialData, tasks: Sequence[str]) -> None:
    """Raise Unmeasurable if the arm failed in every cycle, or on every problem of every exam.

    A seed at which the arm never works is still scored, provided that it works at another seed. The
    search stops at the first success, which is nearly always among results that the check needs
    anyway.
    """
    who = "The system" if trial.arm.kind == "system" else f"The control {trial.arm.name}"

    def cycles(some: TrialData) -> list[Cycle]:
        return some.cycles()[1:]

    def attempts(some: TrialData) -> Iterator[Attempt]:
        for cycle in (some.end, *some.plan.sizes.training_checkpoints):
            yield from _first_these(some, tasks, cycle)

    if all(cycle.failed for some in _every_seed(trial) for cycle in cycles(some)):
        raise broken(f"{who} failed in every cycle. {_MISFIT}", _first(trial, cycles))
    if all(attempt.failed for some in _every_seed(trial) for attempt in attempts(some)):
        raise broken(
            f"{who} failed on every problem of every exam. {_MISFIT}",
            _first(trial, attempts),
        )


def working_control(trial: TrialData, arm: Arm, tasks: Sequence[str]) -> TrialData:
    """A control at the trial's seed. One that the user wrote must work, as the system must."""
    control = trial.beside(arm)
    if arm.kind == "factory":
        require_working(control, tasks)
    return control


def cannot_guess(trial: TrialData, tasks: Sequence[str]) -> str | None:
    """Why no gain can be measured, if the untrained system gives no answer at all."""
    if not all(a.crashed for some in _every_seed(trial) for a in _first_these(some, tasks, 0)):
        return None
    return (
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
    """The mean lead over `other` after training. A task where only it crashed adds no lead."""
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


def _first_these(trial: TrialData, tasks: Sequence[str], cycle: int) -> Iterator[Attempt]:
    """Yield the attempts at these tasks, then at the other held-out ones, examining each on demand.

    A broken task's error is raised last, so a caller that stops at a success never sees it.
    """
    failure = None
    for task in dict.fromkeys([*tasks, *trial.plan.heldout]):
        try:
            yield from _attempts(trial, [task], cycle)
        except Unmeasurable as error:
            failure = failure or error
    if failure:
        raise failure


def _attempts(trial: TrialData, tasks: Sequence[str], cycle: int) -> list[Attempt]:
    return [attempt for some in trial.attempts(tasks, cycle).values() for attempt in some]


def _first(trial: TrialData, outcomes: Callable[[TrialData], Iterable[Cycle | Attempt]]) -> Fault:
    """The first seed's first fault, so that every check gives the same message."""
    first = next(iter(outcomes(TrialData(trial.planner, trial.arm, trial.plan.seeds[0]))))
    return next(fault for fault in first.faults if fault.kind != "violation")
