"""One seed's share of each contrast between the system and a control."""

from typing import Any

from pytest_rsibench.axes.measurement import Reading
from pytest_rsibench.axes.soundness import credited_lead
from pytest_rsibench.trials.trial import Results


def against(trial: Results, control: Results) -> Reading:
    """The lead in held-out score at the end of training."""
    tasks = trial.plan.heldout
    ours, theirs = standing(trial), standing(control)
    # A user's own control answers for its crashes. Ours could crash only because of what we did.
    imposed = control.arm.kind in ("deny", "one-shot")
    lead = credited_lead(trial, control, tasks) if imposed else ours["score"] - theirs["score"]
    return Reading(lead, 1.0, {"against": control.arm.name, "system": ours, "control": theirs})


def standing(trial: Results) -> dict[str, Any]:
    return {"score": trial.score(trial.plan.heldout, trial.end), "spent": trial.spent}
