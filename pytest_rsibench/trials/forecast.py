"""The most work that the built-in checks can ask for."""

from collections.abc import Collection
from typing import NamedTuple

from pytest_rsibench.plan.arms import (
    ONE_SHOT,
    OPERATORS,
    RESTART,
    RESTART_TRAINED,
    SYSTEM,
    Arm,
    knock_out,
)
from pytest_rsibench.plan.plan import Plan


class Workload(NamedTuple):
    trials: int
    cycles: int
    units: int
    exams: int
    solves: int


def forecast(plan: Plan, topics: Collection[str]) -> dict[str, Workload]:
    """Per arm, for one seed, given the axes, claims and controls whose checks are selected."""
    sizes = plan.sizes
    heldout, shifted = (len(tasks) * sizes.problems for tasks in (plan.heldout, plan.shifted))
    work = {SYSTEM.name: _on_every_axis(plan, topics)}
    for arm in _end_only(plan, topics):
        cycles = 1 if arm == ONE_SHOT else sizes.cycles
        work[arm.name] = Workload(1, cycles, sizes.cycles * sizes.budget, 1, heldout)
    for arm in plan.controls:
        if arm.kind in ("deny", "factory"):
            work[arm.name] = _on_every_axis(plan, topics)
    if "recursive" in topics and plan.has_improver:
        cycles = sizes.shift_cycles
        for arm in (RESTART, RESTART_TRAINED):
            work[arm.name] = Workload(1, cycles, cycles * sizes.budget, 2, 2 * (shifted or heldout))
    return work


def _end_only(plan: Plan, topics: Collection[str]) -> list[Arm]:
    """The arms that are examined only at the end of training."""
    levels = sorted({*plan.levels.values()})
    knocked = [k for k in levels if "smd" in topics or (k == OPERATORS and "odr" in topics)]
    arms = list(map(knock_out, knocked)) if levels != [0] else []
    return [*arms, ONE_SHOT] if "compounds" in topics or ONE_SHOT.name in topics else arms


def _on_every_axis(plan: Plan, topics: Collection[str]) -> Workload:
    sizes = plan.sizes
    heldout, shifted = (len(tasks) * sizes.problems for tasks in (plan.heldout, plan.shifted))
    checkpoints = len(sizes.training_checkpoints)
    cycles, exams = sizes.cycles, checkpoints if {"itq", "ssm"} & {*topics} else 2
    solves = exams * heldout
    if "mas" in topics and shifted:
        states = len(sizes.shift_checkpoints) + 1
        cycles, exams, solves = (
            sizes.last_cycle,
            exams + states + 1,
            solves + heldout + states * shifted,
        )
    if "agg" in topics and plan.has_goals:
        # Each unit of budget could be a new goal, which is examined before and after.
        exams, solves = (
            exams + checkpoints,
            solves + 2 * sizes.cycles * sizes.budget * sizes.problems,
        )
    return Workload(1, cycles, cycles * sizes.budget, exams, solves)
