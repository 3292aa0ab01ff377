"""The order of an exam's problems. Jobs follow it, and the main process reads it to find outages.

A service may fail, or a judge may drift, while an exam goes on. So the problems of all tasks are
mixed in a seeded order, and every side answers one problem before any answers the next. Trouble
then falls on all sides alike, and shows as a stretch of problems on which all of them scored 0.

A system that is kept loaded or solves batches cannot change sides after each problem. Its sides
take turns of whole batches, each turn about a tenth of the run's exams.
"""

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

from pytest_rsibench.plan.plan import Plan
from pytest_rsibench.plan.seeding import derive
from pytest_rsibench.stats.intervals import PROBLEM_LOOKS

_TURNS = 10


class Block(NamedTuple):
    """Neighbouring problems of one task, which one call may answer."""

    task: str
    indices: range


Turn = list[Block]
"""What one side answers before the next side begins."""


def schedule(plan: Plan, seed: int, sizes: Mapping[str, int]) -> list[Turn]:
    """The turns of an exam with so many problems of each task."""
    # Under an early stop, all the problems that a look needs come before any later one.
    limits = problem_limits(len(plan.heldout), plan.sizes.problems) if plan.kind.stops_early else []
    # So do those of the curve, which is all that an arm answers if only an axis needs it.
    if plan.sizes.curve_limit:
        limits.append(plan.sizes.curve_limit)
    turns: list[Turn] = []
    for start, end in pairwise([0, *limits, max(sizes.values(), default=0)]):
        parts = {task: range(start, min(end, size)) for task, size in sizes.items()}
        turns += _turns(plan, seed, parts)
    return turns


def problem_limits(tasks: int, most: int) -> list[int]:
    """How many of each task's problems one history has examined at each look of an early stop."""
    limits = {math.ceil(problems / tasks) for problems in PROBLEM_LOOKS}
    return sorted(limit for limit in limits if 1 < limit < most)


def takes_turns(plan: Plan) -> bool:
    return any(traits.keep_loaded or traits.batch_size for traits in plan.traits.values())


def _turns(plan: Plan, seed: int, parts: Mapping[str, range]) -> list[Turn]:
    total = sum(map(len, parts.values()))
    size = max((traits.batch_size or 1 for traits in plan.traits.values()), default=1)
    if plan.kind.over_problems:
        # One history's interval is also taken over its turns, so it needs enough of them.
        size = min(size, max(math.ceil(total / _TURNS), 1))
    blocks = [
        Block(task, indices[start : start + size])
        for task, indices in parts.items()
        for start in range(0, len(indices), size)
    ]
    blocks.sort(key=lambda block: derive(seed, "schedule", block.task, block.indices.start))
    if not takes_turns(plan):
        return [[block] for block in blocks]
    # Each change of sides makes the system anew and waits for the calls in flight. Where seeds are
    # the unit, they already split the run into parts, so each needs fewer turns.
    count = _TURNS if plan.kind.over_problems else max(math.ceil(_TURNS / len(plan.seeds)), 2)
    turns: dict[int, Turn] = {}
    done = 0
    for block in blocks:
        turns.setdefault(count * done // total, []).append(block)
        done += len(block.indices)
    return list(turns.values())
