"""Divides examples into splits and tasks."""

import hashlib
import inspect
import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pytest_rsibench.contract.errors import InputError, show
from pytest_rsibench.contract.suite import takes_input
from pytest_rsibench.suites._data.examples import VALIDATION, Example
from pytest_rsibench.suites._data.plain import canonical
from pytest_rsibench.suites._data.readings import Reader, ReadingScorer


@dataclass(frozen=True)
class Rows:
    name: str
    rows: tuple[tuple[Any, Any], ...] = field(repr=False)
    scorer: Callable[..., Any]
    scorer_takes_input: bool
    folders: tuple[tuple[Path | None, Path | None], ...] = field(default=(), repr=False)
    _groups: tuple[str, ...] = field(default=(), repr=False)

    @property
    def _read(self) -> Reader | None:
        return self.scorer.read if isinstance(self.scorer, ReadingScorer) else None

    @property
    def _has_folders(self) -> bool:
        return bool(self.folders)

    def _folders_of(self, index: int) -> tuple[Path | None, Path | None]:
        return self.folders[index]

    @property
    def distinct_problems(self) -> int:
        return len(self.rows)

    def generate(self, index: int) -> tuple[Any, Any]:
        return self.rows[index]

    def evaluate(
        self, answer: Any, expected: Any, input: Any = None, folder: Path | None = None
    ) -> Any:
        more = {"input": input} if self.scorer_takes_input else {}
        if folder is not None and "folder" in inspect.signature(self.scorer).parameters:
            more["folder"] = folder
        return self.scorer(answer, expected, **more)


def settle_validation(examples: list[Example]) -> tuple[list[Example], str | None]:
    """Validation rows are held out if no others are. Returns a notice on what became of them."""
    counts = Counter(example.split for example in examples)
    if not counts[VALIDATION]:
        return examples, None
    rows = f"The {counts[VALIDATION]:,} validation rows"
    if counts["heldout"]:
        kept = [example for example in examples if example.split != VALIDATION]
        return kept, f"{rows} are left out, since there is a test split."
    moved = [e._replace(split="heldout") if e.split == VALIDATION else e for e in examples]
    return moved, f"{rows} are held out, since there is no test split."


def distinct(examples: Iterable[Example]) -> tuple[list[Example], dict[str, str]]:
    """One example per input, and for each input that two rows disagree on, how.

    They are sorted, so that the order of the file's rows does not matter.
    """
    firsts: dict[str, Example] = {}
    conflicts: dict[str, str] = {}
    for example in examples:
        if (first := firsts.setdefault(example.key, example)) is example:
            continue
        for role in ("split", "task", "expected"):
            one, other = getattr(first, role), getattr(example, role)
            if canonical(one) != canonical(other):
                conflicts.setdefault(
                    example.key,
                    f"{_places(first, example)}: the input {show(example.input)} is in both, "
                    f"with {role} {show(one)} and {show(other)}",
                )
    return [firsts[key] for key in sorted(firsts) if key not in conflicts], conflicts


def hold_out(examples: Iterable[Example], share: float, seed: int) -> list[Example]:
    """Divide each task's rows. The rows of a group go together, whatever their tasks."""

    def unit_of(example: Example) -> tuple[str, ...]:
        return ("group", example.group) if example.group else (example.key,)

    def lot(example: Example) -> bytes:
        return hashlib.sha256(json.dumps([int(seed), *unit_of(example)]).encode()).digest()

    placed: list[Example] = []
    splits: dict[tuple[str, ...], str] = {}
    for _, some in _by_task(examples):
        in_order = sorted(some, key=lot)
        units = dict.fromkeys(map(unit_of, in_order))
        count = min(max(round(share * len(units)), 1), len(units) - 1)
        for rank, unit in enumerate(units):
            splits.setdefault(unit, "heldout" if rank < count else "train")
        placed += (example._replace(split=splits[unit_of(example)]) for example in in_order)
    return placed


def refuse_divided_groups(examples: Iterable[Example]) -> None:
    firsts: dict[str, Example] = {}
    for example in (example for example in examples if example.group):
        first = firsts.setdefault(example.group, example)
        if first.split != example.split:
            raise InputError(
                f"{_places(first, example)}: the group {show(example.group)} is in both "
                f"{first.split} and {example.split}. Keep each group in one split, or have the "
                "rows divided anew with split=False."
            )


def tasks_of(examples: Sequence[Example], split: str, scorer: Callable[..., Any]) -> list[Rows]:
    return [
        Rows(
            f"{task}-{split}" if task else split,
            tuple((example.input, example.expected) for example in group),
            scorer,
            takes_input(scorer),
            tuple(one.folders for one in group) if any(any(one.folders) for one in group) else (),
            tuple(one.group for one in group) if any(one.group for one in group) else (),
        )
        for task, group in _by_task(example for example in examples if example.split == split)
    ]


def all_held_out(examples: Sequence[Example], scorer: Callable[..., Any]) -> list[Rows]:
    ordered = sorted(examples, key=lambda example: example.key)
    return tasks_of([example._replace(split="heldout") for example in ordered], "heldout", scorer)


def _by_task(examples: Iterable[Example]) -> list[tuple[str, list[Example]]]:
    groups = defaultdict(list)
    for example in examples:
        groups[example.task].append(example)
    return sorted(groups.items())


def _places(one: Example, other: Example) -> str:
    if one.table and other.table and one.table is not other.table:
        return " and ".join(
            f"{e.table.path} {e.table.unit} {e.line}" for e in (one, other) if e.table
        )
    return f"{one.table.unit if one.table else 'sample'}s {one.line} and {other.line}"
