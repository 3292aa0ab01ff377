"""What `--rsi-plan` prints: the most work that a run would do, and what that is likely to cost.

It runs in the main process. Tokens, money and time are estimated from an earlier run of the same
system. Each phase's cost is scaled by its own amount of work. One run cannot tell what part of
a cycle's cost is fixed and what part grows with its budget, so cycles of another size get a range.
"""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from pytest_rsibench.common.failures import Unmeasurable
from pytest_rsibench.common.secrets import without_secrets
from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.experiment.measured import DEFINITIONS
from pytest_rsibench.experiment.planned_calls import planned_calls
from pytest_rsibench.experiment.progress import duration
from pytest_rsibench.experiment.protocol import Run
from pytest_rsibench.experiment.selection import Selection
from pytest_rsibench.plan.factory import Traits
from pytest_rsibench.record import files
from pytest_rsibench.record.schema import Record
from pytest_rsibench.reports.terminal import table
from pytest_rsibench.reports.text import amounts, visible
from pytest_rsibench.store.entries import Cost
from pytest_rsibench.store.store import Log, Store
from pytest_rsibench.trials.forecast import Calls, total

_CLOSE = 1.1
"""Two estimates within this ratio are given as one."""


class _Size(NamedTuple):
    """How much work a run does, over all arms and seeds."""

    cycles: int
    units: int
    """Those that can be spent. The reported protocol has none."""
    solves: int
    """In exams and audits."""


class _Event(msgspec.Struct):
    time: float
    event: str


def describe_plan(run: Run, selection: Selection) -> list[str]:
    """What `--rsi-plan` prints."""
    facts, seeds = run.experiment.facts, len(run.request.seeds)
    names = [subject.name for subject in selection.subjects(run)]
    if facts.failure:
        raise InputError(facts.failure)
    usual, apart = planned_calls(run, names)
    lines = [
        f"The most that the built-in checks would run, over {seeds} seeds:\n",
        *_table("arm", [*usual, total("total", usual)]),
    ]
    if apart:
        lines += ["\nThese are added only where they can change a finding:\n"]
        lines += _table("purpose", apart)
    lines += [
        f"\n{_describe_estimate(run, total('total', usual))}",
        facts.least_gain and f"\n{facts.least_gain}",
        "\nNothing was run. Arms and states that turn out equal share their work.",
    ]
    if run.request.kind.trains and run.request.kind.has_exams:
        if any(row.practice_solves for row in usual):
            lines.append("`solve` includes the answers that the system gives in practice.")
        else:
            lines.append("`solve` leaves out any call that `modify` makes of the system's model.")
    if facts.suite:
        lines += [one.plan_note for one in DEFINITIONS.values() if one.name in names]
    return [visible(line) for line in lines if line]


def _table(title: str, rows: Sequence[Calls]) -> list[str]:
    cells = [[title, "trials", "modify", "units", "exams", "solve", "scorer"]]
    for row in rows:
        solves = row.solves + row.practice_solves
        figures = (row.trials, row.cycles, row.units, row.exams, solves, row.scores)
        cells.append([row.purpose, *(f"{figure:,}" for figure in figures)])
    return table(cells, "<>>>>>>")


def _describe_estimate(run: Run, work: Calls) -> str:
    """A sentence on what this work is likely to cost."""
    planned = _Size(work.cycles, work.units, work.solves)
    found = _earlier_run(run, planned)
    if found is None:
        return "No earlier run of this system tells its likely tokens, money and time."
    folder, record = found
    traits = run.experiment.facts.traits.get(run.request.system.text, Traits())
    problems = run.experiment.facts.sizes.get("problems", 0)
    least, most = sorted(_growths(record, planned, traits, problems))
    seconds = _seconds(folder, record)
    low, high = (
        _describe_cost(record, planned, traits, seconds, growth) for growth in (least, most)
    )
    start, end = f"At the rates of the run {folder.name}, that is", "jobs and concurrency."
    if most <= least * _CLOSE or low == high:
        return f"{start} about {high} with that run's {end}"
    return (
        f"{start} from {low}, up to {high}, with that run's {end} Its cycles were of another "
        "size, so it does not tell how their cost grows. For one figure, first run this with "
        "--rsi-seeds=1 --rsi-cycles=1."
    )


def _growths(record: Record, planned: _Size, traits: Traits, problems: int) -> tuple[float, float]:
    """How many times the earlier run's training this is, if its cycles cost alike, and if not."""
    done, used = _size(record), _used(record)
    by_cycles = _ratio(planned.cycles, done.cycles)
    if not done.units:
        return by_cycles, by_cycles
    if traits.practice_solves == "per problem":
        # The plan knows how much of its budget such a system spends.
        return by_cycles, _ratio(planned.units, used)
    by_units = _ratio(planned.units, done.units)
    if 2 * used < done.units and by_units > by_cycles:
        # The budget was not what held it back, so it can only do more with more problems.
        by_problems = by_cycles * _ratio(problems, record.settings.sizes["problems"])
        return by_cycles, min(by_units, by_problems)
    return by_cycles, by_units


def _describe_cost(
    record: Record, planned: _Size, traits: Traits, seconds: float, growth: float
) -> str:
    """The tokens, money and time, if training is `growth` times that of the earlier run."""
    done, used = _size(record), _used(record)
    units = used * growth
    if traits.practice_solves == "per problem":
        units = planned.units
    elif traits.practice_solves == "per unit" and 2 * used >= done.units:
        units = used * _ratio(planned.units, done.units)
    calls = growth  # The reported protocol has nothing but training.
    if used or done.solves:
        calls = (units + planned.solves) / (used + done.solves)

    def scaled(amount: Literal["tokens", "usd"]) -> float | None:
        paid: defaultdict[str, float] = defaultdict(float)
        for spend in record.budget.values():
            for phase, cost in spend.phases.items():
                if getattr(cost, amount) is not None:
                    paid[phase] += getattr(cost, amount)
        if not paid:
            return None
        # An answer in practice is taken to cost what one in an exam does.
        practice = 0.0
        if traits.practice_solves:
            practice = min(paid["training"], _ratio(paid["exams"], done.solves) * used)
        return (
            practice * _ratio(units, used)
            + (paid["training"] - practice) * growth
            + paid["exams"] * _ratio(planned.solves, done.solves)
            + paid["scoring"] * calls
        )

    tokens = scaled("tokens")
    cost = Cost(None if tokens is None else round(tokens), scaled("usd"))
    return f"{amounts(cost, dashes=True)}, and {duration(seconds * calls)}"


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
            lacks_training = planned.cycles and not done.cycles
            lacks_solves = planned.solves and not done.solves
            if same and any(done) and not lacks_training and not lacks_solves:
                found.append((folder, record))
                if record.suite == suite and not record.stopped:
                    return folder, record
    return min(found, key=lambda pair: pair[1].suite != suite, default=None)


def _size(record: Record) -> _Size:
    spends, budget = record.budget.values(), record.settings.sizes.get("budget", 0)
    return _Size(
        sum(spend.calls.get("modify", 0) for spend in spends),
        # `cap` leaves out the shift phase, and one call of `one-shot` has many cycles' budget.
        sum(max(spend.cap, spend.calls.get("modify", 0) * budget) for spend in spends),
        sum(spend.calls.get("solve", 0) + spend.calls.get("audit", 0) for spend in spends),
    )


def _used(record: Record) -> int:
    """The units that were spent."""
    return sum(spend.spent + spend.shift_spent for spend in record.budget.values())


def _ratio(planned: float, done: float) -> float:
    return planned / done if done else 0.0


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
