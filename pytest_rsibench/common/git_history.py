"""Makes a `.git` that holds only the checked-out commit's history. `folders` calls it, in a job.

A task's repository often has the fix in a later commit, which another branch, a stash, the reflog
or a stray object would give away. So the new `.git` is built from nothing, and not pruned.
"""

import os
import shutil
import subprocess
from pathlib import Path

from pytest_rsibench.contract.errors import InputError

_KEPT_SETTINGS = r"^(user\.(name|email)|core\.(autocrlf|eol|filemode|ignorecase|symlinks))$"
_KEPT_FILES = ("shallow", "info/exclude", "info/attributes")


def copy_history(source: Path, target: Path, withheld: str) -> None:
    """Build `target` from the `.git` at `source`. The same source gives the same bytes.

    Tags within the history are kept, since builds take their version from them. Raises InputError
    if git cannot read the source, or if a commit holds the folder `withheld`.
    """
    if not shutil.which("git"):
        raise InputError(f"{source} needs git, to leave out later commits. Install git.")
    hashing = _git(source, "rev-parse", "--show-object-format")
    common = source.parent / _git(source, "rev-parse", "--git-common-dir")
    branch = _git(source, "symbolic-ref", "-q", "HEAD", may_find_nothing=True)
    commit = _git(source, "rev-parse", "-q", "--verify", "HEAD", may_find_nothing=True)

    _git(target, "init", "-q", "--template=", f"--object-format={hashing}")
    _git(target, "config", "core.bare", "false")
    _git(target, "config", "--unset", "core.worktree", may_find_nothing=True)
    settings = _git(source, "config", "--get-regexp", _KEPT_SETTINGS, may_find_nothing=True)
    for setting in settings.splitlines():
        name, _, value = setting.partition(" ")
        _git(target, "config", name, value or "true")
    for name in _KEPT_FILES:
        if (common / name).is_file():
            (target / name).parent.mkdir(exist_ok=True)
            shutil.copyfile(common / name, target / name)
    (target / "HEAD").write_text(f"ref: {branch}\n" if branch else f"{commit}\n")
    if not commit:
        return

    if _git(source, "rev-list", "-1", "--full-history", commit, "--", f":(top){withheld}"):
        raise InputError(
            f"The history in {source} holds {withheld}/, which the system must not see. "
            "Remove that folder from the commits, or remove .git."
        )
    form = "--format=%(objectname) %(refname)"
    refs = _git(source, "for-each-ref", form, f"--merged={commit}", "refs/tags").splitlines()
    wanted = [commit, *(ref.split()[0] for ref in refs)]
    if branch:
        refs.append(f"{commit} {branch}")
    (target / "packed-refs").write_text("".join(f"{ref}\n" for ref in refs))
    # With several threads, the pack would differ from one time to the next.
    packing = ("pack-objects", "-q", "--revs", "--threads=1", "--stdout")
    pack = _output(source, packing, "".join(f"{name}\n" for name in wanted).encode())
    _output(target, ("index-pack", "--stdin"), pack)
    _git(target, "read-tree", commit)


def _git(folder: Path, *words: str, may_find_nothing: bool = False) -> str:
    return os.fsdecode(_output(folder, words, b"", may_find_nothing)).strip()


def _output(
    folder: Path, words: tuple[str, ...], given: bytes, may_find_nothing: bool = False
) -> bytes:
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    environment |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    done = subprocess.run(
        ["git", "--no-replace-objects", f"--git-dir={folder}", *words],
        input=given,
        capture_output=True,
        cwd=folder.parent,
        env=environment,
    )
    if done.returncode and not (may_find_nothing and not done.stderr):
        error = done.stderr.decode(errors="replace").strip()
        raise InputError(f"git cannot use {folder} ({error}). Mend it, or remove it.")
    return done.stdout
