"""Finds the outages that a system swallowed, and leaves their problems out on both sides.

`record.conditions` calls it in the main process. A system that catches its service's errors scores
0 on both sides while they last, which hides a real drop. Problems are asked in a random order, so
an honest run's zeros are scattered, and an outage's stand together.
"""

import math
from collections.abc import Hashable, Sequence
from itertools import groupby
from typing import NamedTuple

from msgspec.structs import replace

from pytest_rsibench.axes.credit import OUTAGE
from pytest_rsibench.axes.measurement import Asked, Cells, Measurement
from pytest_rsibench.record.evidence import contrast_topic
from pytest_rsibench.record.schema import Record

_CHANCE = 0.001
"""A stretch of zeros that chance gives less often than this is taken for an outage."""
_LEAST_SHARE = 0.05


class _Problem(NamedTuple):
    """One problem of the exam of the first state and the last."""

    key: Hashable
    task: str
    is_zero: bool
    """Whether both sides scored 0."""
    is_success: bool
    """Whether it scored in a way that can be expected anywhere in the run."""


def without_outages(record: Record) -> list[Measurement]:
    if not record.kind.calls_system:  # The order in which the problems were asked is not known.
        return record.measurements
    outage = _outage(record)
    if not outage:
        return record.measurements
    return [_leaving_out(measurement, outage) for measurement in record.measurements]


def _outage(record: Record) -> set[Hashable]:
    problems, is_batched = _in_order_asked(record)
    stretches = [list(some) for is_zero, some in groupby(problems, lambda p: p.is_zero) if is_zero]
    if not stretches or len(stretches[0]) == len(problems):
        return set()
    found = []
    if _is_longest_an_outage(problems, stretches, is_batched):
        found.append(max(stretches, key=len))
    is_mixed = not is_batched or len({problem.task for problem in problems}) == 1
    if is_mixed:
        found += _repeated_outages(problems, stretches)
    return {problem.key for stretch in found for problem in stretch}


def _is_longest_an_outage(
    problems: Sequence[_Problem], stretches: Sequence[list[_Problem]], is_batched: bool
) -> bool:
    stretch = max(stretches, key=len)
    total, length = len(problems), len(stretch)
    other_zeros = sum(map(len, stretches)) - length
    share = max(other_zeros / (total - length), _LEAST_SHARE)
    if is_batched:
        # A batch is of one task, so a task that is too hard gives a stretch of zeros by itself.
        possible = {problem.task for problem in problems if not problem.is_zero}
        length = sum(problem.task in possible for problem in stretch)
    if total * share**length >= _CHANCE:
        return False
    successes = sum(problem.is_success for problem in problems)
    return _chance_of_gap(total, successes, length) < _CHANCE


def _chance_of_gap(total: int, successes: int, length: int) -> float:
    """At most how often so many successes, in random places, leave a gap of this length.

    On a benchmark that is too hard, a few successes may all come early. The share of zeros among
    those few problems then says little, and the rest of the exam would pass for an outage.
    """
    one_gap = math.prod(1 - successes / (total - place) for place in range(length))
    return (successes + 1) * one_gap


def _repeated_outages(
    problems: Sequence[_Problem], stretches: Sequence[list[_Problem]]
) -> list[list[_Problem]]:
    """The stretches of a rate limit that comes back, where each makes the others look ordinary."""
    if _chance_of_clustering([problem.is_success for problem in problems]) >= _CHANCE:
        return []
    # Right after a problem that scored, the service was up, so a zero there is an honest one.
    scored = sum(not problem.is_zero for problem in problems)
    share = max(len(stretches) / scored, _LEAST_SHARE)
    if share >= 1:
        return []
    return [stretch for stretch in stretches if len(problems) * share ** len(stretch) < _CHANCE]


def _chance_of_clustering(successes: Sequence[bool]) -> float:
    """How often these successes, in random places, stand in so few runs: the exact runs test."""
    total, count = len(successes), sum(successes)
    if count in (0, total):
        return 1.0
    runs = sum(is_success for is_success, _ in groupby(successes))
    # The successes are cut into so many runs, and each run is put into a gap between the others.
    return math.fsum(
        math.exp(
            _log_choose(count - 1, some - 1)
            + _log_choose(total - count + 1, some)
            - _log_choose(total, count)
        )
        for some in range(1, runs + 1)
    )


def _log_choose(total: int, chosen: int) -> float:
    return math.lgamma(total + 1) - math.lgamma(chosen + 1) - math.lgamma(total - chosen + 1)


def _in_order_asked(record: Record) -> tuple[list[_Problem], bool]:
    """The problems that are not left out already, and whether they were asked in batches."""
    problems: dict[Hashable, _Problem] = {}
    is_batched = False
    contrast = [m for m in record.measurements if m.axis == contrast_topic("improves")]
    for measurement in sorted(contrast, key=lambda m: m.seed or 0):
        cells = measurement.cells
        if cells is None or cells.asked is None:
            continue
        is_batched = cells.asked.is_batched
        for row in sorted(cells.kept_rows(), key=cells.asked.places.__getitem__):
            first, last = cells.columns["control"][row] > 0, cells.columns["system"][row] > 0
            # A seed whose training failed scores 0 throughout, so where seeds differ in their
            # training, only the first state's successes can be expected anywhere in the run.
            is_success = first or (last and record.kind.over_problems)
            key = _key(measurement, cells, cells.asked, row)
            problem = _Problem(key, cells.tasks[row], not first and not last, is_success)
            problems.setdefault(key, problem)
    return list(problems.values()), is_batched


def _key(measurement: Measurement, cells: Cells, asked: Asked, row: int) -> Hashable:
    """What names one asking of a problem. Answers that seeds share were asked for only once."""
    if asked.is_shared and cells.problems[row]:
        return cells.tasks[row], cells.problems[row]
    return measurement.seed, cells.tasks[row], asked.indices[row]


def _leaving_out(measurement: Measurement, outage: set[Hashable]) -> Measurement:
    cells = measurement.cells
    if cells is None or cells.asked is None or not cells.asked.is_compared:
        return measurement
    reasons = list(cells.left_out) or [""] * len(cells.tasks)
    for row in cells.kept_rows():
        if _key(measurement, cells, cells.asked, row) in outage:
            reasons[row] = OUTAGE
    if OUTAGE not in reasons:
        return measurement
    counts = measurement.counts | {OUTAGE: reasons.count(OUTAGE)}
    return replace(measurement.with_cells(replace(cells, left_out=reasons)), counts=counts)
