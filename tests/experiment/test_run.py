"""`pytest_rsibench.run()`, from a test and from a script."""

import json
import sys
import textwrap
from functools import partial
from importlib import import_module
from pathlib import Path

import pytest

import pytest_rsibench
import pytest_rsibench.experiment.api  # An in-process pytest run would forget it.
from pytest_rsibench import InputError

TINY = {"seeds": 1, "cycles": 1, "axes": ["itq"]}


def figures(record):
    """All of a record but its timings and its provenance."""
    if isinstance(record, dict):
        kept = (
            key
            for key in record
            if key not in ("provenance", "startup") and not key.startswith("cpu")
        )
        return {key: figures(record[key]) for key in kept}
    return record


@pytest.mark.slow
@pytest.mark.parametrize(
    ("system", "options", "check"),
    [
        (
            "ladder:Climber",
            {"seeds": 2, "cycles": 1, "control": "deny:steps"},
            "test_itq[seed001-b]",
        ),
        ("four:Rising", {"seeds": 1, "cycles": 2}, "test_itq[seed000]"),
    ],
    ids=["measured", "reported"],
)
def test_it_gives_the_record_that_pytest_gives(run, system, options, check):
    flags = [f"--rsi-{name}={value}" for name, value in options.items()]
    done = run("rsibench", f"--rsi-system={system}", *flags)
    result = pytest_rsibench.run(system, **options)
    assert figures(result.record) == figures(done.record)
    assert f"rsibench::{check}" in [m["check"] for m in result.record["measurements"]]
    assert (result.passed, done.code) == (True, 0)


def test_the_result_has_the_record_the_summary_and_the_trials(project):
    result = pytest_rsibench.run("ladder:Climber", **TINY, min={"itq": 0.1})
    assert result.passed
    assert result.record["axes"]["itq"]["score"] == pytest.approx(0.1 / 0.8)
    assert result.record == json.loads((result.folder / "record.json").read_text())
    assert "ladder:Climber on ladder-v1, 1 seed" in str(result)

    trial = result.trial(0)
    assert trial.curve() == pytest.approx([0.2, 0.3])
    assert trial.build().state == trial.state() == {"steps": 1}
    # No check needed this cycle, so it is run now.
    assert trial.score("shift", cycle=2) == pytest.approx(0.4)
    with pytest.raises(InputError, match="no seed 1"):
        result.trial(1)


@pytest.mark.slow
def test_options_take_python_s_types_and_a_failed_gate_raises_nothing(project):
    result = pytest_rsibench.run(
        "ladder:Climber",
        seeds=1,
        first_seed=3,
        cycles=1,
        axes=("itq", "ssm"),
        weight={"ssm": 2},
        min={"itq": 0.9},
        timeout=30.5,
        chain_axes=False,
        baseline=None,
        dir=Path("my runs"),
        json=Path("a, b.json"),
    )
    record = result.record
    assert not result.passed
    assert [gate["passed"] for gate in record["gates"]] == [False]
    assert (record["seeds"], record["settings"]["timeout"]) == ([3], 30.5)
    assert record["axes"]["ssm"]["weight"] == 2
    assert result.folder.is_relative_to(project.path / "my runs")
    assert json.loads(Path("a, b.json").read_text()) == record


@pytest.mark.slow
def test_a_broken_suite_does_not_pass_and_the_summary_says_why(project):
    result = pytest_rsibench.run("ladder:Climber", suite="faulty:typo", **TINY)
    assert not result.passed
    assert "wieght" in str(result)


@pytest.mark.slow
def test_a_plan_runs_nothing(project):
    result = pytest_rsibench.run("ladder:Climber", plan=True, **TINY)
    assert (result.passed, result.record) == (True, {})
    assert "Nothing was run" in str(result)
    with pytest.raises(InputError, match="plan"):
        result.trial(0)
    assert not (project.path / ".rsibench").exists()


