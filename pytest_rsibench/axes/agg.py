"""Goal generation: what the system gains on the goals that it set itself.

The checks, the record and the reports read its `DEFINITION`, in the main process.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from pytest_rsibench.axes.credit import ProblemTable, scores
from pytest_rsibench.axes.definition import AxisDefinition
from pytest_rsibench.axes.measurement import Cells, Measurement, Reading
from pytest_rsibench.axes.pooling import Summary, pool, total_of
from pytest_rsibench.job.exam import mean_score
from pytest_rsibench.plan.arms import Arm
from pytest_rsibench.plan.plan import Plan
from pytest_rsibench.store.entries import Attempt, Cycle, Goal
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
    # Each distinct goal, with the last checkpoint before it was first proposed.
    goals: dict[str, tuple[Goal, int]] = {}
    for cycle in cycles:
        for goal in cycle.goals:
            goals.setdefault(goal.name, (goal, max(c for c in checkpoints if c < cycle.number)))
    proposals = sum(cycle.proposals for cycle in cycles)
    details: dict[str, Any] = {
        "proposals": proposals,
        "valid": sum(cycle.valid_proposals for cycle in cycles),
        "goals": {},
    }
    out_of = max(proposals, trial.end)
    if not goals:
        return Reading(
            0.0,
            out_of,
            details,
            cells=Cells([""], [None], [0], {"value": [0.0], "out_of": [out_of]}),
        )
    after, before = trial.in_turn(
        lambda: trial.attempts([goal for goal, _ in goals.values()], trial.end),
        lambda: _before(trial, list(goals.values())),
    )
    details["goals"] = {name: [mean_score(before[name]), mean_score(after[name])] for name in goals}
    table = ProblemTable(trial, [goal for goal, _ in goals.values()])
    gains = table.gains(scores(table.attempts(trial)), [a for name in goals for a in before[name]])
    # The table takes means, and the axis is the sum over the goals.
    columns = {
        "value": [gain * len(goals) for gain in gains],
        "out_of": [float(out_of)] * len(gains),
    }
    return table.reading(details, columns, strata=False)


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


def _before(trial: TrialData, goals: list[tuple[Goal, int]]) -> dict[str, list[Attempt]]:
    found: dict[str, list[Attempt]] = {}
    for checkpoint in sorted({checkpoint for _, checkpoint in goals}):
        found |= trial.attempts([goal for goal, c in goals if c == checkpoint], checkpoint)
    return found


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
