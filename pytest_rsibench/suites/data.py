"""Makes a suite from a table of inputs and expected answers.

`from_file` is called when a job loads the suite: by the user's code, or for a data file that
--rsi-suite names.
"""

import hashlib
import json
import math
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pytest_rsibench.contract import Suite
from pytest_rsibench.contract.errors import InputError, is_unicode, show, suggest
from pytest_rsibench.contract.suite import SPLITS
from pytest_rsibench.tables import (
    Column,
    Table,
    is_number,
    label,
    numbers,
    read_table,
    refuse,
)

__all__ = ["from_file"]

_Scorer = Callable[[Any, Any], float]

_COLUMNS: dict[str, Column] = {
    "input": ("input", "question", "prompt", "problem"),
    "expected": (
        *("expected", "expected answer", "expected output"),
        *("answer", "target", "label", "output"),
    ),
    "task": "task",
    "split": "split",
}
_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("heldout", "holdout", "test", "testing"), "heldout"),
    **dict.fromkeys(("shifted", "shift"), "shifted"),
}
_MARKS = {None: None, "point": ".", "comma": ","}
_PLAIN_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


@dataclass(frozen=True)
class _Example:
    line: int
    key: str
    """The input in a form that is the same however it was saved."""
    input: Any
    expected: Any
    task: str
    split: str


@dataclass(frozen=True)
class _Rows:
    name: str
    rows: tuple[tuple[Any, Any], ...] = field(repr=False)
    scorer: _Scorer

    @property
    def distinct_problems(self) -> int:
        return len(self.rows)

    def generate(self, index: int) -> tuple[Any, Any]:
        return self.rows[index]

    def evaluate(self, answer: Any, expected: Any) -> float:
        return self.scorer(answer, expected)


def from_file(
    path: str | os.PathLike[str],
    *,
    scorer: str | _Scorer | None = None,
    input: str | None = None,
    expected: str | None = None,
    task: str | None = None,
    split: str | None = None,
    heldout: float = 0.3,
    seed: int = 0,
    tolerance: float = 0.0,
    decimal: str | None = None,
    name: str | None = None,
    cycles: int = Suite.cycles,
    budget: int = Suite.budget,
    problems: int = Suite.problems,
    reveal: bool = True,
) -> Suite:
    """A suite with one problem for each row of a CSV, TSV or JSON Lines file.

    `scorer` is "exact" (the default), "numeric", or a function of (answer, expected) that returns
    0 to 1. `tolerance` and `decimal` ("point" or "comma") are the numeric scorer's. `input`,
    `expected`, `task` and `split` name the columns. Without a split column, `seed` picks the share
    `heldout` of each task's rows.
    """
    judge = _choose_scorer(scorer, tolerance, decimal)
    if not isinstance(heldout, int | float | np.number) or not 0 < heldout < 1:
        raise InputError(f"heldout is {show(heldout)}. Give a share between 0 and 1, such as 0.3.")
    table = _read(Path(path), {"input": input, "expected": expected, "task": task, "split": split})
    _refuse_total(table)
    examples = _distinct(table.path, _examples(table, _answers(table, scorer, decimal)))
    if not examples[0].split:
        examples = _split(examples, heldout, seed)
    tasks = {part: _tasks(examples, part, judge) for part in SPLITS}
    for part in ("train", "heldout"):
        if not tasks[part]:
            raise InputError(
                f"{table.path} has no {part} row. Mark some rows {part!r} in a split column, or "
                "leave that column out and give a task two or more different inputs."
            )
    kind = "custom" if callable(scorer) else scorer or "exact"
    return Suite(
        name or f"{table.path.name}:{kind}",
        tasks["train"],
        tasks["heldout"],
        shifted=tasks["shifted"],
        cycles=cycles,
        budget=budget,
        problems=problems,
        reveal=reveal,
        files=[table.path],
    )


