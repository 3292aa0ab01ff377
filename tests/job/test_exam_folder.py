"""What a system gets in a problem's folder, and what is scored of what it leaves there."""

import hashlib
import pickle
import subprocess

import pytest

from pytest_rsibench.common import folders
from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.problems.drawing import draw
from pytest_rsibench.problems.identity import inputs_id
from pytest_rsibench.suites._data.tasks import Rows

SUITE = 'tasks.csv(files="repo", hidden="tests", scorer="command:sh check.sh")'


def git(folder, *words):
    command = ["git", "-c", "user.name=a", "-c", "user.email=a@example.org", *words]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    return done.stdout.strip()


@pytest.fixture
def repo(tmp_path):
    folder = tmp_path / "repo"
    folder.mkdir()
    (folder / "value").write_text("wrong")
    git(folder, "init", "-b", "main")
    git(folder, "add", ".")
    git(folder, "commit", "-m", "start")
    git(folder, "tag", "-a", "v1", "-m", "v1")
    git(folder, "checkout", "-b", "later")
    (folder / "value").write_text("right")
    git(folder, "commit", "-am", "fix")
    git(folder, "tag", "v2")
    git(folder, "checkout", "main")
    git(folder, "gc")
    return folder


@pytest.mark.parametrize("kind", ["branch", "detached", "worktree"])
def test_only_the_checked_out_history_is_given(repo, tmp_path, kind):
    fix = git(repo, "rev-parse", "later:value")
    if kind == "detached":
        git(repo, "checkout", "--detach")
    if kind == "worktree":
        git(repo, "worktree", "add", "../other")
        repo = tmp_path / "other"
    files = folders.for_system(repo)
    assert pickle.dumps(files) == pickle.dumps(folders.for_system(repo))
    copy = folders.new_folder(files, tmp_path)
    assert git(copy, "log", "--all", "--format=%s") == "start"
    assert (git(copy, "describe"), git(copy, "status", "--porcelain")) == ("v1", "")
    assert fix not in git(copy, "cat-file", "--batch-all-objects", "--batch-check")


def test_a_solution_in_the_history_is_refused(repo):
    (repo / ".meta").mkdir()
    (repo / ".meta/example.py").write_text("right")
    git(repo, "add", ".")
    git(repo, "commit", "-m", "solution")
    with pytest.raises(InputError, match=r"holds \.meta/"):
        folders.for_system(repo)


def test_the_folder_is_given_whole_without_meta_and_keeps_its_id(tmp_path):
    folder = tmp_path / "task"
    for name in ("empty", ".meta"):
        (folder / name).mkdir(parents=True)
    (folder / ".meta/example").write_text("right")
    (folder / "key").write_text("private")
    (folder / "key").chmod(0o400)
    problem = draw(Rows("t", (("q", "a"),), max, False, ((folder, None),)), 0)
    copy = folders.new_folder(folders.attached(problem.input), tmp_path)
    assert sorted(path.name for path in copy.iterdir()) == ["empty", "key"]
    assert (copy / "key").stat().st_mode & 0o777 == 0o600

    # This is the input from which stored runs made their ids.
    files = {".meta/example": (False, b"right"), "key": (False, b"private")}
    stored = folders.attach(folders.detach(problem.input)[0], files)
    assert inputs_id([problem]) == hashlib.blake2b(stored, digest_size=8).hexdigest()
