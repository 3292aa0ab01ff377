"""One of Harbor's agents as a system, whose state is a folder of skills or memory.

It runs in the system's process, which holds the state and runs `learn`. It cannot read the tasks,
so it asks its job for each trial, and sends nothing but the state. See `job.harbor_trials`.
"""

import importlib.util
import json
import os
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pytest_rsibench.adapters.command import Command, CommandFailed
from pytest_rsibench.common import confinement, copy_imports, plain_data
from pytest_rsibench.common.concurrency import allowed
from pytest_rsibench.common.named_files import note_named_files
from pytest_rsibench.common.outages import AccessDenied
from pytest_rsibench.contract import Unavailable, spend
from pytest_rsibench.contract.errors import InputError, show


class Harbor(Command):
    """The factory behind `harbor(...)`. docs/harbor.md describes its arguments.

    The job reads `agent`, `model`, `options` and `environment` from the reference itself.
    """

    def __init__(
        self,
        seed: int,
        workdir: Path,
        agent: str,
        model: str | None = None,
        options: Mapping[str, Any] | None = None,
        state: str | None = None,
        learn: str | None = None,
        environment: str = "docker",
        version: Path | str | None = None,
    ) -> None:
        if not isinstance(state, str | None):
            raise InputError(f"state is {show(state)}. Give the path of a folder.")
        if version is None:
            if learn is None:
                raise InputError("Give `learn`, or compare folders of skills with --rsi-history.")
            # Training is that of a command, and `solve` below stands in for its program.
            super().__init__(seed, workdir, "true", learn=learn, state=state)
        elif copy_imports.current():
            if state is None:
                raise InputError("Give `state`: the folder of skills that each commit has.")
            self._state = confinement.current().project / state
        else:
            self._state = Path(version)
        if isinstance(version, str) or not self._state.is_dir():
            raise InputError(
                f"The state of a Harbor agent is a folder, and {state or version} is none. "
                "An empty folder stands for no skills."
            )
        self._packed_state()  # A link is refused before any trial is paid for.
        _note_source(agent)

    def solve(self, problem: Any) -> str:
        report = problem._ask("trial", self._packed_state())
        spend(tokens=report["tokens"], usd=report["usd"])
        if report["outage"]:
            raise (AccessDenied if report["denied"] else Unavailable)(report["error"])
        if report["crashed"]:
            raise CommandFailed(report["error"])
        return ""

    def _practise(self, practice: Any) -> str:
        """Have the agent try as many problems as the budget allows. Returns their JSON Lines."""
        problems, state = practice.problems[: practice.remaining], self._packed_state()
        folder = Path(tempfile.mkdtemp()).resolve()
        lines: list[str] = []
        # Asking for a few at a time gets each cost declared soon after it is known.
        for start in range(0, len(problems), allowed()):
            some = problems[start : start + allowed()]
            for problem, row in zip(some, practice._trials(some, state), strict=True):
                spend(tokens=row.pop("tokens"), usd=row.pop("usd"))
                if row["trajectory"] is not None:
                    path = folder / f"trajectory-{len(lines)}.json"
                    path.write_text(row["trajectory"], encoding="utf-8")
                    row["trajectory"] = str(path)
                lines.append(json.dumps({"input": problem.input, **row}) + "\n")
        return "".join(lines)

    def _packed_state(self) -> bytes:
        """Each file's content and whether it is a program, by its path. Dot files are left out."""
        files = {}
        for path in sorted(self._state.rglob("*")):
            place = path.relative_to(self._state)
            if any(part.startswith(".") for part in place.parts):
                continue
            if path.is_symlink():  # It could lead to a task's tests.
                raise InputError(f"The state holds the link {place}. Put a copy in its place.")
            if path.is_file():
                files[str(place)] = path.read_bytes(), os.access(path, os.X_OK)
        return plain_data.pack(files)


def _note_source(agent: object) -> None:
    """Count the file of an agent that is given by import path among the system's own files."""
    module, is_import_path, _ = str(agent).partition(":")
    with suppress(ImportError, ValueError):  # The job reports an agent that cannot be imported.
        spec = importlib.util.find_spec(module) if is_import_path else None
        if spec and spec.origin:
            note_named_files([spec.origin], confinement.current().project)
