"""Which problems a figure leaves out, and what a verdict or a passing gate must also hold on.

`assess` calls it in the main process. Leaving problems out, or scoring a crash as 0, can make a
difference that is not the system's. So the record is judged again with those choices reversed, and
only what holds each time stands.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from msgspec.structs import replace

from pytest_rsibench.axes.credit import OUTAGE
from pytest_rsibench.axes.measurement import Cells, Measurement
from pytest_rsibench.record.evidence import contrast_topic
from pytest_rsibench.record.schema import Record

_CHANCE = 0.001
"""A stretch of zeros that chance gives less often than this is taken for an outage."""
_LEAST_SHARE = 0.05
_CRASH = "crash"


@dataclass(frozen=True)
class Condition:
    """Another way to count the same answers."""

    name: str
    """As in "It does not hold ..."."""
    change: Callable[[Cells], Cells]

    def applied(self, measurements: Sequence[Measurement]) -> list[Measurement] | None:
        """The measurements as counted this way, or None if that changes none of them."""
        counted, has_changed = [], False
        for measurement in measurements:
            if measurement.cells and "value" in measurement.cells.columns:
                cells = self.change(measurement.cells)
                if cells is not measurement.cells:
                    measurement, has_changed = measurement.with_cells(cells), True
            counted.append(measurement)
        return counted if has_changed else None


def _put_back(cells: Cells) -> Cells:
    return replace(cells, left_out=[]) if cells.left_out else cells


def _without_crashes(cells: Cells) -> Cells:
    if not cells.crashed:
        return cells
    reasons = cells.left_out or [""] * len(cells.crashed)
    rows = zip(reasons, cells.crashed, strict=True)
    return replace(cells, left_out=[_CRASH if crashed else why for why, crashed in rows])


def _without_gains(cells: Cells) -> Cells:
    losses = [min(value, 0.0) for value in cells.columns["value"]]
    return replace(cells, columns=cells.columns | {"value": losses})


PUT_BACK = Condition("with the problems that were left out put back", _put_back)
WITHOUT_CRASHES = Condition("on the problems where neither side crashed", _without_crashes)
WITHOUT_GAINS = Condition("without the problems on which the control was behind", _without_gains)


def settled_rows(record: Record) -> list[Measurement]:
    """The measurements with an outage left out, and with the rows of each group as one."""
    outage = _outage(record)
    settled = []
    for measurement in record.measurements:
        cells = measurement.cells
        if cells is None or cells.asked is None:
            settled.append(measurement)
            continue
        asked = cells.asked
        if outage and asked.is_compared:
            measurement = _leaving_out(measurement, cells, asked.indices, outage)
            cells = measurement.cells or cells
        cells = cells.merged(asked.groups, as_one_draw=True) if asked.groups else cells
        settled.append(replace(measurement, cells=replace(cells, asked=None)))
    return settled


class _Problem(NamedTuple):
    """One problem of the exam of the first state and the last."""

    seed: int | None
    task: str
    index_in_task: int
    first_scored: bool
    last_scored: bool

    @property
    def is_zero(self) -> bool:
        return not self.first_scored and not self.last_scored


def _outage(record: Record) -> set[tuple[int | None, str, int]]:
    """The longest stretch of problems on which both sides scored 0, if chance cannot explain it."""
    problems, is_batched = _in_order_asked(record)
    stretches = [list(some) for is_zero, some in groupby(problems, lambda p: p.is_zero) if is_zero]
    stretch = max(stretches, key=len, default=[])
    total, length = len(problems), len(stretch)
    if length in (0, total):
        return set()
    other_zeros = sum(map(len, stretches)) - length
    share = max(other_zeros / (total - length), _LEAST_SHARE)
    if is_batched:
        # A batch is of one task, so a task that is too hard gives a stretch of zeros by itself.
        possible = {problem.task for problem in problems if not problem.is_zero}
        length = sum(problem.task in possible for problem in stretch)
    if total * share**length >= _CHANCE:
        return set()
    # A seed whose training failed scores 0 throughout, so where seeds differ in their training,
    # only the first state's successes can be expected anywhere in the run.
    if record.kind.over_problems:
        successes = sum(not problem.is_zero for problem in problems)
    else:
        successes = sum(problem.first_scored for problem in problems)
    if _chance_of_gap(total, successes, length) >= _CHANCE:
        return set()
    return {(problem.seed, problem.task, problem.index_in_task) for problem in stretch}


def _chance_of_gap(total: int, successes: int, length: int) -> float:
    """At most how often so many successes, in random places, leave a gap of this length.

    On a benchmark that is too hard, a few successes may all come early. The share of zeros among
    those few problems then says little, and the rest of the exam would pass for an outage.
    """
    one_gap = math.prod(1 - successes / (total - place) for place in range(length))
    return (successes + 1) * one_gap


def _in_order_asked(record: Record) -> tuple[list[_Problem], bool]:
    """The problems that are not left out already, and whether they were asked in batches."""
    problems, is_batched = [], False
    contrast = [m for m in record.measurements if m.axis == contrast_topic("improves")]
    for measurement in sorted(contrast, key=lambda m: m.seed or 0):
        cells = measurement.cells
        if cells is None or cells.asked is None:
            continue
        is_batched = cells.asked.is_batched
        for row in sorted(cells.kept_rows(), key=cells.asked.places.__getitem__):
            first, last = cells.columns["control"][row], cells.columns["system"][row]
            key = measurement.seed, cells.tasks[row], cells.asked.indices[row]
            problems.append(_Problem(*key, first > 0, last > 0))
    return problems, is_batched


def _leaving_out(
    measurement: Measurement,
    cells: Cells,
    indices: Sequence[int],
    outage: set[tuple[int | None, str, int]],
) -> Measurement:
    reasons = list(cells.left_out) or [""] * len(indices)
    for row in cells.kept_rows():
        if (measurement.seed, cells.tasks[row], indices[row]) in outage:
            reasons[row] = OUTAGE
    if OUTAGE not in reasons:
        return measurement
    counts = measurement.counts | {OUTAGE: reasons.count(OUTAGE)}
    return replace(measurement.with_cells(replace(cells, left_out=reasons)), counts=counts)
