"""Makes a suite from a table of inputs and expected answers.

These are called when a job loads the suite: by the user's code, or for a data file that
--rsi-suite names.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from pytest_rsibench.contract import Suite, Task
from pytest_rsibench.contract.errors import InputError, show
from pytest_rsibench.suites._data.assembly import Division, assemble
from pytest_rsibench.suites._data.columns import Names, Sheet, Source, check_names, read_sheet
from pytest_rsibench.suites._data.examples import Screening, split_named
from pytest_rsibench.suites._data.inspect_tasks import from_inspect
from pytest_rsibench.suites._data.scoring import Scorer, Scoring
from pytest_rsibench.tables import SeveralTables, read_rows, read_table

__all__ = ["from_file", "from_inspect", "from_rows"]

_File = str | os.PathLike[str]


def from_file(
    path: _File,
    *,
    scorer: str | Scorer | None = None,
    input: str | Sequence[str] | None = None,
    expected: str | None = None,
    task: str | Literal[False] | None = None,
    split: str | Literal[False] | None = None,
    group: str | None = None,
    files: str | None = None,
    hidden: str | None = None,
    solution: str | None = None,
    test: _File | None = None,
    validation: _File | None = None,
    shifted: _File | None = None,
    columns: Sequence[str] | None = None,
    table: str | None = None,
    encoding: str | None = None,
    heldout: float = 0.3,
    seed: int = 0,
    conflicts: str = "refuse",
    invalid: str = "refuse",
    tolerance: float = 0.0,
    decimal: str | None = None,
    name: str | None = None,
    goal_task: Callable[[Any], Task] | None = None,
    cycles: int = Suite.cycles,
    budget: int = Suite.budget,
    problems: int = Suite.problems,
    reveal: bool = True,
) -> Suite:
    """A suite with one problem for each row of a CSV, TSV, JSON, Parquet or Excel file.

    `scorer` is "exact" (the default), "text", "answer", "number", "numeric", "math", "choice",
    "tests", "command:" and a command, or a function of (answer, expected) that returns 0 to 1.
    `files`, `hidden` and `solution` name columns of folders.
    `input`, `expected`, `task` and `split` name the columns; several for `input` give a dict.
    `test`, `validation` and `shifted` are files for those splits, beside `path`.
    With no split at all, `seed` picks the share `heldout` of each task's rows.
    `invalid="drop"` leaves out the rows that cannot be used. `goal_task` turns a goal
    into a task, as for `Suite`. docs/data-suites.md has the rest.
    """
    path = Path(path)
    source = Source(path, _given(locals(), from_file))
    names: Names = {"input": input, "expected": expected, "task": task, "split": split}
    names = {**names, "group": group, "files": files, "hidden": hidden, "solution": solution}
    scoring, screening = Scoring(scorer, tolerance, decimal, source), Screening(invalid, source)
    sizes = _suite_arguments(cycles, budget, problems, reveal, goal_task)
    division = Division(heldout, seed, conflicts, sizes)
    check_names(names)
    is_names = isinstance(columns, list | tuple) and all(isinstance(n, str) for n in columns)
    if columns is not None and not is_names:
        raise InputError(f"columns is {show(columns)}. Give a list with a name for each column.")
    for option in ("test", "validation", "shifted", "table", "encoding"):
        given = source.arguments.get(option)
        if not isinstance(given, str | os.PathLike | None):
            raise InputError(f"{option} is {show(given)}. Give its name as text.")
    others = {"heldout": test, "validation": validation, "shifted": shifted}
    paths = {part: _beside(path, Path(file)) for part, file in others.items() if file is not None}

    def sheet(file: Path, part: str | None, split: str) -> Sheet:
        read = partial(read_table, file, encoding=encoding, names=columns, part=part)
        return _sheet(read, names, scoring, split)

    try:
        is_training = test is not None or validation is not None
        sheets = [sheet(path, table, "train" if is_training else "")]
        sheets += (sheet(file, table, part) for part, file in paths.items())
    except SeveralTables as several:
        if paths or not all(map(split_named, several.parts)):
            raise InputError(
                f"{several} Name one, as in {source.reference(table=several.parts[0])}"
            ) from None
        sheets = [sheet(path, part, split_named(part)) for part in several.parts]
    return assemble(sheets, scoring, screening, division, name, [path, *paths.values()])


def from_rows(
    rows: Any,
    *,
    scorer: str | Scorer | None = None,
    input: str | Sequence[str] | None = None,
    expected: str | None = None,
    task: str | Literal[False] | None = None,
    split: str | Literal[False] | None = None,
    group: str | None = None,
    files: str | None = None,
    hidden: str | None = None,
    solution: str | None = None,
    heldout: float = 0.3,
    seed: int = 0,
    conflicts: str = "refuse",
    invalid: str = "refuse",
    tolerance: float = 0.0,
    decimal: str | None = None,
    name: str | None = None,
    goal_task: Callable[[Any], Task] | None = None,
    cycles: int = Suite.cycles,
    budget: int = Suite.budget,
    problems: int = Suite.problems,
    reveal: bool = True,
) -> Suite:
    """As `from_file`, for a list of dicts, a DataFrame or a Hugging Face dataset.

    `rows` may also map the names of splits to such rows, as a DatasetDict does.
    """
    source = Source(None, _given(locals(), from_rows))
    names: Names = {"input": input, "expected": expected, "task": task, "split": split}
    names = {**names, "group": group, "files": files, "hidden": hidden, "solution": solution}
    scoring, screening = Scoring(scorer, tolerance, decimal, source), Screening(invalid, source)
    sizes = _suite_arguments(cycles, budget, problems, reveal, goal_task)
    check_names(names)
    parts = rows if isinstance(rows, Mapping) else {"": rows}
    unknown = [part for part in parts if part and not split_named(part)]
    if unknown:
        raise InputError(
            f"rows has the key {show(unknown[0])}, which is no split. Give a list of dicts, or "
            "rows under train, test, validation and shifted."
        )
    sheets = [
        _sheet(
            partial(read_rows, some, f"rows[{part!r}]" if part else "rows"),
            names,
            scoring,
            split_named(part) if len(parts) > 1 else "",
        )
        for part, some in parts.items()
    ]
    return assemble(sheets, scoring, screening, Division(heldout, seed, conflicts, sizes), name, [])


def _suite_arguments(
    cycles: int, budget: int, problems: int, reveal: bool, goal_task: object
) -> dict[str, object]:
    """The arguments that go to `Suite` unchanged."""
    if goal_task is not None and not callable(goal_task):
        raise InputError(
            f"goal_task is {show(goal_task)}, not a function from a goal to a task. Give it in a "
            "module of your own, as suite = from_file(..., goal_task=function), and name that as "
            "--rsi-suite=module:suite."
        )
    sizes = {"cycles": cycles, "budget": budget, "problems": problems}
    return {**sizes, "reveal": reveal, "goal_task": goal_task}


def _sheet(read: Any, names: Names, scoring: Scoring, split: str) -> Sheet:
    """Read one table's examples. If `split` is given, all of its rows belong to that split."""
    if split and names["split"]:
        raise InputError("The splits are given both apart and by a column. Leave out `split`.")
    names = {**names, "split": False} if split else names
    sheet = read_sheet(read, names, scoring.source, choosing=scoring.scorer == "choice")
    return replace(sheet, split=split)


def _given(values: Mapping[str, object], function: Any) -> dict[str, object]:
    defaults = function.__kwdefaults__
    given = {name: values[name] for name in defaults if values[name] is not defaults[name]}
    return {name: list(x) if isinstance(x, tuple) else x for name, x in given.items()}


def _beside(first: Path, other: Path) -> Path:
    beside = first.parent / other.expanduser()
    return beside if beside.exists() or not other.exists() else other
