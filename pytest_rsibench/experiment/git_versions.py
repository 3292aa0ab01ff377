"""Copies revisions of a git repository to temporary folders, for `--rsi-history=git:...`.

It runs in the main process, and only reads the repository: its work tree, index and branches are
never touched.
"""

import atexit
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.plan.versions import Tree

WORKING_TREE = "."
_FETCH = (
    "Fetch the whole history, with `git fetch --unshallow` or, in GitHub Actions, fetch-depth: 0."
)


class Repository:
    def __init__(self, folder: Path) -> None:
        self._top = folder
        top = self._git("rev-parse", "--show-toplevel")
        if top is None:
            raise InputError(
                f"--rsi-history names a git revision, but {folder} is in no git repository. Start "
                "pytest in one, or name the versions' files."
            )
        self._top = Path(top).resolve()

    def revisions(self, text: str) -> list[tuple[str, str]]:
        """The name and commit of each version that `REV`, `A..B` or `.` stands for."""
        if text == WORKING_TREE:
            return [("the working tree", WORKING_TREE)]
        if ".." not in text:
            return [(text, self._commit(text))]
        first, _, last = (part or "HEAD" for part in text.partition(".."))
        start, end = self._commit(first), self._commit(last)
        if self._git("merge-base", start, end) is None:
            remedy = _FETCH if self._is_shallow() else "Name each by itself."
            raise InputError(f"--rsi-history: no commits lead from {first} to {last}. {remedy}")
        later = (
            self._git("rev-list", "--first-parent", "--reverse", f"{start}..{end}") or ""
        ).split()
        named = [(last if commit == end else commit[:8], commit) for commit in later]
        return [(first, start), *named]

    def copy(self, commit: str, leave_out: Path) -> Tree:
        """`leave_out` is the folder of runs, which is no part of the working tree's version."""
        folder = Path(tempfile.mkdtemp(prefix="rsibench-version-")).resolve()
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        tree = folder / "tree"
        tree.mkdir()
        if commit == WORKING_TREE:
            self._copy_working_tree(tree, leave_out)
            return Tree(self._top, tree)
        # `git archive` would leave out the files that are marked export-ignore.
        index = {"GIT_INDEX_FILE": str(folder / "index")}
        for command in (["read-tree", commit], ["checkout-index", "--all", f"--prefix={tree}/"]):
            if self._git(*command, **index) is None:
                raise InputError(f"--rsi-history: git could not copy the commit {commit}. {_FETCH}")
        return Tree(self._top, tree)

    def _copy_working_tree(self, target: Path, leave_out: Path) -> None:
        listed = self._git("ls-files", "-z", "--cached", "--others", "--exclude-standard") or ""
        for name in set(filter(None, listed.split("\0"))):
            source = self._top / name
            is_wanted = "__pycache__" not in source.parts and not source.is_relative_to(leave_out)
            if is_wanted and (source.is_file() or source.is_symlink()):
                (target / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(source, target / name, follow_symlinks=False)

    def _commit(self, revision: str) -> str:
        commit = self._git("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
        if commit is None and self._is_shallow():
            raise InputError(
                f"--rsi-history: this clone is shallow, and lacks {revision!r}. {_FETCH}"
            )
        if commit is None:
            raise InputError(
                f"--rsi-history: git knows no revision {revision!r}. Check the name; a branch that "
                "is not checked out may be origin/NAME."
            )
        return commit

    def _is_shallow(self) -> bool:
        return self._git("rev-parse", "--is-shallow-repository") == "true"

    def _git(self, *arguments: str, **environment: str) -> str | None:
        """What git prints, or None if it fails."""
        try:
            done = subprocess.run(
                ["git", *arguments],
                cwd=self._top,
                env=os.environ | environment,
                capture_output=True,
            )
        except FileNotFoundError:
            raise InputError("--rsi-history=git:... needs the program git. Install it.") from None
        return os.fsdecode(done.stdout).removesuffix("\n") if done.returncode == 0 else None
