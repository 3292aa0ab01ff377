"""The gates `no-worse` and `no-task-worse`, which set the last state against the first."""

import math
from dataclasses import replace
from statistics import NormalDist

from pytest_rsibench.axes.pooling import cells_of
from pytest_rsibench.record.evidence import Gap, contrast_topic, evidence
from pytest_rsibench.record.schema import Gate, Record
from pytest_rsibench.stats.crossed import FEWEST_PROBLEMS, Cell, estimate
from pytest_rsibench.stats.paired import TIE, holm, p_text

_MOST_NAMED = 10


def no_worse_gate(record: Record, name: str) -> Gate:
    allowed = record.settings.max_drop
    gate = Gate(name=name, threshold=allowed, value=None, passed=False, message="")
    found = evidence(record, contrast_topic("improves"))
    if isinstance(found, Gap):
        gate.message = f"The change is {found.status}. {found.reason}"
    elif record.protocol != "measured":
        gate.message = "It needs the measured protocol."
    elif name == "no-worse":
        _judge_overall(gate, cells_of(found, "change"), allowed, record.alpha)
    else:
        _judge_tasks(gate, cells_of(found, "change"), allowed, record.alpha)
    return gate


def _judge_overall(gate: Gate, cells: list[Cell], allowed: float, alpha: float) -> None:
    # A rare collapse shows in no spread either, so this interval is widened whatever the scores.
    change = replace(estimate(cells), is_widened=True)
    ends, gate.value = change.interval(), change.value
    # Even if no answer differs, the interval reaches z² / (n + z²) below 0.
    needed = math.floor(NormalDist().inv_cdf(alpha / 2) ** 2 * (1 - allowed) / allowed) + 1
    gate.passed = ends is not None and ends[0] > -allowed + TIE
    gate.straddles = not gate.passed and (ends is None or ends[1] > -allowed)
    interval = f" ({ends[0]:+z.3f} to {ends[1]:+z.3f})" if ends else ""
    verdict = "rules out" if gate.passed else "does not rule out"
    gate.message = f"The change of {change.value:+z.3f}{interval} {verdict} a drop of {allowed:g}."
    if gate.straddles and (ends is None or change.problems < needed):
        gate.message += (
            f" There are too few problems for that: it takes {max(needed, FEWEST_PROBLEMS):,} if "
            "no answer changes, and more if some do."
        )


def _judge_tasks(gate: Gate, cells: list[Cell], allowed: float, alpha: float) -> None:
    by_task: dict[str, list[Cell]] = {}
    for cell in cells:
        by_task.setdefault(cell.task, []).append(cell)
    # With fewer, all of some task's problems would fall by chance too often.
    fewest = math.ceil(math.log2(40 * len(by_task)))
    tested = {task: estimate(some) for task, some in by_task.items() if _size(some) >= fewest}
    small = [task for task in by_task if task not in tested]
    untested = f" Not tested, with under {fewest} problems: {_listed(small)}." if small else ""
    if not tested:
        gate.message = (
            f"No task has the {fewest} problems that a test needs. Add rows, or join tasks."
        )
        return
    tests = holm({task: change.contrast(-allowed) for task, change in tested.items()})
    worse = [task for task, test in tests.items() if test.direction < 0]
    gate.value, gate.passed = min(change.value for change in tested.values()), not worse
    if worse:
        drops = [f"{t} ({tested[t].value:+.3f}, {p_text(tests[t].p_adjusted)})" for t in worse]
        gate.message = (
            f"These fell by significantly more than {allowed:g}: {_listed(drops)}.{untested}"
        )
        return
    intervals = ((one.value, one.interval(alpha / len(tested))) for one in tested.values())
    reach = max(max(ends[1] - value, value - ends[0]) if ends else 1.0 for value, ends in intervals)
    gate.least_drop = min(allowed + reach, 1.0)
    gate.message = (
        f"No task fell by significantly more than {allowed:g}. The least drop that it could have "
        f"seen in every task is about {gate.least_drop:.3f}.{untested}"
    )


def _size(cells: list[Cell]) -> int:
    named = {cell.problem for cell in cells if cell.problem}
    return len(named) + sum(cell.draws for cell in cells if not cell.problem)


def _listed(names: list[str]) -> str:
    more = f", and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more
