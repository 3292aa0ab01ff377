"""Goal generation: what the system gains on the goals that it set itself.

The checks, the record and the reports read its `DEFINITION`, in the main process.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

from pytest_rsibench.axes.definition import AxisDefinition
from pytest_rsibench.axes.measurement import Measurement, Reading
from pytest_rsibench.axes.pooling import Summary, pool, total_of
from pytest_rsibench.job.exam import mean_score
from pytest_rsibench.plan.arms import Arm
from pytest_rsibench.plan.plan import Plan
from pytest_rsibench.store.entries import Cycle, Goal
from pytest_rsibench.trials.forecast import Need
from pytest_rsibench.trials.trial import TrialData

REACHED = 0.9
"""The score at which a goal counts as reached."""


def obstacle(plan: Plan) -> str | None:
    if plan.has_goals:
        return None
    return (
        "The suite takes no goals. Give it Suite(goal_task=...), and call practice.propose(goal)."
    )


def prospect(cycle: Cycle) -> str | None:
    if cycle.valid_proposals:
        return None
    return "It set no valid goal in this cycle. It needs one from practice.propose(goal)."


def needs(plan: Plan, arm: Arm) -> list[Need]:
    # An upper bound: every unit of budget could propose a goal, examined before and after.
    checkpoints, each = plan.sizes.training_checkpoints, plan.sizes.budget * plan.sizes.problems
    before = [Need(arm, a, "goals", (b - a) * each) for a, b in pairwise(checkpoints)]
    return [*before, Need(arm, plan.sizes.cycles, "goals", plan.sizes.cycles * each)]


def measure(trial: TrialData) -> Reading:
    cycles, checkpoints = trial.cycles(), trial.plan.sizes.training_checkpoints
    goals: dict[str, Goal] = {}
    proposed_after: dict[int, list[Goal]] = {}
    for cycle in cycles:
        for goal in cycle.goals:
            if goal.name not in goals:
                goals[goal.name] = goal
                checkpoint = max(c for c in checkpoints if c < cycle.number)
                proposed_after.setdefault(checkpoint, []).append(goal)
    after = _scores(trial, list(goals.values()), trial.end)
    before: dict[str, float] = {}
    for checkpoint, some in proposed_after.items():
        before |= _scores(trial, some, checkpoint)
    details = {
        "proposals": (proposals := sum(cycle.proposals for cycle in cycles)),
        "valid": sum(cycle.valid_proposals for cycle in cycles),
        "goals": {name: [before[name], after[name]] for name in goals},
    }
    gain = math.fsum(after[name] - before[name] for name in goals)
    return Reading(gain, max(proposals, trial.end), details)


def summarize(measurements: Sequence[Measurement]) -> Summary:
    proposals = total_of(measurements, "proposals")
    if not proposals:
        return Summary(reason="The system set no goal. Call practice.propose(goal) in modify().")
    summary = pool(measurements)
    finals = [after for m in measurements for _, after in m.details["goals"].values()]
    summary.metrics = {
        "proposals": proposals,
        "feasible": total_of(measurements, "valid"),
        "novel": len(finals),
        "reached": sum(final >= REACHED for final in finals),
    }
    return summary


def _scores(trial: TrialData, goals: list[Goal], cycle: int) -> dict[str, float]:
    attempts = trial.attempts(goals, cycle) if goals else {}
    return {name: mean_score(some) for name, some in attempts.items()}


DEFINITION = AxisDefinition(
    name="agg",
    title="goals",
    rank=40,
    obstacle=obstacle,
    prospect=prospect,
    plan_note="If the suite takes goals, `solve` allows for one from every unit of budget.",
    needs=needs,
    measure=measure,
    summarize=summarize,
)
