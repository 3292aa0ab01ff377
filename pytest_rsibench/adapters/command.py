"""Any program as a system: its state is a file or a folder, and its methods are commands.

It runs in the system's process. While the command `modify` runs, it also answers that command's
calls of `pytest-rsibench practice`.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from pytest_rsibench.adapters._terminal import shown_text
from pytest_rsibench.common import confinement, copy_imports
from pytest_rsibench.common.command_lines import CommandLine, Finished
from pytest_rsibench.common.concurrency import allowed
from pytest_rsibench.common.named_files import note_named_files
from pytest_rsibench.common.notices import notify
from pytest_rsibench.common.outage_texts import outage_line, patterns_in
from pytest_rsibench.common.outages import retry_on_of_process
from pytest_rsibench.common.secrets import without_secrets
from pytest_rsibench.contract import Practice, Problem, child_requests
from pytest_rsibench.contract.errors import InputError, Unavailable, show

__all__ = ["command"]

_PLACEHOLDERS = ("project", "state", "version", "seed")
_State = str | os.PathLike[str] | Mapping[str, str | os.PathLike[str]] | None


def command(
    solve: str,
    *,
    learn: str | None = None,
    modify: str | None = None,
    state: _State = None,
    levels: Mapping[str, int] | None = None,
) -> Callable[..., Any]:
    """The factory of a system that is a program.

    `solve` gets a problem on standard input, and prints its answer. `learn` gets JSON Lines of what
    `solve` did in practice, and edits `{state}`. In its place, `modify` runs a search of its own
    through `pytest-rsibench practice`. `state` is the project's file or folder to start from, or a
    dict of them by part, whose `levels` are given apart. docs/commands.md has the rest.
    """
    return partial(Command, solve=solve, learn=learn, modify=modify, state=state, levels=levels)


class CommandFailed(Exception):
    """A command did not end well. Its text has the end of both of the command's streams."""


