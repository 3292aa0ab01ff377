"""What a command may read and write, under bubblewrap and under Landlock."""

import os
import shutil
import subprocess
import venv
from dataclasses import replace

import pytest

from pytest_rsibench.common import confinement, guards, views
from pytest_rsibench.contract.errors import InputError


@pytest.fixture(params=["bubblewrap", "bubblewrap with no overlay", "Landlock"])
def shell(request, tmp_path, monkeypatch):
    """Runs a script under one guard. $P is the project, which holds the hidden answers.csv."""
    guard = guards.GUARDS[request.param == "Landlock"]
    if guards.failure(guard):
        pytest.skip(f"needs {guard.name}")
    monkeypatch.setattr(guards, "first_working", lambda: guard)
    if "no overlay" in request.param:
        monkeypatch.setattr(guards, "failure", lambda guard, overlay: "too old")
    for name in ("project/answers.csv", "project/v1/a", "project/v2/a", "home/.tool/login"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name + "\n")
    (tmp_path / "work").mkdir()
    project = tmp_path / "project"
    monkeypatch.delenv(confinement.UNGUARDED, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("P", str(project))

    def run(script, *arguments, version=None, **changes):
        versions = (project / "v1", project / "v2")
        rules = confinement.Confinement(project, versions, (), (project / "answers.csv",))
        monkeypatch.setattr(confinement, "_current", replace(rules, versions=versions, **changes))
        words = ["sh", "-c", script, *map(str, arguments)]
        with (
            confinement.confined(words, tmp_path / "work", version=version) as launch,
            (tmp_path / "errors").open("w") as errors,
        ):
            done = subprocess.run(
                launch.words,
                cwd=tmp_path / "work",
                env=os.environ | launch.environment,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
            )
        return done.stdout.split(), launch.explained((tmp_path / "errors").read_text().strip())

    return run


def test_it_writes_its_own_places_and_cannot_read_the_answers(shell):
    assert shell("echo a > f; echo b > $TMPDIR/f; cat f $TMPDIR/f; echo c > /dev/stderr") == (
        ["a", "b"],
        "c",
    )
    output, errors = shell("cat $P/v1/a $P/answers.csv")
    assert (output, "The guard hides" in errors) == (["project/v1/a"], True)


def test_a_named_file_in_its_own_folder_stays_writable(shell, tmp_path):
    (tmp_path / "work/note").touch()
    assert shell('echo a > "$0"; cat note', tmp_path / "work/note") == (["a"], "")


def test_a_refused_write_names_the_option_that_allows_it(shell, tmp_path):
    file = tmp_path / "project/v1/a"
    assert f"pass --rsi-allow-write={file}." in shell("echo new > $P/v1/a")[1]
    assert shell("echo new > $P/v1/a; cat $P/v1/a", writable=(file,)) == (["new"], "")


def test_a_version_reads_only_itself_and_what_it_links_to(shell, tmp_path):
    (tmp_path / "project/v2/shared").write_text("shared")
    (tmp_path / "project/v1/link").symlink_to("../v2/shared")
    output, errors = shell("cat $P/v1/a $P/v2/a $P/v1/link", version=tmp_path / "project/v1")
    assert (output, "The guard hides" in errors) == (["project/v1/a", "shared"], True)


def test_each_command_has_its_own_home(shell, tmp_path):
    secret = tmp_path / "home/.tool/answers"
    secret.write_text("secret")
    script = "cat ~/.tool/* ~/.new/*; mkdir ~/.new; echo >> ~/.tool/login && echo y | tee ~/.new/f"
    for _ in range(2):
        assert shell(script, hidden=(secret,))[0] == ["home/.tool/login", "y"]
    assert (tmp_path / "home/.tool/login").read_text() == "home/.tool/login\n"


@pytest.mark.parametrize("place", ["project/.venv", "elsewhere"])
def test_a_virtual_environment_in_the_temporary_folder_runs(shell, tmp_path, place):
    venv.create(tmp_path / place, symlinks=True)
    (tmp_path / "link").symlink_to(place)
    for folder in (tmp_path / place, tmp_path / "link"):
        script = '"$0" -c "import sys; print(sys.prefix != sys.base_prefix)"'
        assert shell(script, folder / "bin/python") == (["True"], "")


def test_many_folders_take_few_rules_and_their_neighbours_stay_in_view(shell, tmp_path):
    project = tmp_path / "project"
    hidden = [project / f"t{n}" / name for n in range(50) for name in ("repo", "tests")]
    for folder in hidden:
        folder.mkdir(parents=True)
        (folder / "f").write_text("secret")
    (project / "v1/answers").write_text("secret")
    (project / "alias").symlink_to("v2/a")
    (project / "leak").symlink_to("t1/tests")
    hidden += [project / "v1/answers", project / "answers.csv"]
    assert len(views.rules_hiding(hidden, [project])) < 10
    script = "cat $P/t7/tests/f $P/answers.csv $P/leak/f $P/v1/* $P/alias"
    assert shell(script, hidden=tuple(hidden))[0] == ["project/v1/a", "project/v2/a"]


def test_a_guard_that_hides_nothing_is_not_used_and_commands_are_refused(monkeypatch):
    monkeypatch.setattr(guards, "GUARDS", [guards.Guard("open", lambda: True, lambda *_: [])])
    monkeypatch.setattr(guards, "first_working", guards.first_working.__wrapped__)
    monkeypatch.setattr(confinement, "_current", None)
    monkeypatch.delenv(confinement.UNGUARDED, raising=False)
    with pytest.raises(InputError, match=r"open: it let a hidden file be read.*UNGUARDED=1"):
        confinement.guard()
    monkeypatch.setenv(confinement.UNGUARDED, "1")
    assert confinement.guard() is None


def test_bubblewrap_is_told_to_pass_on_gpus(tmp_path, monkeypatch):
    for name in ("nvidia0", "kfd", "sda"):
        (tmp_path / name).touch()
    monkeypatch.setattr(guards, "_DEVICES", tmp_path)
    words = guards.GUARDS[0].prefix(views.View(tmp_path), tmp_path)
    passed = [str(tmp_path / name) in words for name in ("nvidia0", "kfd", "sda")]
    assert passed == [True, True, False]


@pytest.mark.parametrize("unguarded", ["", "1"])
def test_a_run_hides_a_bare_history_and_other_versions_or_says_it_is_unguarded(
    run, project, tmp_path_factory, monkeypatch, unguarded
):
    if not confinement.is_available() or not shutil.which("git"):
        pytest.skip("needs a guard and git")
    monkeypatch.setenv(confinement.UNGUARDED, unguarded)
    bare = project.path / "bare"
    (bare / "worktrees/main").mkdir(parents=True)
    (bare / "worktrees/main/commondir").write_text("../..\n")
    (bare / "object").write_text("yes\n")
    (project.path / ".git").write_text(f"gitdir: {bare}/worktrees/main\n")
    (project.path / "rows.csv").write_text("input,expected\na,yes\nb,yes\n")
    (project.path / "old.sh").write_text("cat $1/bare/object; true # yes")
    (project.path / "new.sh").write_text("grep -o yes $1/old.sh; true")
    done = run(
        '--rsi-system=command(solve="sh {version} {project}")',
        *("--rsi-suite=rows.csv", "--rsi-history=old.sh", "--rsi-history=new.sh"),
    )
    scores = [arm["score"] for arm in done.record["arms"].values()]
    assert scores == [int(bool(unguarded))] * 2, done.text
    assert ("The commands ran unguarded." in " ".join(done.text.split())) == bool(unguarded)
