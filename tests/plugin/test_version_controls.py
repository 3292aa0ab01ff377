"""`--rsi-control=version:NAME` sets a history's last version against an earlier one."""

import pytest

from pytest_rsibench.cli import main
from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.plan.kinds import History, Trained
from pytest_rsibench.plan.version_controls import version_controls
from pytest_rsibench.plan.versions import Version

AGENT = """
import os

class Agent:
    def __init__(self, version):
        self.known = int(version.read_text())

    def solve(self, problem):
        with open(os.environ["CALLS"], "a") as log:
            print("solve", self.known, problem.input, file=log)
        if self.known < 0:
            raise RuntimeError("an old bug")
        number = int(problem.input.split()[-1])
        return str(number) if number < self.known else "?"
"""
HISTORY = ("--rsi-system=agent:Agent", "--rsi-suite=rows.csv", "--rsi-history=step-*.txt")
CONTROL = "version:step-20.txt"


@pytest.fixture
def steps(project, calls):
    project.makepyfile(agent=AGENT)
    rows = [f"Please repeat the number {n},{n}" for n in range(50)]
    (project.path / "rows.csv").write_text("\n".join(["input,expected", *rows]))
    for known in (10, 20, 40):
        (project.path / f"step-{known}.txt").write_text(str(known))


def test_the_version_is_examined_once_and_again_beside_a_new_last_one(
    run, project, steps, calls, capsys
):
    options = (*HISTORY, f"--rsi-require=beats:{CONTROL}")
    done = run(*options)
    assert done.code == 0, done.text
    contrast = done.record["contrasts"][CONTROL]
    assert [contrast["system_score"], contrast["control_score"]] == pytest.approx([0.8, 0.4])
    assert contrast["matched"] is None
    assert done.record["arms"]["system"]["curve"] == pytest.approx([0.2, 0.4, 0.8])
    assert sum(calls.take().values()) == 150
    for command in (
        ["verify", "latest"],
        ["show", "latest"],
        ["export", "latest", "--problems=out.csv", "--curves=curves.csv"],
        ["report", "latest", "--html=page.html", "--details"],
    ):
        assert main(command) == 0, capsys.readouterr()

    (project.path / "step-50.txt").write_text("21")
    resumed = run(*options, "--rsi-resume")
    assert resumed.code == 1, resumed.text
    assert resumed.record["contrasts"][CONTROL]["difference"] == pytest.approx(0.02)
    assert {"10", "20", "21"} <= {call.split()[1] for call in calls.take()}
    assert main(["verify", "latest"]) == 0, capsys.readouterr()


def test_a_version_that_only_crashes_is_not_beaten(run, project, steps):
    (project.path / "step-20.txt").write_text("-1")
    done = run(*HISTORY, f"--rsi-require=beats:{CONTROL}", "--rsi-axes=none")
    assert done.code == 1, done.text
    assert CONTROL not in done.record["contrasts"]
    assert "an old bug" in done.text


def versions(*names):
    return tuple(Version(name, f"hash of {name}") for name in names)


@pytest.mark.parametrize("name", ["runs/{seed}/c", "runs/1/c", "./runs/0/c/"])
def test_each_seed_has_its_own_version_in_the_same_place(name):
    runs = {seed: versions(*(f"runs/{seed}/{step}" for step in "abcd")) for seed in (0, 1)}
    [arm] = version_controls([f"version:{name}"], History(runs)).values()
    assert arm.stays_at == 2


@pytest.mark.parametrize(
    ("name", "kind", "message"),
    [
        ("x", History({None: versions("a", "b", "c")}), "no version 'x'. Name one between"),
        ("x", History({None: versions("a", "b")}), "There are only two"),
        ("a", History({None: versions("a", "b", "c")}), "is the first version"),
        ("c", History({None: versions("a", "b", "c")}), "is the last version"),
        ("b", History({None: (*versions("a", "b"), Version("b", ""))}), "2 different versions"),
        ("b", Trained(), "this run trains its system"),
    ],
)
def test_a_name_that_is_no_version_between_the_ends_is_refused(name, kind, message):
    with pytest.raises(InputError, match=message):
        version_controls([f"version:{name}"], kind)
