"""The claims. Each sets the system against a control that is denied one thing."""

from collections.abc import Sequence
from operator import sub
from typing import Any

from pytest_rsibench.axes.contrasts import MATCHED, against, is_matched, spends
from pytest_rsibench.axes.credit import ProblemTable, scores
from pytest_rsibench.axes.definition import ClaimDefinition
from pytest_rsibench.axes.measurement import Measurement, Reading
from pytest_rsibench.axes.pooling import cells_of
from pytest_rsibench.plan.arms import FROZEN, IMPROVER, ONE_SHOT, RESTART, RESTART_TRAINED, Arm
from pytest_rsibench.plan.plan import Plan
from pytest_rsibench.stats import paired
from pytest_rsibench.stats.crossed import estimate
from pytest_rsibench.store.entries import Cycle, changed_parts
from pytest_rsibench.trials.forecast import Need, exams
from pytest_rsibench.trials.trial import TrialData


def _spends_nothing(cycle: Cycle) -> str | None:
    if cycle.spent:
        return None
    return "It spent no budget in this cycle, so no control could be matched to it."


def _unmatched(measurements: Sequence[Measurement], sign: int) -> str | None:
    if is_matched(measurements):
        return None
    ours, theirs = spends(measurements)
    if not ours:
        return "Not matched: the system spent no budget."
    return (
        f"Not matched: the control spent {theirs:,} units to the system's {ours:,}, under "
        f"{MATCHED:.0%}. Have modify() use practice.remaining."
    )


def _no_improver(plan: Plan) -> str | None:
    if plan.has_improver:
        return None
    return (
        "The system has no part of level 1, 2 or 4. If a part holds how it learns, "
        'say so: levels = {"step_size": 1}.'
    )


def _fresh_runs(plan: Plan, _: Arm) -> list[Need]:
    cycles, split = [0, plan.sizes.shift_cycles], "shifted" if plan.shifted else "heldout"
    return exams(plan, RESTART, cycles, split) + exams(plan, RESTART_TRAINED, cycles, split)


def _recursive(trial: TrialData) -> Reading:
    """What the trained improver adds to a fresh run, beyond any head start that it gives."""
    plan = trial.plan
    details: dict[str, Any] = {"against": RESTART.name, "system": {}, "control": {}, "lead": 0.0}
    tasks = plan.shifted or plan.heldout
    table = ProblemTable(trial, tasks, plan.sizes.last_cycle)
    first, *_, last = trial.cycles()
    if all(plan.levels.get(part) not in IMPROVER for part in changed_parts([first, last])):
        zeros = [0.0] * len(table.names)
        return table.reading(details, dict.fromkeys(["value", "lead"], zeros))
    trained, untrained = trial.beside(RESTART_TRAINED), trial.beside(RESTART)
    lead = table.lead(trained, untrained)
    ahead, behind = trial.in_turn(
        lambda: table.attempts(trained, 0), lambda: table.attempts(untrained, 0)
    )
    head_start = table.gains(scores(ahead), behind)
    details |= {
        "system": {"score": trained.score(tasks, trained.end)},
        "control": {"score": untrained.score(tasks, untrained.end)},
        "lead": table.mean(lead),
        "head_start": table.mean(head_start),
    }
    value = list(map(sub, lead, head_start)) if details["head_start"] > 0 else lead
    return table.reading(details, {"value": value, "lead": lead})


def _not_behind(measurements: Sequence[Measurement], sign: int) -> str | None:
    if all(m.cells for m in measurements):
        lead = estimate(cells_of(measurements, "lead")).contrast()
    else:
        lead = paired.contrast([m.details["lead"] for m in measurements])
    if sign >= 0 or lead.direction < 0:
        return None
    return "Its head start shrinks, but it does not end behind."


_DEFINITIONS = (
    ClaimDefinition(
        name="improves",
        title="Does it beat itself, frozen?",
        rank=0,
        needs=lambda plan, arm: [],
        measure=lambda trial: against(trial, FROZEN),
    ),
    ClaimDefinition(
        name="compounds",
        title="Do many cycles beat one long one?",
        rank=80,
        is_gain=False,
        prospect=_spends_nothing,
        needs=lambda plan, _: exams(plan, ONE_SHOT, [1]),
        measure=lambda trial: against(trial, ONE_SHOT),
        caveat=_unmatched,
    ),
    ClaimDefinition(
        name="recursive",
        title="Has it become a better learner?",
        rank=90,
        is_gain=False,
        obstacle=_no_improver,
        needs=_fresh_runs,
        measure=_recursive,
        caveat=_not_behind,
    ),
)
CLAIMS = {claim.name: claim for claim in _DEFINITIONS}
