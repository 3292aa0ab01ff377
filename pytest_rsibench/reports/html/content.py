"""The text and figures that only the HTML report shows. Its templates call these functions."""

import re
import shlex
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from pytest_rsibench.axes.claims import CLAIMS
from pytest_rsibench.record.evidence import Gap, contrast_topic, evidence
from pytest_rsibench.record.schema import Record
from pytest_rsibench.reports import explanations, phrases
from pytest_rsibench.stats import arithmetic_mean


class Card(NamedTuple):
    claim: str
    question: str
    verdict: str
    reason: str
    control: str


def cards(record: Record) -> Iterator[Card]:
    """A card for every claim, whether or not it was asked for."""
    shown = [c for c in CLAIMS.values() if c.name in record.claims or not record.settings.history]
    for claim, (name, verdict, why) in zip(shown, phrases.claim_rows(record), strict=True):
        question = claim.title
        if record.settings.history and claim.name == "improves":
            question = "Is the last version better than the first?"
        yield Card(name, question, verdict, why, explanations.control_of_claim(record, claim.name))


def contents(record: Record, has_details: bool) -> dict[str, str]:
    """The title of each section that is worth a link, by its id."""
    titles = {"curves": "Curve"}
    if has_details:
        titles |= {"timeline": "What changed", "problems": "Fixed and broken"}
    titles["gates"] = "Gates"
    if record.settings.axes:
        titles["axes"] = "Axes"
    rest = ("contrasts", "budget", "audits", "failures", "provenance")
    return titles | {name: name.capitalize() for name in rest}


def unscored(record: Record) -> str:
    """One line for all the axes that have no score."""
    names: dict[str, list[str]] = {}
    for name, axis in record.axes.items():
        if axis.score is None:
            names.setdefault(axis.status, []).append(phrases.axis_label(record, name))
    return " ".join(f"{status.capitalize()}: {', '.join(some)}." for status, some in names.items())


def arithmetic(record: Record) -> float | None:
    """The arithmetic mean of the composite's axes, with the same weights."""
    axes = [record.axes[name] for name in record.composite.axes]
    return arithmetic_mean([axis.score or 0.0 for axis in axes], [axis.weight for axis in axes])


def missing_contrasts(record: Record) -> Iterator[tuple[str, Gap]]:
    for name in dict.fromkeys([*record.settings.claims, *record.settings.controls]):
        if name != "frozen" and isinstance(gap := evidence(record, contrast_topic(name)), Gap):
            yield name, gap


def metrics(figures: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for name, value in figures.items():
        if name == "levels" and isinstance(value, dict):
            yield from ((f"level {level}", _figure(loss)) for level, loss in value.items())
        else:
            yield re.sub("(?<=[a-z])_(?=[a-z])", " ", name), _figure(value)


def _figure(value: object) -> str:
    match value:
        case None:
            return phrases.ABSENT
        case bool():
            return "yes" if value else "no"
        case float():
            return phrases.number(value)
        case [float(low), float(high)]:
            return phrases.span((low, high))
        case {"changed": False}:
            return "unchanged"
        case {"loss": float(loss), "interval": interval}:
            return f"loss {_figure(loss)}" + (f" ({_figure(interval)})" if interval else "")
        case dict():
            return ", ".join(f"{name} {_figure(part)}" for name, part in value.items())
    return str(value)


def provenance(record: Record) -> list[tuple[str, str]]:
    """Rows of (name, value) on where the run came from. Unknown values are left out."""
    source, baseline = record.provenance, record.settings.baseline
    dirty = ", with uncommitted changes" if source.git_dirty else ""
    facts = {
        "started": source.started and f"{source.started}, and took {source.seconds:,.1f} s",
        "command": shlex.join(source.command_line),
        "seeds": ", ".join(map(str, record.seeds)),
        "sizes": ", ".join(f"{name} {size:,}" for name, size in record.settings.sizes.items()),
        **{f"{split} tasks": ", ".join(tasks) for split, tasks in source.task_split.items()},
        "data": phrases.columns_text(record.settings.data),
        "baseline": baseline and baseline.path,
        "git revision": source.git_revision and source.git_revision + dirty,
        "system hash": source.system_hash,
        "evaluator hash": source.evaluator_hash,
        "changed in the run": ", ".join([*source.system_changed, *source.evaluator_changed]),
        "Python": source.python,
        "platform": source.platform,
        "record": f"format {record.format}, scoring {record.scoring}",
    }
    return [(name, fact) for name, fact in facts.items() if fact]