class Command:
    _is_command = True

    def __init__(
        self,
        seed: int,
        workdir: Path,
        solve: str,
        learn: str | None = None,
        modify: str | None = None,
        state: _State = None,
        levels: Mapping[str, int] | None = None,
        version: Path | str | None = None,
    ) -> None:
        texts = {"solve": solve, "learn": learn, "modify": modify}
        self._lines = {
            role: CommandLine(role, text, _PLACEHOLDERS)
            for role, text in texts.items()
            if text is not None or role == "solve"
        }
        project = confinement.current().project
        self._check_roles(version, has_state=state is not None)
        _check_guard()
        self._practice_solves = "per problem" if learn is not None else None
        self.levels, self._folder = levels, workdir / "state"
        self._parts = _copy_first_state(state, project, self._folder)
        is_one_part = not isinstance(state, Mapping)
        self._state = self._parts["state"] if is_one_part else self._folder
        self._values = {"project": project, "state": self._state, "version": version, "seed": seed}
        copy = copy_imports.current()
        if copy:
            self._lines["solve"].check_revision(self._values, copy)
        for line in self._lines.values():
            line.check_program(self._values)
            note_named_files(line.words(self._values), project)

    def solve(self, problem: Problem) -> str:
        given = problem.input if isinstance(problem.input, str) else _as_json(problem.input)
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary:
            scratch = Path(temporary).resolve()
            # Copying in Python would have the guard check each file, and hold up other threads.
            subprocess.run(["cp", "-pPR", self._folder, scratch / "state"], check=True)
            (scratch / "work").mkdir()
            state = scratch / "state" / self._state.relative_to(self._folder)
            output = self._run(
                "solve",
                given,
                problem.folder or scratch / "work",
                self._values | {"state": state},
                writable=scratch,
                environment={"PYTEST_RSIBENCH_PROBLEM_SEED": str(problem.seed)},
            )
        try:
            # Where the work is in a folder, what is printed is a log, and may hold any bytes.
            text = output.decode(errors="replace" if problem.folder else "strict")
            return shown_text(text).removesuffix("\n")
        except UnicodeDecodeError:
            raise CommandFailed(f"solve printed {show(output)}, which is not UTF-8 text") from None

    def modify(self, practice: Practice) -> None:
        if "learn" in self._lines:
            self._train("learn", self._practise(practice), practice)
        else:
            with _serving_practice(practice):
                self._train("modify", "", practice)

    def get_state(self) -> dict[str, Path]:
        return dict(self._parts)

    def set_state(self, state: Mapping[str, Path]) -> None:
        """The plugin has already put the files back in their places."""

    def _practise(self, practice: Practice) -> str:
        """Have `solve` try as many problems as the budget can score. Returns their JSON Lines."""

        def attempt(problem: Problem) -> str | CommandFailed:
            try:
                return self.solve(problem)
            except CommandFailed as failure:
                return failure

        problems = practice.problems[: practice.remaining]
        with ThreadPoolExecutor(allowed()) as threads:
            answers = list(threads.map(attempt, problems))
        lines = []
        for problem, answer in zip(problems, answers, strict=True):
            if isinstance(answer, str):
                score, text = practice.feedback(problem, answer)
                row = {"answer": answer, "score": score, "feedback": text}
            elif problem.folder:
                score, text = practice.feedback(problem, "")
                row = {"answer": None, "score": score, "feedback": f"{answer}\n{text}".strip()}
            else:
                row = {"answer": None, "score": 0.0, "feedback": str(answer)}
            lines.append(_as_json({"input": problem.input, **row}) + "\n")
        return "".join(lines)

    def _train(self, role: str, given: str, practice: Practice) -> None:
        scratch = Path(tempfile.gettempdir()).resolve()
        environment = {"PYTEST_RSIBENCH_CYCLE": str(practice.cycle)}
        output = self._run(role, given, self._folder.parent, self._values, scratch, environment)
        print(output.decode(errors="replace")[-4000:], end="")

    def _run(
        self,
        role: str,
        given: str,
        folder: Path,
        values: Mapping[str, object],
        writable: Path,
        environment: Mapping[str, str],
    ) -> bytes:
        note_named_files(self._lines[role].words(values), confinement.current().project)
        # `pytest-rsibench` is found even if its environment was never activated.
        path = f"{os.environ.get('PATH', '')}:{Path(sys.executable).parent}"
        done = self._lines[role].run(
            values,
            given.encode(errors="replace"),
            folder,
            writable=[writable],
            environment={**environment, "PATH": path},
        )
        if done.errors:
            print(done.errors, file=sys.stderr)
        if done.stopped:
            raise CommandFailed(f"{role} {done.stopped}, and was ended")
        # A `modify` may pass on the status by which `pytest-rsibench practice` ended its budget.
        failed = done.status != 0 and (role, done.status) != ("modify", 3)
        _check_for_outage(role, given, done, failed)
        if failed:
            raise CommandFailed(f"{role} exited with status {done.status}: {_both_streams(done)}")
        return done.output

    def _check_roles(self, version: Path | str | None, has_state: bool) -> None:
        if version is None and any("version" in line.uses for line in self._lines.values()):
            raise InputError("{version} is a version of --rsi-history. Add that, or leave it out.")
        uses = self._lines["solve"].uses
        if copy_imports.current():
            # With no `state`, {state} is an empty folder in every version.
            if not uses & {"project", "version"} and not ("state" in uses and has_state):
                raise InputError(
                    "solve names none of {project}, {version} and {state} (with `state` given), so "
                    "every commit would run the same program. Name the commit's own, as in "
                    "{project}/bin/agent, or sh -c 'cd {project} && python -m agent'."
                )
        elif version is not None and "version" not in uses:
            raise InputError("solve has no {version}, so every version would be the same. Add it.")
        if version is None and len(self._lines) != 2:
            raise InputError(
                "Give exactly one of `learn` and `modify`. To compare versions with `solve` alone, "
                "use --rsi-history."
            )


def _check_guard() -> None:
    if "subprocess" in confinement.current().forbid:
        raise InputError("A command is a subprocess. Leave out --rsi-forbid=subprocess.")
    if confinement.guard() is None:
        notify("unguarded")


