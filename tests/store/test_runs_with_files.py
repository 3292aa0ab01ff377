"""Whole runs of systems that keep their state in files."""

import pytest
from scripted.filers import MIB

from pytest_rsibench.cli import main

pytestmark = pytest.mark.slow

SIZE = "--rsi-seeds=2", "--rsi-cycles=2", "--rsi-axes=none", "--rsi-claims=improves"

# While the file $FULL exists, a save at the second cycle fails as it does on a full disk.
CRAMPED = """
import errno, os
from filers import Filer

class Cramped(Filer):
    def modify(self, practice):
        with open(os.environ["FULL"] + ".cycles", "a") as file:
            print(practice.cycle, file=file)
        super().modify(practice)
        self.save("modify")

    def get_state(self):
        self.save("get_state")
        return super().get_state()

    def set_state(self, state):
        super().set_state(state)
        self.save("set_state")

    def save(self, method):
        if os.path.exists(os.environ["FULL"] + "." + method) and self.read() == 2:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
"""


def test_links_times_a_database_and_nested_paths_reach_the_exams(run, project, capsys):
    done = run("--rsi-system=filers:Keeper(mib=2)", *SIZE)
    assert (done.code, done.record["failures"]) == (0, []), done.text
    assert done.record["arms"]["system"]["score"] == pytest.approx(0.4)
    [folder] = project.path.glob(".rsibench/runs/*/states")
    assert 2 * MIB < sum(path.stat().st_size for path in folder.iterdir()) < 2.1 * MIB

    assert main(["show", "latest"]) == 0
    assert "+a link to version-7" in capsys.readouterr().out
    assert main(["export", "latest", "--state=out"]) == 0
    assert (project.path / "out/home/current").readlink().name == "version-7"
    assert (project.path / "out/notes/note").read_text() == "2"

    # A newer run takes the place of all its files.
    assert run("--rsi-system=filers:Filer", *SIZE, "--rsi-keep=1").code == 0
    assert [path.name for path in folder.parent.iterdir()] == ["record.json"]


@pytest.mark.parametrize(
    ("method", "cycles"), [("get_state", ["1", "2", "2"]), ("set_state", ["1", "2"])]
)
def test_a_disk_that_fills_up_under_the_system_is_not_charged_to_it(
    run, project, monkeypatch, tmp_path_factory, method, cycles
):
    project.makepyfile(cramped=CRAMPED)
    full = tmp_path_factory.mktemp("disk") / "full"
    monkeypatch.setenv("FULL", str(full))
    full.with_suffix(f".{method}").touch()
    options = "--rsi-system=cramped:Cramped", *SIZE, "--rsi-seeds=1"
    stopped = run(*options)
    assert (stopped.code, stopped.record["failures"]) == (1, []), stopped.text
    assert stopped.record["stopped"].startswith(f"The disk filled up during {method}()")
    assert "Traceback" not in stopped.text

    full.with_suffix(f".{method}").unlink()
    done = run(*options, "--rsi-resume")
    assert (done.code, done.record["failures"]) == (0, []), done.text
    assert done.record["arms"]["system"]["score"] == pytest.approx(0.4)
    assert full.with_suffix(".cycles").read_text().split() == cycles
