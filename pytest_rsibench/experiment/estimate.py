"""Estimates a run's tokens, money and time from an earlier run of the same system.

`--rsi-plan` calls it in the main process. Each phase's cost is scaled by its own amount of work.
"""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from pytest_rsibench.common.failures import Unmeasurable
from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.experiment.progress import duration
from pytest_rsibench.experiment.protocol import Run
from pytest_rsibench.record import files
from pytest_rsibench.record.schema import Record
from pytest_rsibench.reports.text import amounts
from pytest_rsibench.store.entries import Cost
from pytest_rsibench.store.store import Log, Store
from pytest_rsibench.trials.forecast import Workload


class _Size(NamedTuple):
    training: int
    """Units allowed. Under the reported protocol, calls of `modify`."""
    solves: int


class _Event(msgspec.Struct):
    time: float
    event: str


def describe_estimate(run: Run, work: Collection[Workload]) -> str:
    """A sentence on what the work of each seed is likely to cost, over all seeds."""
    seeds = len(run.request.seeds)
    planned = _Size(
        seeds * sum(arm.units or arm.cycles for arm in work),
        seeds * sum(arm.solves for arm in work),
    )
    if (found := _earlier_run(run, planned)) is None:
        return "No earlier run of this system tells its likely tokens, money and time."
    folder, record = found
    done = _size(record)
    # Only the units that are spent reach the scorer, and the system is taken to use the same share.
    used = sum(spend.spent + spend.shift_spent for spend in record.budget.values())
    growth = _ratio(planned.training, done.training)
    calls = _ratio(used * growth + planned.solves, used + done.solves)
    factors = {"training": growth, "exams": _ratio(planned.solves, done.solves), "scoring": calls}
    return (
        f"At the rates of the run {folder.name}, that is about "
        f"{amounts(_scaled(record, factors), dashes=True)}, and "
        f"{duration(_seconds(folder, record) * calls)} with that run's jobs and concurrency."
    )


def _earlier_run(run: Run, planned: _Size) -> tuple[Path, Record] | None:
    """The newest that made each kind of call, preferring the same suite, then a finished run."""
    facts, found = run.experiment.facts, []
    for folder in sorted(run.request.folder.glob("runs/*"), reverse=True):
        with suppress(InputError):  # It has no record yet, or a damaged one.
            record = files.load(folder)
            same = (record.system, record.protocol) == (run.request.system.text, facts.protocol)
            done = _size(record)
            if same and any(done) and all(d or not p for d, p in zip(done, planned, strict=True)):
                found.append((folder, record))
                if record.suite == facts.suite and not record.stopped:
                    return folder, record
    return min(found, key=lambda pair: pair[1].suite != facts.suite, default=None)


def _size(record: Record) -> _Size:
    spends, budget = record.budget.values(), record.settings.sizes.get("budget", 1)
    return _Size(
        # `cap` leaves out the shift phase, and one call of `one-shot` has many cycles' budget.
        sum(max(spend.cap, spend.calls.get("modify", 0) * budget) for spend in spends),
        sum(spend.calls.get("solve", 0) + spend.calls.get("audit", 0) for spend in spends),
    )


def _ratio(planned: float, done: float) -> float:
    return planned / done if done else 0.0


def _scaled(record: Record, factors: dict[str, float]) -> Cost:
    costs = [pair for spend in record.budget.values() for pair in spend.phases.items()]
    tokens = [cost.tokens * factors[phase] for phase, cost in costs if cost.tokens is not None]
    usd = [cost.usd * factors[phase] for phase, cost in costs if cost.usd is not None]
    return Cost(round(sum(tokens)) if tokens else None, sum(usd) if usd else None)


def _seconds(folder: Path, record: Record) -> float:
    """The record times only the last part of a resumed run. The events time the earlier parts."""
    earlier = start = last = 0.0
    with suppress(Unmeasurable):
        for event in Log(Store(folder).events.path, _Event).read():
            if event.event == "start":
                earlier += max(last - start, 0.0) if start else 0.0
                start = event.time
            last = event.time
    return earlier + record.provenance.seconds