def _check_for_outage(role: str, given: str, done: Finished, failed: bool) -> None:
    """Raise Unavailable if what the command printed says that its service was."""
    output = _end_of_output(done)
    # Training has no answer to print, so its silence is no failure.
    failed = failed or (role == "solve" and not output.strip())
    patterns = patterns_in(retry_on_of_process())
    line = outage_line(patterns, given, output, done.errors, failed=failed)
    if line:
        raise Unavailable(f"{role} printed: {line}")


def _both_streams(done: Finished) -> str:
    """The ends of a command's streams, short enough for one fault's message."""
    output = _end_of_output(done).strip()
    if not output:
        return done.errors[-400:]
    if not done.errors:
        return f"standard output: {output[-400:]}"
    return f"{done.errors[-240:]}\nstandard output: {output[-180:]}"


def _end_of_output(done: Finished) -> str:
    return without_secrets(shown_text(done.output[-16_000:].decode(errors="replace")))


def _copy_first_state(state: _State, project: Path, folder: Path) -> dict[str, Path]:
    """Copy each part below `folder`, and return where it is."""
    folder.mkdir()
    if state is None:
        return {"state": folder}
    parts = {}
    for name, given in (state if isinstance(state, Mapping) else {"state": state}).items():
        if not isinstance(given, str | os.PathLike) or not (project / given).exists():
            raise InputError(f"The state {show(given)} is no file or folder in {project}.")
        if Path(str(name)).name != name:
            raise InputError(f"The part {show(name)} cannot be a file's name. Rename it.")
        source = (project / given).resolve()
        copy = copy_imports.current()
        if copy and copy.is_in_working_tree(source):
            raise InputError(
                f"The state {source} is the working tree's, so every commit would get the same "
                "one. Give its path from the project's root."
            )
        parts[name] = folder / (name if isinstance(state, Mapping) else source.name)
        if source.is_dir():
            shutil.copytree(source, parts[name], symlinks=True)
        else:
            shutil.copy2(source, parts[name])
    return parts


def _as_json(value: Any) -> str:
    def plain(other: Any) -> object:
        return other.tolist() if hasattr(other, "tolist") else str(other)

    return json.dumps(value, ensure_ascii=False, default=plain)


@contextmanager
def _serving_practice(practice: Practice) -> Iterator[None]:
    child_requests.handlers["practice"] = _PracticeRequests(practice).answer
    try:
        yield
    finally:
        del child_requests.handlers["practice"]


class _PracticeRequests:
    """Answers `pytest-rsibench practice` during one cycle.

    A problem's id is its position among those that the cycle has been given.
    """

    def __init__(self, practice: Practice) -> None:
        self._practice = practice
        self._problems = list(practice.problems)
        self._adding = threading.Lock()

    def answer(self, action: str, number: int | None, text: str) -> str:
        return _as_json(self._result(action, number, text))

    def _result(self, action: str, number: int | None, text: str) -> object:
        practice = self._practice
        if action == "problems":
            return self._listed(practice.problems, 0)
        if action == "remaining":
            return practice.remaining
        if action == "propose":
            problems = practice.propose(json.loads(text))
            with self._adding:
                self._problems += problems
                return self._listed(problems, len(self._problems) - len(problems))
        if number is None or number not in range(len(self._problems)):
            raise InputError(f"There is no problem {number}. Give an id from `practice problems`.")
        problem = self._problems[number]
        if action == "score":
            return practice.score(problem, text)
        if action == "feedback":
            return practice.feedback(problem, text)._asdict()
        if action == "query":
            return problem.query(json.loads(text))
        return practice.expected(problem)

    def _listed(self, problems: Sequence[Problem], first: int) -> list[dict[str, object]]:
        listed = []
        for number, problem in enumerate(problems, first):
            entry = {"id": number, "input": problem.input, "seed": problem.seed}
            if problem.folder:
                entry["folder"] = str(problem.folder)
            listed.append(entry)
        return listed