def _read(path: Path, given: dict[str, str | None]) -> Table:
    """The table, with its cells under the names of `_COLUMNS`."""
    for role, name in given.items():
        if not isinstance(name, str | None):
            raise InputError(f"{role} is {show(name)}. Give the name of one column.")
    columns = {role: given[role] or usual for role, usual in _COLUMNS.items()}
    names = {role: given[role] or role for role in columns}
    if label(names["input"]) == label(names["expected"]):
        raise InputError(f"input and expected are both the column {names['input']!r}. Name two.")
    # A column that was named for one role is no synonym for another.
    taken = set(map(label, given.values()))
    for role, column in columns.items():
        if not isinstance(column, str):
            columns[role] = (role, *(other for other in column[1:] if other not in taken))
    optional = [role for role in ("task", "split") if not given[role]]
    required = [column for role, column in columns.items() if role not in optional]
    table = read_table(path, required, [role for role in optional if role not in taken])
    names = {role: "" if role in optional and role in taken else names[role] for role in names}
    rows = (
        replace(row, cells={role: row.cells.get(name) for role, name in names.items()})
        for row in table.rows
    )
    return replace(table, rows=tuple(rows))


def _refuse_total(table: Table) -> None:
    """Refuse a last row that looks like a spreadsheet's total, which would become a problem."""
    last = table.rows[-1]
    named = label(last.cells["input"]).rstrip(":") in ("total", "totals", "grand total")
    if named and not table.typed and all(is_number(row.cells["expected"]) for row in table.rows):
        fault = f"line {last.line}: {show(last.cells['input'])} looks like a total"
        refuse(table.path, [fault], "Remove the row or, if it is a problem, move it up.")


def _answers(table: Table, scorer: object, decimal: str | None) -> Sequence[object]:
    if scorer == "numeric":
        option = 'decimal="point" or decimal="comma" in pytest_rsibench.suites.data.from_file'
        return numbers(table, "expected", decimal=_MARKS[decimal], option=option)
    cells = [_value(table, row.cells["expected"]) for row in table.rows]
    if scorer is None and all(map(is_number, cells)):
        faults = [
            f"line {row.line}: expected is {show(cell)}, which may be text or a number"
            for row, cell in zip(table.rows, cells, strict=True)
            if isinstance(cell, str) and not _PLAIN_NUMBER.fullmatch(cell)
        ]
        file = table.path.name
        refuse(table.path, faults, f"Name the scorer, as in {file}:numeric or {file}:exact.")
    return cells


def _value(table: Table, cell: object) -> object:
    return _tidy(cell) if isinstance(cell, str) and not table.typed else cell


def _tidy(text: str) -> str:
    """Normalize what saving a file may change: padding, line endings, spaces and accents."""
    text = text.replace("\xa0", " ")
    return unicodedata.normalize("NFC", re.sub(r"\r\n?", "\n", text)).strip()


def _text(value: object) -> str:
    if isinstance(value, str):
        return _tidy(value)
    return json.dumps(value, sort_keys=True, ensure_ascii=False)


def _examples(table: Table, answers: Sequence[object]) -> list[_Example]:
    used = [
        role
        for role in _COLUMNS
        if role in ("input", "expected") or any(label(row.cells[role]) for row in table.rows)
    ]
    empty = [
        f"line {row.line}: {role} is empty"
        for row in table.rows
        for role in used
        if not label(row.cells[role])
    ]
    refuse(table.path, empty, "Fill in each, or remove the row.")
    garbled = [
        f"line {row.line}: task is {show(row.cells['task'])}, with a lone surrogate"
        for row in table.rows
        if not is_unicode(label(row.cells["task"]))
    ]
    refuse(table.path, garbled, "That is half of a character. Complete it, or remove it.")
    examples, unknown = [], []
    for row, answer in zip(table.rows, answers, strict=True):
        given, word = _value(table, row.cells["input"]), label(row.cells["split"])
        split = _SPLITS.get(re.sub("[ _-]", "", word), "")
        if word and not split:
            unknown.append(f"line {row.line}: split is {show(row.cells['split'])}")
        task = label(row.cells["task"])
        examples.append(_Example(row.line, _text(given), given, answer, task, split))
    refuse(table.path, unknown, "Write train, heldout (or test) or shifted.")
    return examples


