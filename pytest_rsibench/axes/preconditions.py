"""Checks that an arm works at all. The axes and claims call it in the main process."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from pytest_rsibench.common.failures import RunStopped, Unmeasurable
from pytest_rsibench.job.remote_system import broken
from pytest_rsibench.plan.arms import SYSTEM, Arm
from pytest_rsibench.store.entries import Attempt, Cycle, Fault
from pytest_rsibench.trials.trial import TrialData

_MISFIT = "Does it fit this suite? Choose another with --rsi-suite.\nThe first failure"


def require_working(trial: TrialData, tasks: Sequence[str]) -> None:
    """Raise Unmeasurable if the arm failed in every cycle, or on every problem of every exam.

    A seed at which the arm never works is still scored, provided that it works at another seed. The
    search stops at the first success, which is nearly always among results that the check needs
    anyway.
    """
    who = "The system" if trial.arm == SYSTEM else f"The control {trial.arm.name}"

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
    if arm.factory is not None:
        require_working(control, tasks)
    return control


def cannot_guess(trial: TrialData, tasks: Sequence[str]) -> str | None:
    """Why no gain can be measured, if the untrained system gives no answer at all."""
    if not all(a.crashed for some in _every_seed(trial) for a in _first_these(some, tasks, 0)):
        return None
    if trial.plan.history:
        return "The first version crashed on every problem, which is no gain of the later ones."
    return (
        "Every solve() at cycle 0 raised, so guessing alone would look like a gain. "
        "Have the untrained system return a guess."
    )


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
        except RunStopped:
            raise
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