@pytest.mark.parametrize(
    ("system", "options", "message"),
    [
        ("ladder:Climber", {"seed": 1}, "no option 'seed'. Did you mean 'seeds'"),
        ("ladder:Climber", {"rsi_seeds": 1}, "no option 'rsi_seeds'"),
        ("ladder:Climber", {"seeds": 0}, "seeds must be a whole number"),
        ("ladder:Climber", {"seeds": 1.5}, "seeds must be a whole number"),
        ("ladder:Climber", {"seeds": True}, "seeds must be a whole number"),
        ("ladder:Climber", {"plan": "yes"}, "plan must be True or False"),
        ("ladder:Climber", {"min": 0.3}, 'as in min={"itq": 0.5}'),
        ("ladder:Climber", {"axes": ["itk"]}, "Did you mean 'itq'"),
        ("ladder:Climber", {"suite": 3}, "suite is 3"),
        ("ladder:Climber", {"suite": Path("absent.csv")}, "absent.csv"),
        ("ladder:Climber", {"control": [3]}, "The control is 3"),
        ("ladder:Climbr", {}, "Did you mean 'Climber'"),
        ("ladder", {}, "does not name an object"),
        (None, {}, "There is no system to measure"),
    ],
)
def test_bad_input_raises_input_error(project, system, options, message):
    with pytest.raises(InputError) as raised:
        pytest_rsibench.run(system, **TINY | options)
    assert message in str(raised.value)


SCRIPT = """
import functools, json, sys, threading
from dataclasses import dataclass
import pytest_rsibench

STEP = 0.1
MOVES = {(letter, 1) for letter in "abcdefgh"}  # Each process has its own order for these.

@dataclass
class Question:
    task: str
    most: float

@dataclass
class Height:
    value: float

class Ask:
    def __init__(self, name):
        self.name = name
    def generate(self, seed):
        return Question(self.name, 1.0 + seed), 1.0
    def evaluate(self, answer, expected):
        return answer

class Agent:
    def __init__(self, rate=1):
        self.rate, self.height, self.moves = rate, Height(0.2), MOVES
    def modify(self, practice):
        self.height = Height(self.height.value + self.rate * STEP)
    def solve(self, problem):
        assert isinstance(problem.input, Question) and isinstance(self.height, Height)
        return min(self.height.value, problem.input.most)
    def get_state(self):
        return {"height": self.height}
    def set_state(self, state):
        self.height = state["height"]

suite = pytest_rsibench.Suite("asks", [Ask("train")], [Ask("exam")], cycles=1, problems=2)
run = functools.partial(pytest_rsibench.run, suite=suite, seeds=1, axes=["itq"])
"""


@pytest.fixture
def script(project):
    """Run SCRIPT and these lines as `__main__`, and return what they print."""

    def script(lines, source=SCRIPT):
        project.makepyfile(script=source + textwrap.dedent(lines))
        done = project.run(sys.executable, "script.py")
        assert done.ret == 0, done.stderr.str()
        return done.stdout.str()

    return script


@pytest.mark.slow
def test_a_script_s_own_objects_run_without_pytest(script):
    printed = script("""
        controls = [lambda: Agent(2), lambda: Agent(3), functools.partial(Agent, rate=4)]
        result = run(Agent, control=controls)
        assert result.passed and not result.record["failures"], result
        assert result.trial(0).state() == {"height": Height(0.2 + STEP)}
        assert isinstance(result.trial(0).build(), Agent)
        assert not {"pytest", "_pytest"} & set(sys.modules)
        print(json.dumps({name: arm["score"] for name, arm in result.record["arms"].items()}))
    """)
    scores = json.loads(printed)
    scores.pop("frozen", None)
    assert sorted(scores.values()) == pytest.approx([0.3, 0.4, 0.5, 0.6])


@pytest.mark.slow
def test_a_script_s_system_resumes_in_a_new_process_until_it_is_edited(script):
    folder = script("""
        first = run(Agent)
        first.trial(0).build()
        assert run(Agent, resume=True).folder == first.folder
        print(first.folder)
    """)
    resume = """
        try:
            print(run(Agent, resume=True).folder)
        except pytest_rsibench.InputError as error:
            print(error)
    """
    assert script(resume, f"# The lines move, and no definition changes.\n{SCRIPT}") == folder
    edited = SCRIPT.replace("STEP = 0.1", "STEP = 0.2").replace("return answer", "return 0")
    refusal = script(resume, edited)
    assert "the system's source changed" in refusal
    assert "the suite's source changed" in refusal


@pytest.mark.slow
def test_an_object_that_cannot_be_sent_is_refused(script):
    printed = script("""
        lock = threading.Lock()
        for system in (Agent(), lambda: lock and Agent()):
            try:
                run(system)
            except pytest_rsibench.InputError as error:
                print(error)
    """)
    assert "each trial needs its own" in printed
    assert "cannot be sent to another process" in printed


@pytest.mark.slow
def test_a_partial_of_an_imported_class_keeps_its_suite(project):
    project.syspathinsert()
    result = pytest_rsibench.run(partial(import_module("ladder").Climber), plan=True)
    assert "Nothing was run" in str(result)
