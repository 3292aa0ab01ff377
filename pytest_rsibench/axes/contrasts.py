"""One seed's share of a contrast between the system and a control."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pytest_rsibench.axes.credit import ProblemTable, scores
from pytest_rsibench.axes.definition import Definition
from pytest_rsibench.axes.measurement import Measurement, Reading
from pytest_rsibench.axes.preconditions import working_control
from pytest_rsibench.plan.arms import Arm
from pytest_rsibench.trials.forecast import final_exam
from pytest_rsibench.trials.trial import TrialData

MATCHED = 0.9
"""The least share of the system's real spend that a matched control makes."""


def against(trial: TrialData, arm: Arm) -> Reading:
    """The lead in held-out score at the end of training."""
    tasks = trial.plan.heldout
    control = working_control(trial, arm, tasks)
    if arm.pooling == "pass":
        trial = trial.beside(replace(trial.arm, pooling="pass", samples=arm.samples))
    details: dict[str, Any] = {
        "against": arm.name,
        "system": standing(trial),
        "control": standing(control),
    }
    if arm.pooling:
        details |= {"pooling": arm.pooling, "samples_differ": _samples_differ(control)}
    table = ProblemTable(trial, tasks)
    lead, ours = table.lead(trial, control), table.attempts(trial)
    columns = {"value": lead, "system": scores(ours), "control": scores(table.attempts(control))}
    # A gain may earn no credit, but a loss on the same problem is still a loss.
    changes = zip(lead, columns["system"], columns["control"], strict=True)
    columns["change"] = [min(gain, after - before) for gain, after, before in changes]
    return table.reading(details, columns | table.without_crashes(lead, ours))


def _samples_differ(control: TrialData) -> bool:
    state = control.cycles()[-1].state
    samples = control.planner.samples(control.arm, control.seed, state, control.plan.heldout)
    answers = [[one.answer for some in sample.values() for one in some] for sample in samples]
    return any(some != answers[0] for some in answers)


def standing(trial: TrialData) -> dict[str, Any]:
    return {"score": trial.score(trial.plan.heldout, trial.end), "spent": trial.spent}


def control_check(control: Arm) -> Definition:
    """The contrast with a control that `--rsi-control` names."""
    return Definition(
        name=control.name,
        title="",
        fits_histories=True,
        is_gain=False,
        needs=lambda plan, _: final_exam(plan, control),
        measure=lambda trial: against(trial, control),
    )


def spends(measurements: Sequence[Measurement]) -> tuple[int, int]:
    """What the system and the control really spent."""
    ours, theirs = (
        sum(m.details[arm]["spent"] for m in measurements) for arm in ("system", "control")
    )
    return ours, theirs


def is_matched(measurements: Sequence[Measurement]) -> bool:
    ours, theirs = spends(measurements)
    return ours > 0 and theirs >= MATCHED * ours
