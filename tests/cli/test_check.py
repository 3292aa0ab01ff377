import pytest

from pytest_rsibench import systems
from pytest_rsibench.cli import main

SYSTEMS = """
import os
import numpy as np
from ladder import Climber

class Arrays(Climber):
    def modify(self, practice):
        super().modify(practice)
        self.state["weights"] = {"".join("ab"): np.ones(3), "c": ["".join("ab"), {3, 1}]}

class Forgetful(Climber):
    def set_state(self, state):
        pass

class Hoarder(Climber):
    bonus = 0
    def modify(self, practice):
        self.bonus = 0.1
    def solve(self, problem):
        return self.bonus

class Unseeded(Climber):
    def modify(self, practice):
        self.state["noise"] = os.urandom(8)

class Misdeclared(Climber):
    levels = {"step": 1}

class Wordy(Climber):
    def solve(self, problem):
        return "a half"

class Unfitted(Climber):
    def solve(self, problem):
        return 0.5 / self.state["steps"]

class Crashing(Climber):
    def modify(self, practice):
        raise RuntimeError("no key")
"""


@pytest.fixture
def check(project, capsys):
    project.makepyfile(systems=SYSTEMS)

    def check(*args):
        code = main(["check", *args])
        lines = capsys.readouterr().out.splitlines()
        faults = [line.removeprefix("FAULT").strip() for line in lines if line.startswith("FAULT")]
        return code, faults, " ".join(" ".join(lines).split())

    return check


def test_a_sound_system_is_told_what_it_can_earn(project, check):
    code, faults, text = check("systems:Arrays")
    assert (code, faults) == (0, [])
    assert "Can earn: smd, itq, mas, ssm, improves, compounds Not yet: odr" in text
    assert not (project.path / ".rsibench").exists()


@pytest.mark.parametrize("name", systems.__all__)
def test_the_shipped_systems_keep_the_contract(check, name):
    assert check(f"pytest_rsibench.systems:{name}")[:2] == (0, [])


@pytest.mark.parametrize(
    ("name", "fault", "message"),
    [
        ("Forgetful", "the state makes a round trip", "gives another 'steps'"),
        ("Hoarder", "all learning is in the state", "Put all that modify() changes"),
        ("Unseeded", "the same seed gives the same result", "Two runs differ in 'noise'"),
        ("Misdeclared", "the factory makes a system", "Did you mean 'steps'?"),
        ("Wordy", "answers fit the suite", "cannot score 'a half'"),
        ("Unfitted", "the untrained system answers", "Can earn: ssm Not yet"),
        ("Crashing", "a cycle runs", "RuntimeError: no key"),
    ],
)
def test_each_fault_is_named(check, name, fault, message):
    code, faults, text = check(f"systems:{name}")
    assert code == 1
    assert faults[0].startswith(fault)
    assert message in text


def test_a_four_function_system(check):
    assert check("four:Rising")[:2] == (0, [])
    assert check("four:bad_fitness")[:2] == (1, ["two cycles run"])


def test_suites_lists_those_of_other_packages_too(project, capsys):
    info = project.mkdir("theirs-1.0.dist-info")
    (info / "METADATA").write_text("Name: theirs\nVersion: 1.0\n")
    points = "[pytest_rsibench.suites]\nladder = ladder:suite\nlost = nowhere:suite\n"
    (info / "entry_points.txt").write_text(points)
    project.syspathinsert()
    assert main(["suites"]) == 0
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["ladder", "ladder-v1", "1", "2", "1", "yes", "4", "10"] in rows
    assert {"programs-v1", "symbolic-v1", "architectures-v1", "drift-v1"} < {row[1] for row in rows}
    assert rows[-1][:4] == ["lost", "cannot", "be", "loaded."]
