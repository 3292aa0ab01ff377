"""What a system gets in a problem's folder, and what is scored of what it leaves there."""

import hashlib
import pickle
import subprocess

import pytest

from pytest_rsibench.cli import main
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


@pytest.fixture
def examine(project, run):
    def examine(ending, *options):
        rows = ["input,repo,tests"]
        for name in "ab":
            for folder in ("repo", "tests"):
                (project.path / name / folder).mkdir(parents=True)
            (project.path / name / "repo/value").write_text(f"wrong {name}")
            (project.path / name / "tests/check.sh").write_text("grep right value")
            rows.append(f"Mend {name},{name}/repo,{name}/tests")
        (project.path / "tasks.csv").write_text("\n".join(rows))
        (project.path / "old.sh").write_text("true")
        (project.path / "new.sh").write_text(f"echo right > value; {ending}")
        done = run(
            "--rsi-system=command(solve='sh {version}')",
            f"--rsi-suite={SUITE}",
            *("--rsi-history=old.sh", "--rsi-history=new.sh", "--rsi-axes=none", "--rsi-seeds=1"),
            *options,
        )
        assert done.code == 0, done.text
        assert done.record["arms"]["system"]["score"] == 1, done.text
        return done

    return examine


def test_work_is_scored_after_a_failing_exit_and_can_be_scored_again(examine, capsys):
    assert "exited with status 7" in examine("exit 7").text
    capsys.readouterr()
    main(["rescore", "latest", f"--suite={SUITE.replace('sh check', 'sh ./check')}"])
    assert "1.000" in capsys.readouterr().out


def test_a_folder_too_large_to_store_is_scored(examine, project):
    examine(r"head -c 20000000 /dev/zero > big; printf '\377'")
    assert all(path.stat().st_size < 2**20 for path in project.path.rglob("*") if path.is_file())


@pytest.mark.slow
@pytest.mark.parametrize("concurrency", [1, 2])
def test_work_is_scored_after_a_timeout(examine, concurrency):
    done = examine("sleep 60", "--rsi-timeout=2", f"--rsi-concurrency={concurrency}")
    assert "took over 2 s" in done.text
