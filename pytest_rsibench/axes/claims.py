"""The claims. Each sets the system against a control that is denied one thing."""

from collections.abc import Sequence

from pytest_rsibench.axes import recursive
from pytest_rsibench.axes.contrasts import against, why_unmatched
from pytest_rsibench.axes.definition import ClaimDefinition
from pytest_rsibench.axes.measurement import Measurement
from pytest_rsibench.plan.arms import BEST_ROUND, FROZEN, PLACEBO
from pytest_rsibench.store.entries import Cycle
from pytest_rsibench.trials.forecast import final_exam


def _spends_nothing(cycle: Cycle) -> str | None:
    if cycle.spent:
        return None
    return "It spent no budget in this cycle, so no control could be matched to it."


def _uses_no_feedback(cycle: Cycle) -> str | None:
    if cycle.used_feedback:
        return None
    return "It asked for no score, expected answer or query in this cycle, so a placebo is as good."


def _may_learn_from_inputs(measurements: Sequence[Measurement], sign: int) -> str | None:
    return (
        None
        if sign
        else "A system that learns from inputs alone does not earn it, which may be why."
    )


_DEFINITIONS = (
    ClaimDefinition(
        name="improves",
        title="Does it beat itself, frozen?",
        earned="improves",
        rank=0,
        needs_training=False,
        needs=lambda plan, arm: [],
        measure=lambda trial: against(trial, FROZEN),
    ),
    ClaimDefinition(
        name="learns",
        title="Does it beat itself on placebo feedback?",
        earned="learns from feedback",
        rank=75,
        is_gain=False,
        prospect=_uses_no_feedback,
        needs=lambda plan, _: final_exam(plan, PLACEBO),
        measure=lambda trial: against(trial, PLACEBO),
        caveat=_may_learn_from_inputs,
    ),
    ClaimDefinition(
        name="compounds",
        title="Does it build on earlier rounds?",
        earned="builds on earlier rounds",
        rank=80,
        is_gain=False,
        prospect=_spends_nothing,
        needs=lambda plan, _: final_exam(plan, BEST_ROUND),
        measure=lambda trial: against(trial, BEST_ROUND),
        caveat=lambda measurements, _: why_unmatched(measurements),
    ),
    recursive.DEFINITION,
)
CLAIMS = {claim.name: claim for claim in _DEFINITIONS}
"""The claims by name, in the order of the ladder."""
