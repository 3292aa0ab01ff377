"""Goal generation: what the system gains on the goals that it set itself."""

import math
from collections.abc import Sequence

from pytest_rsibench.axes.measurement import Measurement, Reading, not_measured
from pytest_rsibench.axes.pooling import Summary, pool, total_of
from pytest_rsibench.job.exam import mean_score
from pytest_rsibench.plan.plan import Plan
from pytest_rsibench.store.entries import Goal
from pytest_rsibench.trials.trial import TrialData

REACHED = 0.9
"""The score at which a goal counts as reached."""


def obstacle(plan: Plan) -> Reading | None:
    if plan.has_goals:
        return None
    return not_measured(
        "The suite takes no goals. Give it Suite(goal_task=...), and call practice.propose(goal)."
    )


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
