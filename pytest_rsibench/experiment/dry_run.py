"""What `--rsi-plan` prints: the most work that a run would do, and what that is likely to cost.

It runs in the main process. Tokens, money and time are estimated from an earlier run of the same
system. Each phase's cost is scaled by its own amount of work.
"""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from pytest_rsibench.common.failures import Unmeasurable
from pytest_rsibench.common.secrets import without_secrets
from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.experiment.measured import DEFINITIONS
from pytest_rsibench.experiment.progress import duration
from pytest_rsibench.experiment.protocol import Run
from pytest_rsibench.experiment.selection import Selection
from pytest_rsibench.record import files
from pytest_rsibench.record.audits.probes import USUAL_SOLVES
from pytest_rsibench.record.schema import Record
from pytest_rsibench.reports.terminal import table
from pytest_rsibench.reports.text import amounts, visible
from pytest_rsibench.store.entries import Cost
from pytest_rsibench.store.store import Log, Store
from pytest_rsibench.trials.exam_order import MOST_ASKED_AGAIN
from pytest_rsibench.trials.forecast import Workload


class _Size(NamedTuple):
    training: int
    """Units allowed. Under the reported protocol, calls of `modify`."""
    solves: int


class _Event(msgspec.Struct):
    time: float
    event: str


def describe_plan(run: Run, selection: Selection) -> list[str]:
    """What `--rsi-plan` prints."""
    facts, seeds = run.experiment.facts, len(run.request.seeds)
    kind = run.request.kind
    names = [subject.name for subject in selection.subjects(run)]
    if facts.failure:
        raise InputError(facts.failure)
    work = run.experiment.forecast(names) if names else {}
    rows = {}
    for arm, load in work.items():
        rows[arm] = [count * seeds for count in (*load, load.scorer_calls)]
    rows["total"] = [sum(row[column] for row in rows.values()) for column in range(6)]
    cells = [[arm, *(f"{figure:,}" for figure in row)] for arm, row in rows.items()]
    header = ["arm", "trials", "modify", "units", "exams", "solve", "scorer"]
    notes = (d.plan_note for name, d in DEFINITIONS.items() if name in names and facts.suite)
    audit = f"An audit of the untrained system adds about {USUAL_SOLVES} solves and scores."
    again = f"Up to {MOST_ASKED_AGAIN} problems of an exam that seeds share are asked again."
    lines = [
        f"The most that the built-in checks would run, over {seeds} seeds:\n",
        *table([header, *cells], "<>>>>>>"),
        f"\n{_describe_estimate(run, work.values())}",
        "\nNothing was run. Arms and states that turn out equal share their work.",
        *([audit] if kind.trains and kind.has_exams else []),
        *([again] if any(traits.deterministic for traits in facts.traits.values()) else []),
        *filter(None, notes),
    ]
    return list(map(visible, lines))


def _describe_estimate(run: Run, work: Collection[Workload]) -> str:
    """A sentence on what the work of each seed is likely to cost, over all seeds."""
    seeds = len(run.request.seeds)
    planned = _Size(
        seeds * sum(arm.units or arm.cycles for arm in work),
        seeds * sum(arm.solves for arm in work),
    )
    found = _earlier_run(run, planned)
    if found is None:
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
    suite, found = run.experiment.facts.suite, []
    suite = suite and without_secrets(suite)  # As a record has it.
    for folder in sorted(run.request.folder.glob("runs/*"), reverse=True):
        with suppress(InputError):  # It has no record yet, or a damaged one.
            record = files.load(folder)
            same = (record.system, record.protocol) == (
                without_secrets(run.request.system.text),
                run.request.kind.protocol,
            )
            done = _size(record)
            lacks_training = planned.training and not done.training
            lacks_solves = planned.solves and not done.solves
            if same and any(done) and not lacks_training and not lacks_solves:
                found.append((folder, record))
                if record.suite == suite and not record.stopped:
                    return folder, record
    return min(found, key=lambda pair: pair[1].suite != suite, default=None)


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
