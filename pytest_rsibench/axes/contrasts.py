"""One seed's share of each contrast between the system and a control."""

from typing import Any

from pytest_rsibench.axes.measurement import Reading, not_measured
from pytest_rsibench.axes.preconditions import credited_lead
from pytest_rsibench.plan.arms import IMPROVER, RESTART, RESTART_TRAINED
from pytest_rsibench.plan.plan import Plan
from pytest_rsibench.store.entries import changed_parts
from pytest_rsibench.trials.trial import TrialData


def against(trial: TrialData, control: TrialData) -> Reading:
    """The lead in held-out score at the end of training."""
    tasks = trial.plan.heldout
    ours, theirs = standing(trial), standing(control)
    # A user's own control answers for its crashes. Ours could crash only because of what we did.
    imposed = control.arm.kind in ("deny", "one-shot")
    lead = credited_lead(trial, control, tasks) if imposed else ours["score"] - theirs["score"]
    return Reading(lead, 1.0, {"against": control.arm.name, "system": ours, "control": theirs})


def standing(trial: TrialData) -> dict[str, Any]:
    return {"score": trial.score(trial.plan.heldout, trial.end), "spent": trial.spent}


def recursive_obstacle(plan: Plan) -> Reading | None:
    if plan.has_improver:
        return None
    return not_measured(
        "The system has no part of level 1, 2 or 4. If a part holds how it learns, "
        'say so: levels = {"step_size": 1}.'
    )


def recursive(trial: TrialData) -> Reading:
    """What the trained improver adds to a fresh run, beyond any head start that it gives."""
    plan = trial.plan
    details: dict[str, Any] = {"against": RESTART.name, "system": {}, "control": {}, "lead": 0.0}
    first, *_, last = trial.cycles()
    if all(plan.levels.get(part) not in IMPROVER for part in changed_parts([first, last])):
        return Reading(0.0, 1.0, details)
    tasks = plan.shifted or plan.heldout
    trained, untrained = trial.beside(RESTART_TRAINED), trial.beside(RESTART)
    details |= {
        "system": {"score": trained.score(tasks, trained.end)},
        "control": {"score": untrained.score(tasks, untrained.end)},
        "lead": credited_lead(trained, untrained, tasks),
        "head_start": trained.score(tasks, 0) - untrained.score(tasks, 0),
    }
    return Reading(details["lead"] - max(details["head_start"], 0.0), 1.0, details)
