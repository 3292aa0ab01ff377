"""Renders several runs side by side as text, for the `compare` command."""

from collections.abc import Iterator

from pytest_rsibench.axes import NAMES
from pytest_rsibench.record.comparison import Entry, paired_differences, shared_axes
from pytest_rsibench.reports.phrases import CONTRAST_COLUMNS, contrast_cells, count, number, visible
from pytest_rsibench.reports.terminal import table
from pytest_rsibench.stats import harmonic_mean


def render(entries: list[Entry]) -> str:
    axes = shared_axes(entries)
    sections = [_legend(entries), _scores(entries, axes)]
    sections += (_differences(entries, index, axes) for index in range(1, len(entries)) if axes)
    return visible("\n\n".join("\n".join(section) for section in sections)) + "\n"


def _legend(entries: list[Entry]) -> Iterator[str]:
    for index, entry in enumerate(entries, 1):
        record, how = entry.record, "measured" if entry.protocol == "measured" else "self-reported"
        suite = f" on {record.suite}" if record and record.suite else ""
        size = count(len(record.seeds), "seed") if record else "from RSI-Bench"
        yield f"#{index}  {entry.path}: {entry.system}{suite}, {how}, {size}"


def _scores(entries: list[Entry], axes: list[str]) -> Iterator[str]:
    if not axes:
        yield "These runs have no measured axis in common."
        return
    rows = [["axis", *(f"#{index}" for index in range(1, len(entries) + 1))]]
    rows += ([axis, *(number(entry.scores[axis]) for entry in entries)] for axis in axes)
    means = (harmonic_mean(entry.scores[axis] for axis in axes) for entry in entries)
    yield from table([*rows, ["composite", *map(number, means)]], "<" + ">" * len(entries))
    known = dict.fromkeys([*NAMES, *(axis for entry in entries for axis in entry.scores)])
    yield "Each composite is made again over the shared axes, with equal weights."
    if left_out := [axis for axis in known if axis not in axes]:
        yield f"They are partial: without {', '.join(left_out)}."
    if len({(entry.protocol, entry.record and entry.record.suite) for entry in entries}) > 1:
        yield "Scores from different protocols or suites do not measure the same thing."


def _differences(entries: list[Entry], index: int, axes: list[str]) -> Iterator[str]:
    found = paired_differences(entries[0], entries[index], axes)
    if isinstance(found, str):
        yield f"#{index + 1} cannot be paired with #1: {found}."
        return
    header = [f"#{index + 1} less #1", *CONTRAST_COLUMNS]
    rows = ([axis, *contrast_cells(contrast)] for axis, contrast in found.items())
    yield from table([header, *rows], "<>>>>")
    yield "Differences are paired by seed, before scores are clipped to 0-1."
