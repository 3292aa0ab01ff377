"""An axis, and what a check records for one."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from pytest_rsibench.contract.errors import InputError, check_unicode, show
from pytest_rsibench.option_table import WEIGHT

RESERVED = ("all", "composite", "evaluator", "protocol", "improves", "compounds", "recursive")

Details = TypeVar("Details", bound=Struct)
Item = TypeVar("Item")


@dataclass(frozen=True)
class Axis:
    """An axis, for `pytest_rsi_axes`."""

    name: str
    title: str = ""
    """A word or two for the reports."""
    weight: float = 1.0
    """The axis's weight in the composite, unless `--rsi-weight` gives another."""

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not re.fullmatch(r"\w[\w.-]*", self.name):
            raise InputError(
                f"An axis cannot be named {show(self.name)}. Use letters, digits, _, - and ."
            )
        check_unicode(str(self.title), "The axis's title")
        if self.name in RESERVED:
            raise InputError(f"The name {self.name!r} is taken. Give the axis another.")
        if not isinstance(self.weight, Real) or not WEIGHT.allows(self.weight):
            raise InputError(
                f"Axis {self.name!r}: the weight must be {WEIGHT.rule}, not {self.weight!r}."
            )


class Asked(Struct, frozen=True):
    """How each row of a check was asked. `assess` uses this up, so no record holds it."""

    indices: list[int]
    """Each row's index in its task."""
    groups: list[str] = []
    """Each row's group, if the suite has groups. A group's rows become one."""
    places: list[int] = []
    """Each row's place in the order of the exam. Only a contrast has these."""
    is_compared: bool = False
    """Whether the rows are plain differences, of which some may be left out."""
    is_batched: bool = False
    is_shared: bool = False
    """Whether seeds share the first state's answers, so that a problem is asked of it once."""


class Cells(Struct, frozen=True, omit_defaults=True):
    """A check's figures by problem. The lists are parallel, and a column's total is the figure."""

    tasks: list[str]
    problems: list[str | None]
    """Content hashes. Null stands for all of a task's problems that the run drew only once."""
    draws: list[int]
    columns: dict[str, list[float]]
    is_binary: bool = False
    """Whether every score behind them is 0 or 1."""
    left_out: list[str] = []
    """Why each row is no part of the figure, or "" if it is. The list is empty if all rows are."""
    crashed: list[bool] = []
    """Whether a side crashed on each row. The list is empty if none did."""
    turns: list[int] = []
    """The turn in which each row was asked, if one history's sides took turns."""
    asked: Asked | None = None

    def kept_rows(self) -> list[int]:
        rows = range(len(self.tasks))
        return [row for row in rows if not self.left_out[row]] if self.left_out else list(rows)

    def total(self, column: str) -> float:
        figures = self.columns[column]
        return math.fsum(figures[row] for row in self.kept_rows())

    def merged(self, problems: Sequence[str | None], *, as_one_draw: bool = False) -> "Cells":
        """Name the rows so, and add up those of one task and name that are alike in all else."""
        groups: dict[tuple[object, ...], list[int]] = {}
        marks = [some for some in (self.left_out, self.crashed, self.turns) if some]
        for row, key in enumerate(zip(self.tasks, problems, *marks, strict=True)):
            groups.setdefault(key, []).append(row)
        merged = list(groups.values())

        def firsts(values: Sequence[Item]) -> list[Item]:
            return [values[rows[0]] for rows in merged] if values else []

        return Cells(
            tasks=firsts(self.tasks),
            problems=firsts(problems),
            draws=[1 if as_one_draw else sum(self.draws[row] for row in rows) for rows in merged],
            columns={
                name: [math.fsum(column[row] for row in rows) for rows in merged]
                for name, column in self.columns.items()
            },
            is_binary=self.is_binary,
            left_out=firsts(self.left_out),
            crashed=firsts(self.crashed),
            turns=firsts(self.turns),
        )


class Curve(Struct):
    """The details of a check that follows one task's score through training."""

    cycles: list[int]
    curve: list[float]


