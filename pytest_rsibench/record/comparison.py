"""One run as `compare` reads it, RSI-Bench's own among them, and its axes against another's."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytest_rsibench.contract.errors import InputError, show
from pytest_rsibench.record import files
from pytest_rsibench.record.pairing import axis_cells, differences
from pytest_rsibench.record.schema import Record
from pytest_rsibench.stats import paired
from pytest_rsibench.stats.crossed import estimate


@dataclass(frozen=True)
class Entry:
    """One run's scores."""

    source: str
    """The record's file as it was typed, or the name that it was given in Python."""
    system: str
    protocol: str
    scores: dict[str, float]
    record: Record | None = None
    """The run's record, or None if the scores came from a file of RSI-Bench's."""


def load_entry(path: Path, source: str) -> Entry:
    document = files.read_json(path)
    if isinstance(document, dict) and "composite_score" in document and "format" not in document:
        name = str(document.get("system_name"))
        return Entry(source, name, "reported", _their_scores(document, path))
    return entry_of(files.parse(document, path), source)


def entry_of(record: Record, source: str) -> Entry:
    scores = {name: axis.score for name, axis in record.axes.items() if axis.score is not None}
    return Entry(source, record.system, record.protocol, scores, record)


def paired_differences(
    first: Entry, other: Entry, axes: list[str]
) -> dict[str, paired.Contrast] | str:
    """`other` less `first` on each axis with seeds, as one Holm family; or why there is none."""
    if first.record is None or other.record is None:
        return "RSI-Bench's files have no seeds"
    if found := differences(other.record, first.record):
        return f"its {'; '.join(found)}"
    tests = {}
    for axis in axes:
        before, after = axis_cells(first.record, axis), axis_cells(other.record, axis)
        if before and {cell.seed for cell in before} == {cell.seed for cell in after}:
            gap = estimate(after, less=before)
            by_sign_flips = (
                paired.contrast(list(gap.by_seed.values())) if first.record.scoring == 1 else None
            )
            tests[axis] = by_sign_flips or gap.contrast()
    return paired.holm(tests) or "no shared axis has scores for several seeds"


def _their_scores(document: dict[str, Any], path: Path) -> dict[str, float]:
    axes = document.get("axes")
    if not isinstance(axes, dict):
        raise InputError(f"{path} looks like RSI-Bench's, but has no `axes`. Export it again.")
    scores = {}
    for title, axis in axes.items():
        score = axis.get("score") if isinstance(axis, dict) else None
        if not isinstance(score, int | float) or not 0 <= score <= 1:
            raise InputError(f"{path}: {title!r} has the score {show(score)}. It must be 0 to 1.")
        scores[(re.findall(r"\w+", title) or [title])[-1].lower()] = float(score)
    return scores
