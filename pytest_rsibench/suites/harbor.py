"""Makes a suite from a folder of Harbor tasks. A job calls it when it loads the suite.

It only reads the folders, and so needs no Harbor. `job.harbor_trials` runs each trial, and the
answer that is scored here is that trial's report, never what a system returned.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from pytest_rsibench.common.failures import NoScore, printable
from pytest_rsibench.common.junit_reports import cause_in
from pytest_rsibench.contract import Feedback, Suite
from pytest_rsibench.contract.errors import InputError, show, suggest
from pytest_rsibench.contract.pretest import Pretest
from pytest_rsibench.contract.suite import SPLITS, DataFacts
from pytest_rsibench.suites._data.assembly import Division
from pytest_rsibench.suites._data.examples import Example
from pytest_rsibench.suites._data.row_folders import files_in
from pytest_rsibench.suites._data.tasks import hold_out

__all__ = ["from_harbor"]

_Report = Mapping[str, Any]


def from_harbor(
    path: str | os.PathLike[str],
    *,
    reward: str | None = None,
    heldout: float = 0.3,
    seed: int = 0,
    cycles: int = Suite.cycles,
    budget: int = Suite.budget,
    problems: int = Suite.problems,
) -> Suite:
    """A suite with one problem for each Harbor task in a folder.

    `train/`, `heldout/` and `shifted/` in it are the splits. Without them, `seed` picks the share
    `heldout` of the tasks. `reward` names the reward to use, if the verifier gives several.
    """
    root = Path(path).resolve()
    division = Division(heldout, seed, "refuse", {})
    if not isinstance(reward, str | None):
        raise InputError(f"reward is {show(reward)}. Give its name as text.")
    split = {name: _tasks_in(root / name) for name in SPLITS}
    undivided = _tasks_in(root)
    if undivided and any(split.values()):
        raise InputError(f"{undivided[0]} is in no split. Move it into train/ or heldout/.")
    if undivided:
        rows = [Example(folder.name, folder, None, "", "") for folder in undivided]
        for row in hold_out(rows, division.heldout, division.seed):
            split[row.split].append(row.input)
    if not split["train"] or not split["heldout"]:
        raise InputError(
            f"{root} is no suite. It needs two or more Harbor tasks, which are folders with a "
            "task.toml, either directly in it or in both train/ and heldout/."
        )
    tasks = {name: _as_task(name, folders, reward) for name, folders in split.items()}
    every = [folder for folders in split.values() for folder in folders]
    return Suite(
        printable(root.name),
        tasks["train"],
        tasks["heldout"],
        shifted=tasks["shifted"],
        cycles=cycles,
        budget=budget,
        problems=problems,
        files=files_in(every),
        _folders=tuple(every),
        _data=DataFacts(rows={name: len(some) for name, some in split.items() if some}),
        _every_row=partial(_as_task, "heldout", undivided, reward) if undivided else None,
    )


def _tasks_in(folder: Path) -> list[Path]:
    tasks = []
    for child in sorted(folder.iterdir()) if folder.is_dir() else ():
        if (child / "task.toml").is_file():
            tasks.append(child.resolve())
        elif (child / "instruction.md").is_file():
            raise InputError(f"The Harbor task {child} has no task.toml. Add one.")
    return tasks


def _as_task(name: str, folders: Sequence[Path], reward: str | None) -> list[Any]:
    return [HarborTasks(name, tuple(folders), reward)] if folders else []


@dataclass(frozen=True)
class HarborTasks:
    """The Harbor tasks of one split. A problem's expected answer is its folder's name."""

    name: str
    folders: tuple[Path, ...] = field(repr=False)
    reward: str | None
    _needs_pretests = True

    @property
    def distinct_problems(self) -> int:
        return len(self.folders)

    def generate(self, index: int) -> tuple[str, str]:
        folder = self.folders[index]
        files = [*folder.glob("instruction.md"), *sorted(folder.glob("steps/*/instruction.md"))]
        if not files:
            raise InputError(f"The Harbor task {folder} has no instruction.md. Add one.")
        texts = [file.read_text(encoding="utf-8", errors="replace") for file in files]
        return "\n".join(texts), folder.name

    def evaluate(self, report: Any, expected: str) -> Feedback:
        if not isinstance(report, Mapping):
            raise TypeError("a Harbor task is solved only by a trial of the system harbor(...)")
        if report["unscored"]:
            raise NoScore(report["error"])
        text = f"{report['output']}\n{report['error']}".strip()
        return Feedback(self._reward(report["rewards"], expected), text)

    def _reward(self, rewards: Mapping[str, float], task: str) -> float:
        if not rewards:
            return 0.0  # The agent reached a limit of its own, and left nothing to verify.
        if self.reward is None and len(rewards) > 1:
            raise InputError(
                f"The verifier of {task} gives several rewards: {', '.join(rewards)}. Name one "
                f"after the suite's folder, as in tasks/(reward={next(iter(rewards))!r})."
            )
        name = self.reward or next(iter(rewards))
        if name not in rewards:
            raise InputError(f"{task} has no reward {name!r}. {suggest(name, rewards)}")
        if not 0 <= rewards[name] <= 1:
            raise InputError(f"{task} gave the reward {rewards[name]}. It must be from 0 to 1.")
        return rewards[name]

    def _harbor_folder(self, expected: str) -> Path:
        return next(folder for folder in self.folders if folder.name == expected)

    def _pretest(self, index: int, run: Callable[[Path, str], _Report]) -> Pretest:
        """`run` gives the report of a trial of this folder by the agent of that name."""
        folder = self.folders[index]
        found = partial(Pretest, self.name, index, folder.name)
        if self._reward(run(folder, "nop")["rewards"], folder.name) == 1:
            return found("passes untouched")
        if not (folder / "solution").is_dir() and not any(folder.glob("steps/*/solution")):
            return found()
        report = run(folder, "oracle")
        if self._reward(report["rewards"], folder.name) < 1:
            return found("fails with its solution", report["error"] or cause_in(report["output"]))
        return found()

    def _after_pretests(self, found: Mapping[int, Pretest]) -> "HarborTasks":
        flawed = {pretest.name for pretest in found.values() if pretest.flaw}
        return replace(self, folders=tuple(one for one in self.folders if one.name not in flawed))
