"""Chooses what of a timeline the HTML page shows, so that the page's size has a bound."""

from dataclasses import dataclass
from typing import NamedTuple

from pytest_rsibench.stored_runs.changes import MOST_LINES, Change
from pytest_rsibench.stored_runs.timeline import Outcome, Step, Timeline

_MOST_CYCLES = 40
_MOST_PARTS = 20
"""The most changed parts that are shown for one cycle."""
_DIFF_CHARACTERS = 240_000
"""Shared equally by the cycles that are shown."""
MOST_UNFOLDED = 2000
"""Lines of one part's diff."""
_PROBLEMS_OF_A_CYCLE = 3
"""Fixed, and as many broken."""
_MOST_PROBLEMS = 50
"""Fixed, and as many broken."""
_MOST_BREAKS = 1000
"""Of all the versions of a history together. A command is given for the rest."""
_MOST_TASKS = 12
"""The most tasks that get a filter of their own."""
_MARKUP = 30
"""About how many characters of HTML a line of a diff takes, besides its text."""


class Diff(NamedTuple):
    part: str
    kind: str
    lines: list[str]
    folded: list[str]
    left_out: int


class ShownStep(NamedTuple):
    step: Step
    changes: list[Diff]
    outcomes: dict[str, tuple[list[Outcome], int]]
    """Some of the problems that this step fixed, and of those that it broke, with their number."""


@dataclass
class Details:
    timeline: Timeline
    entries: list[ShownStep]
    outcomes: dict[str, list[Outcome]]
    totals: dict[str, int]
    tasks: list[str]
    left_out: list[str]
    breaks: dict[int, tuple[list[Outcome], int]]
    """By the number of each version that broke problems: those shown, and how many there are."""


def choose(timeline: Timeline) -> Details:
    first, *steps = timeline.steps
    steps = [step for step in steps if not step.is_skipped]
    eventful = [step for step in steps if step.changed or step.cycle.faults]
    chosen = sorted(eventful, key=lambda step: -abs(step.gain or 0))[:_MOST_CYCLES]
    chosen.sort(key=lambda step: step.cycle.number)
    room = _DIFF_CHARACTERS // max(len(chosen), 1)
    entries = [
        ShownStep(
            step,
            _fitted(timeline.changes(step, whole=True), room),
            {
                kind: timeline.outcomes(fixed=kind == "fixed", most=_PROBLEMS_OF_A_CYCLE, step=step)
                for kind in ("fixed", "broken")
            },
        )
        for step in chosen
    ]
    found = {
        kind: timeline.outcomes(fixed=kind == "fixed", most=_MOST_PROBLEMS)
        for kind in ("fixed", "broken")
    }
    outcomes = {kind: shown for kind, (shown, _) in found.items()}
    totals = {kind: total for kind, (_, total) in found.items()}
    step_word = timeline.run.plan.kind.words.step
    missing = {
        f"{step_word}s with no change": len(steps) - len(eventful),
        f"{step_word}s that moved the score less": len(eventful) - len(chosen),
        "changed parts": sum(len(one.step.changed) - len(one.changes) for one in entries),
        "lines of diffs": sum(change.left_out for one in entries for change in one.changes),
        "problems whose score moved less": sum(totals.values()) - sum(map(len, outcomes.values())),
        "other seeds": len(timeline.run.plan.seeds) - 1,
    }
    left_out = [f"{what} ({total:,})" for what, total in missing.items() if total]
    tasks = sorted({outcome.task for some in outcomes.values() for outcome in some})
    return Details(
        timeline,
        [ShownStep(first, [], {}), *entries],
        outcomes,
        totals,
        tasks[:_MOST_TASKS],
        left_out,
        _breaks(timeline),
    )


def _breaks(timeline: Timeline) -> dict[int, tuple[list[Outcome], int]]:
    """The smaller breaks get their room first, so that one bad version hides no other's."""
    if timeline.run.plan.kind.trains:
        return {}
    totals = {}
    for step in timeline.steps:
        _, total = timeline.outcomes(fixed=False, most=0, step=step)
        if total:
            totals[step.cycle.number] = total
    found: dict[int, tuple[list[Outcome], int]] = {}
    room = _MOST_BREAKS
    for number in sorted(totals, key=totals.__getitem__):
        share = room // (len(totals) - len(found))
        found[number] = timeline.outcomes(fixed=False, most=share, step=timeline.steps[number])
        room -= min(share, totals[number])
    return dict(sorted(found.items()))


def _fitted(changes: list[Change], room: int) -> list[Diff]:
    """The start of every diff comes first. What is folded away gets the room that is left."""

    def take(lines: list[str]) -> list[str]:
        nonlocal room
        taken = []
        for line in lines:
            room -= len(line) + _MARKUP
            if room <= 0:
                break
            taken.append(line)
        return taken

    changes = changes[:_MOST_PARTS]
    starts = [take(change.lines[: MOST_LINES[change.kind]]) for change in changes]
    fitted = []
    for change, start in zip(changes, starts, strict=True):
        folded = take(change.lines[len(start) : MOST_UNFOLDED])
        left_out = len(change.lines) - len(start) - len(folded)
        fitted.append(Diff(change.part, change.kind, start, folded, left_out))
    return fitted
