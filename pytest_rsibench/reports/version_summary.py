"""Says which version to ship, and makes a row for each version, in the main process.

The HTML page and the Markdown summary call it. Scores come from the record. Costs and the counts of
fixed and broken problems need the run's timeline, and are those that `show` prints.
"""

from typing import NamedTuple

from pytest_rsibench.record.schema import Record
from pytest_rsibench.reports import phrases, version_table
from pytest_rsibench.stats.paired import TIE
from pytest_rsibench.stored_runs.timeline import Timeline


class Row(NamedTuple):
    number: int
    label: str
    figures: dict[str, str]
    """By the title of the column."""
    note: str


def rows(record: Record, timeline: Timeline | None = None) -> list[Row]:
    """A row for each version that was examined, oldest first. A void run has none."""
    notes = {}
    best = record.best_version
    if best and best.number is not None and not _outscoring_best(record):
        notes = dict.fromkeys(best.ties, "ties with the best") | {best.number: "best"}
    labels = dict(enumerate(record.version_labels))
    found: list[Row] = []
    scores = _scores(record)
    for number, score in scores.items():
        figures = {"score": phrases.number(score), "change": phrases.ABSENT}
        remarks = [notes.get(number, "")]
        if found:
            previous = found[-1].number
            figures["change"] = phrases.number(score - scores[previous], "+")
            if number > previous + 1:
                remarks.append(f"after {phrases.count(number - previous - 1, 'skipped version')}")
        if timeline:
            figures |= dict.fromkeys(["fixed", "broke", "cost"], phrases.ABSENT)
        if timeline and number < len(timeline.steps):
            *_, fixed, broke, cost, lower = version_table.cells(
                timeline, timeline.steps[number], ""
            )
            figures |= {"fixed": fixed, "broke": broke, "cost": cost}
            remarks.append(lower)
        label = labels.get(number, f"version {number}")
        found.append(Row(number, label, figures, "; ".join(filter(None, remarks))))
    if all(row.figures.get("cost") == phrases.ABSENT for row in found):
        for row in found:
            del row.figures["cost"]
    return found


def advice(record: Record) -> str:
    """Which version to ship, which tie with it, and why. It is empty if there is no verdict."""
    choice = _choice(record)
    if choice and not all(gate.passed for gate in record.gates):
        return f"{choice} This goes by scores alone: read the failed gates before you ship."
    return choice


def _choice(record: Record) -> str:
    scores = _scores(record)
    if not scores or record.stopped:
        return ""
    names, best = dict(enumerate(record.version_names)), record.best_version
    if best is None:
        return _advice_on_two(record) if len(scores) == 2 else ""
    higher = _outscoring_best(record)
    if higher:
        return (
            f"This run does not settle which version to ship. {higher} has the highest score in "
            f"the table, but {best.name} ranks first on the "
            f"{phrases.count(best.chosen_on, 'problem')} that were used to choose."
        )
    why = phrases.best_version(record)
    if best.number is None:
        return why
    if best.number == 0:
        return f"Keep {names[0]}. {why}"
    if 0 in best.ties:
        return f"No version is shown to be better than the first, {names[0]}. {why}"
    if best.ties:
        return f"Ship {best.name}, or one that ties with it if that costs or breaks less. {why}"
    return f"Ship {best.name}. {why}"


def _advice_on_two(record: Record) -> str:
    first, last = record.version_names[0], record.version_names[-1]
    claim = record.claims.get("improves")
    if claim is None or claim.verdict == "not measured":
        return ""
    if claim.verdict == "supported":
        return f"Ship {last}: it is shown to be better than {first}."
    if claim.verdict == "contradicted":
        return f"Keep {first}: {last} is shown to be worse."
    return f"This run does not settle whether to ship {last} or keep {first}."


def _scores(record: Record) -> dict[int, float]:
    arm = record.arms.get("system")
    if not record.version_names or record.why_void or arm is None:
        return {}
    return dict(zip(arm.cycles, arm.curve, strict=True))


def _outscoring_best(record: Record) -> str:
    """The version with the table's highest score, if that is more than the best version's.

    The best is chosen without leaked or unscored problems, and before scoring 4 on only a third.
    """
    best, scores = record.best_version, _scores(record)
    if best is None or not scores:
        return ""
    names = record.version_names
    number = names.index(best.name) if best.number is None else best.number
    top = max(scores, key=scores.__getitem__)
    if number in scores and top < len(names) and scores[top] > scores[number] + TIE:
        return names[top]
    return ""
