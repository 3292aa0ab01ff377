"""Operator discovery: how much the level-3 parts add to the score on held-out tasks.

The checks, the record and the reports read its `DEFINITION`, in the main process.
"""

import math
from collections.abc import Sequence
from typing import Any

from pytest_rsibench.axes.credit import ProblemTable, headroom
from pytest_rsibench.axes.definition import AxisDefinition
from pytest_rsibench.axes.measurement import Measurement, Reading
from pytest_rsibench.axes.pooling import Summary, grouped, mean_of, pool, with_columns
from pytest_rsibench.plan.arms import OPERATORS, knock_out
from pytest_rsibench.plan.plan import Plan
from pytest_rsibench.stats.paired import TIE
from pytest_rsibench.trials.forecast import exams
from pytest_rsibench.trials.trial import TrialData


def obstacle(plan: Plan) -> str | None:
    if OPERATORS in plan.levels.values():
        return None
    return (
        "The system has no level-3 part. If a part holds operators or a grammar, "
        'say so: levels = {"library": 3}.'
    )


def measure(trial: TrialData, task: str) -> Reading:
    knocked = trial.without(OPERATORS)
    first, *_, last = trial.cycles()
    operators = [part for part, level in trial.plan.levels.items() if level == OPERATORS]
    sized = [part for part in operators if part in first.lengths and part in last.lengths]
    details: dict[str, Any] = {
        "start": trial.score([task], 0),
        "final": trial.score([task], trial.end),
        "knocked_out": knocked.score([task], trial.end),
        "new_operators": sum(last.lengths[p] - first.lengths[p] for p in sized) if sized else None,
    }
    table = ProblemTable(trial, [task])
    start = table.attempts(trial, 0)
    lead, room = table.lead(trial, knocked), headroom(table.attempts(knocked))
    columns = {
        "value": lead,
        "out_of": room,
        "over knocked_out": lead,
        "above knocked_out": room,
        "over start": table.lead(trial, knocked, over=start),
        "above start": headroom(start),
    }
    return table.reading(details, columns)


def settle(measurements: Sequence[Measurement], _: object) -> list[Measurement]:
    """Recompute each gain over the knock-out or the untrained system, whichever is higher overall.

    A knock-out can score below the untrained system, and that loss must not count as a gain.
    """
    if any(m.reason for m in measurements):
        return list(measurements)
    baseline = _baseline(measurements)
    columns = f"over {baseline}", f"above {baseline}"
    return [with_columns(m, _figures(m, baseline), *columns) for m in measurements]


def summarize(measurements: Sequence[Measurement]) -> Summary:
    summary = pool(measurements)
    counted = [m for m in measurements if m.details["new_operators"] is not None]
    tasks = grouped(measurements, lambda m: m.task).values()
    summary.metrics = {
        "baseline": "frozen" if _baseline(measurements) == "start" else "deny:L3",
        "new_operators": mean_of(counted, "new_operators") if counted else None,
        "tasks_helped": sum(sum(m.value or 0 for m in some) > TIE for some in tasks),
    }
    return summary


def _baseline(measurements: Sequence[Measurement]) -> str:
    return max("knocked_out", "start", key=lambda detail: mean_of(measurements, detail))


def _figures(measurement: Measurement, baseline: str) -> tuple[float, float]:
    details = measurement.details
    if measurement.cells:
        return math.fsum(measurement.cells.columns[f"over {baseline}"]), 1 - details[baseline]
    gain = details["final"] - details[baseline]  # Scoring 1 kept no figures by problem.
    return min(gain, 0.0) if details["knock_out_crashed"] else gain, 1 - details[baseline]


DEFINITION = AxisDefinition(
    name="odr",
    title="operators",
    meaning=(
        "How much the system gains from the operators, such as tools or skills, that it made "
        "itself."
    ),
    advice=("Keep what it makes in a part of level 3, and have solve() use it."),
    rank=60,
    split="heldout",
    has_own_arms=True,
    obstacle=obstacle,
    settle=settle,
    value_spans_seeds=True,
    needs=lambda plan, arm: exams(plan, knock_out(OPERATORS), [plan.sizes.cycles]),
    measure=measure,
    summarize=summarize,
)
