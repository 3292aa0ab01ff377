"""Each mistake gets one clear message, and none of our own traceback."""

import pytest

pytestmark = pytest.mark.slow

SMALL = ("--rsi-system=ladder:Climber", "--rsi-seeds=2", "--rsi-cycles=1")

MISTAKES = """
import threading

from ladder import Climber, Rung
from pytest_rsibench import Suite


class NoSetState:
    suite = "ladder:suite"
    modify, solve, get_state = Climber.modify, Climber.solve, Climber.get_state


class Locked(Climber):
    def get_state(self):
        return {**self.state, "lock": threading.Lock()}


class Broken(Climber):
    def __init__(self, seed):
        raise RuntimeError("the weights are missing")


class Misfit(Climber):
    def solve(self, problem):
        return problem.input["pixels"]


class Wordy(Climber):
    def solve(self, problem):
        return "seven"


class Twin(Rung):
    def generate(self, seed):
        return seed % 3, 1.0


twins = Suite(name="twins", train=[Twin("seen")], heldout=[Twin("unseen")])
"""

OVERLAP = """
from ladder import Rung
from pytest_rsibench import Suite

suite = Suite(name="leaky", train=[Rung("a")], heldout=[Rung("a")])
"""


def assert_no_internals(done):
    for sign in ("INTERNALERROR", "pytest_rsibench/", "_pytest/", "pluggy/", "InputError"):
        assert sign not in done.text


def assert_refused(done, *phrases):
    assert done.code == pytest.ExitCode.USAGE_ERROR
    assert done.text.count("ERROR") == 1
    for phrase in phrases:
        assert phrase in done.text
    assert "Traceback" not in done.text
    assert_no_internals(done)
    assert done.record is None


@pytest.mark.parametrize(
    ("option", "phrases"),
    [
        ("--rsi-axes=itg", ["--rsi-axes", "no axis 'itg'", "Did you mean 'itq'?"]),
        ("--rsi-min=composit=0.5", ["--rsi-min", "Did you mean 'composite'?"]),
        ("--rsi-weight=sssm=2", ["--rsi-weight", "Did you mean 'ssm'?"]),
        ("--rsi-min=itq=75", ["--rsi-min=itq=75", "from 0 to 1"]),
        ("--rsi-min=itq=nan", ["--rsi-min=itq=nan", "from 0 to 1"]),
        ("--rsi-min=itq=0,5", ["--rsi-min=itq=0,5", "as in --rsi-min=itq=0.5"]),
        ("--rsi-min=0.5", ["--rsi-min=0.5", "write an axis"]),
        ("--rsi-min=", ["--rsi-min is empty"]),
        ("--rsi-weight=itq=0", ["--rsi-weight=itq=0", "from 0.001 to 1,000"]),
        ("--rsi-weight=itq=inf", ["--rsi-weight=itq=inf", "from 0.001 to 1,000"]),
        ("--rsi-seeds=0", ["--rsi-seeds", "1 or more, not '0'"]),
        ("--rsi-gate-on=lowr", ["--rsi-gate-on", "Did you mean 'lower'?"]),
        ("--rsi-gate-on=score,lower", ["--rsi-gate-on", "not both"]),
        ("--rsi-forbid=netwrok", ["--rsi-forbid", "Did you mean 'network'?"]),
        ("--rsi-timeout=soon", ["--rsi-timeout", "not 'soon'"]),
        ("--rsi-memory=lots", ["--rsi-memory", "512M"]),
        ("--rsi-json=.", ["--rsi-json", "cannot write"]),
        ("--rsi-json=/", ["--rsi-json", "cannot write"]),
        ("--rsi-system=", ["--rsi-system is empty"]),
        ("--rsi-system=ladder", ["'ladder'", "pkg.module:name"]),
        ("--rsi-system=lader:Climber", ["no module 'lader'", "Did you mean 'ladder'?"]),
        ("--rsi-system=ladder:Climer", ["no attribute 'Climer'", "Did you mean 'Climber'?"]),
        ("--rsi-system=mistakes:NoSetState", ["set_state"]),
        ("--rsi-system=mistakes:Locked", ["'lock'", "pickle"]),
        ("--rsi-suite=program", ["Did you mean 'programs'?"]),
        ("--rsi-suite=overlap:suite", ["overlap", "'a' is in both train and heldout"]),
        ("--rsi-suite=mistakes:twins", ["overlap", "'seen'", "'unseen'"]),
        ("--rsi-control=deny:step", ["Did you mean 'steps'?"]),
        ("rsibench::test_itg", ["no check rsibench::test_itg", "Did you mean"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_is_refused_before_anything_runs(project, run, option, phrases):
    project.makepyfile(mistakes=MISTAKES, overlap=OVERLAP)
    assert_refused(run(*SMALL, option), *phrases)
    assert not (project.path / ".rsibench").exists()


def test_a_misspelt_axis_gets_one_message_under_xdist(run):
    assert_refused(run(*SMALL, "--rsi-min=itg=0.5", "-n2"), "Did you mean 'itq'?")


def test_a_gate_with_no_system_does_not_pass_in_silence(run):
    assert_refused(run("--rsi-min=itq=0.5"), "--rsi-min needs a system")


@pytest.mark.parametrize(
    ("marker", "fixture", "phrase"),
    [
        ("rsi_axis()", "rsi_score", "takes one name"),
        ("rsi_axis('itq')", "rsi_score", "'itq' is built in"),
        ("rsi_axis('thrift')", "rsi_seed", "must use rsi_score"),
    ],
)
def test_a_misused_marker_names_its_test(project, run, marker, fixture, phrase):
    project.makepyfile(test_mine=f"import pytest\n@pytest.mark.{marker}\ndef test_x({fixture}): 0")
    assert_refused(run(*SMALL), "test_mine.py::test_x", phrase)


@pytest.mark.parametrize(
    ("system", "phrase"),
    [("Broken", "the weights are missing"), ("Misfit", "TypeError"), ("Wordy", "seven")],
)
def test_a_system_that_cannot_be_measured_fails_once_and_gets_no_score(
    project, run, system, phrase
):
    project.makepyfile(mistakes=MISTAKES)
    done = run(*SMALL, f"--rsi-system=mistakes:{system}")
    assert done.code == pytest.ExitCode.TESTS_FAILED
    # A system that crashes on every problem also voids the run, which fails a gate of its own.
    is_void = system == "Misfit"
    assert done.result.parseoutcomes()["failed"] == 1 + is_void
    assert phrase in done.text
    assert_no_internals(done)
    verdict = "The run is void" if is_void else "Whether the system improves was not measured"
    assert verdict in done.text
    assert "improves not measured" not in done.text
    assert done.record["composite"]["score"] is None