def _distinct(path: Path, examples: Iterable[_Example]) -> list[_Example]:
    """One example per input, sorted so that the order of the file's rows does not matter."""
    firsts: dict[str, _Example] = {}
    faults = []
    for example in examples:
        first = firsts.setdefault(example.key, example)
        for role in ("split", "task", "expected"):
            one, other = getattr(first, role), getattr(example, role)
            if _text(one) != _text(other):
                faults.append(
                    f"lines {first.line} and {example.line}: the input {show(example.input)} is "
                    f"in both, with {role} {show(one)} and {show(other)}"
                )
                break
    refuse(path, faults, "The system sees only the input, so keep one row for each.")
    return [firsts[key] for key in sorted(firsts)]


def _by_task(examples: Iterable[_Example]) -> list[tuple[str, list[_Example]]]:
    groups = defaultdict(list)
    for example in examples:
        groups[example.task].append(example)
    return sorted(groups.items())


def _split(examples: Iterable[_Example], share: float, seed: int) -> list[_Example]:
    def lot(example: _Example) -> bytes:
        return hashlib.sha256(json.dumps([int(seed), example.key]).encode()).digest()

    placed = []
    for _, group in _by_task(examples):
        count = min(max(round(share * len(group)), 1), len(group) - 1)
        for rank, example in enumerate(sorted(group, key=lot)):
            placed.append(replace(example, split="heldout" if rank < count else "train"))
    return placed


def _tasks(examples: Iterable[_Example], split: str, scorer: _Scorer) -> list[_Rows]:
    return [
        _Rows(
            f"{task}-{split}" if task else split,
            tuple((example.input, example.expected) for example in group),
            scorer,
        )
        for task, group in _by_task(example for example in examples if example.split == split)
    ]


def _choose_scorer(scorer: object, tolerance: float, decimal: str | None) -> _Scorer:
    if decimal not in _MARKS:
        raise InputError(f'decimal is {show(decimal)}. Write "point" or "comma".')
    if not isinstance(tolerance, int | float | np.number) or not 0 <= tolerance < math.inf:
        raise InputError(f"tolerance is {show(tolerance)}. Give a number of 0 or more.")
    if scorer == "numeric":
        return partial(_numeric, tolerance=tolerance)
    if tolerance or decimal:
        raise InputError('tolerance and decimal are for numbers. Add scorer="numeric".')
    if callable(scorer):
        return scorer
    if scorer in (None, "exact"):
        return _exact
    raise InputError(
        f"There is no scorer {show(scorer)}. {suggest(str(scorer), ['exact', 'numeric'])} "
        "Give one of your own, as a function, to pytest_rsibench.suites.data.from_file."
    )


def _exact(answer: Any, expected: Any) -> float:
    answer = _as_json(answer)
    if isinstance(answer, str) == isinstance(expected, str):
        return float(
            _text(answer) == _text(expected) if isinstance(answer, str) else answer == expected
        )
    # A CSV cell has no type, and a language model answers in text.
    text, value = (answer, expected) if isinstance(answer, str) else (expected, answer)
    text = _tidy(text)
    try:
        return float(json.loads(text.lower() if isinstance(value, bool) else text) == value)
    except ValueError:
        return float(bool(_PLAIN_NUMBER.fullmatch(text)) and float(text) == value)


def _as_json(answer: Any) -> Any:
    if isinstance(answer, np.ndarray | np.generic):
        return answer.tolist()
    if isinstance(answer, list | tuple):
        return [_as_json(item) for item in answer]
    if isinstance(answer, dict):
        return {key: _as_json(item) for key, item in answer.items()}
    return answer


def _numeric(answer: Any, expected: float, *, tolerance: float) -> float:
    # The 1e-12 covers rounding, and is small enough to tell large whole numbers apart.
    return float(math.isclose(float(answer), expected, rel_tol=1e-12, abs_tol=tolerance + 1e-12))