@dataclass(frozen=True)
class Reading:
    """The figures that one check found, without its id, seed or task."""

    value: float | None
    out_of: float = 1.0
    details: Struct | dict[str, Any] = field(default_factory=dict)
    """A built-in check gives these as a type of its own, and a user's check as a dict."""
    reason: str | None = None
    controls: dict[str, "Reading"] = field(default_factory=dict)
    cells: Cells | None = None
    counts: dict[str, int] = field(default_factory=dict)
    problem_limit: int | None = None
    """How many of each task's problems were examined, if the run may stop before the last."""
    second_tests: Mapping[str, Callable[[], "Reading"]] = field(default_factory=dict)
    """For a claim: each test of its second phase, by name. Calling one carries it out."""
    second_training: Mapping[str, Callable[[], None]] = field(default_factory=dict)
    """For each of those tests: what does the training that it needs, and none of its exams."""
    second_readings: Mapping[str, "Reading"] = field(default_factory=dict)
    """What those tests found, if they were carried out."""

    def measurements(
        self, topic: str, check: str, seed: int | None, task: str | None
    ) -> list["Measurement"]:
        """These figures as the record keeps them, and then those of each second test."""
        found = [self._measurement(topic, check, seed, task)]
        for name, reading in self.second_readings.items():
            found += reading.measurements(f"{topic}:{name}", check, seed, task)
        return found

    def _measurement(
        self, topic: str, check: str, seed: int | None, task: str | None
    ) -> "Measurement":
        return Measurement(
            axis=topic,
            value=None if self.value is None else float(self.value),
            out_of=float(self.out_of),
            seed=seed,
            task=task,
            check=check,
            details=self._plain_details(),
            controls={
                name: (float(theirs.value), float(theirs.out_of))
                for name, theirs in self.controls.items()
                if theirs.value is not None
            },
            reason=self.reason,
            cells=self._cells_with_controls(),
            counts=self.counts,
            second_tests=list(self.second_tests),
        )

    def _plain_details(self) -> dict[str, Any]:
        details = _as_json(self.details)
        for name, control in self.controls.items():
            if isinstance(control.details, Curve):
                details[_curve_key(name)] = control.details.curve
        if self.problem_limit:
            details["problem_limit"] = self.problem_limit
        return details

    def _cells_with_controls(self) -> Cells | None:
        if (cells := self.cells) is None:
            return None
        theirs = {
            f"{column} of {name}": control.cells.columns[column]
            for name, control in self.controls.items()
            if control.cells and control.cells.problems == cells.problems
            for column in ("value", "out_of")
            if "value" in control.cells.columns
        }
        return msgspec.structs.replace(cells, columns=cells.columns | theirs)


def not_measured(reason: str) -> Reading:
    return Reading(None, reason=reason)


def left_out(why: str) -> Reading:
    """The reading of a second test that cannot apply at this seed. The claim does without it."""
    return Reading(None, details={"left_out": why})


class Measurement(Struct, frozen=True, kw_only=True):
    """One check's raw figures. An axis is the sum of the values over the sum of `out_of`."""

    axis: str
    """The axis's name, or `contrast:NAME` for the difference between two arms."""
    value: float | None
    """None if there was nothing to measure, and for `smd`, which no one seed decides."""
    out_of: float = 1.0
    seed: int | None = None
    task: str | None = None
    check: str = ""
    """The test's id."""
    details: dict[str, Any] = {}
    controls: dict[str, tuple[float, float]] = {}
    """Each control's (value, out_of) in the same check."""
    reason: str | None = None
    """Why there was nothing to measure."""
    cells: Cells | None = None
    counts: dict[str, int] = {}
    """How many of its problems each rule of credit applied to."""
    second_tests: list[str] = []
    """The tests that its claim must also pass. Each has measurements of its own, as `axis:NAME`."""

    def __post_init__(self) -> None:
        if not math.isfinite(self.value or 0) or not 0 <= self.out_of < math.inf:
            raise InputError(
                f"Cannot record {self.value} out of {self.out_of} for {self.axis!r}. "
                "Both must be finite, and out_of cannot be negative."
            )

    def with_cells(self, cells: Cells) -> "Measurement":
        """The measurement with these cells, and with the totals of their rows that are kept."""
        value, out_of = cells.total("value"), cells.total("out_of")
        return msgspec.structs.replace(self, cells=cells, value=value, out_of=out_of)

    def details_as(self, kind: type[Details]) -> Details:
        """The details of a built-in check, as the type that the check gave them in."""
        return msgspec.convert(self.details, kind)

    def curve_of(self, arm: str) -> list[float] | None:
        """An arm's curve in this check, or None if the check did not follow that arm."""
        return self.details.get(_curve_key(arm))

    @property
    def why_left_out(self) -> str | None:
        """For a second test: why it does not apply at this seed."""
        return self.details.get("left_out")

    @property
    def problem_limit(self) -> int | None:
        return self.details.get("problem_limit")


def _curve_key(arm: str) -> str:
    return "curve" if arm == "system" else f"curve of {arm}"


def _as_json(details: Struct | dict[str, Any]) -> dict[str, Any]:
    def plain(value: Any) -> object:
        if not hasattr(value, "tolist"):
            raise InputError(f"rsi_score cannot put {show(value)} in a JSON record.")
        return value.tolist()

    try:
        return msgspec.json.decode(msgspec.json.encode(details, enc_hook=plain), type=dict)
    except (TypeError, UnicodeError) as error:
        raise InputError(
            f"rsi_score cannot put {show(details)} in a JSON record: {error}"
        ) from None
