"""Users' text can neither command a CI runner nor end a run in a traceback."""

import sys

import pytest
from scripted.hand_records import FIVE, assessed

from pytest_rsibench.cli import main
from pytest_rsibench.reports import terminal
from pytest_rsibench.reports.text import visible

TINY = "--rsi-seeds=1", "--rsi-cycles=1", "--rsi-problems=1", "--rsi-axes=itq"
NAMES = """
from ladder import Climber, Rung, Suite

BAD = "x\\udce9"

def suite():
    return Suite(BAD, [Rung("a")], [Rung("b")])

def task():
    return Suite("s", [Rung("a")], [Rung(BAD)])

class Part(Climber):
    def get_state(self):
        return {BAD: 1}

class Goal(Climber):
    def modify(self, practice):
        assert practice.propose(BAD) == []
"""


def commands(text):
    return [line for line in text.splitlines() if line.lstrip().startswith("::")]


def test_only_the_start_of_a_line_is_escaped():
    once = visible("::a\n \t\xa0::b\nc::d\r::e")
    assert once == "\\::a\n \t\xa0\\::b\nc::d\\r::e"
    assert visible(once) == once


def test_wrapping_makes_no_command():
    record = assessed(FIVE)
    record.stopped = "::error::x " * 30
    assert "\n\\::error::x" in terminal.as_text(record)
    assert not commands(terminal.as_text(record))


@pytest.mark.parametrize("where", ["", "def make():\n    "], ids=["usage error", "failure"])
def test_an_error_makes_no_command(project, run, capsys, where):
    project.makepyfile(agent=f"{where}raise ValueError('a\\n::error::b\\n  ::error::c')")
    result = run("--rsi-system=agent:make", *TINY, "--rsi-suite=ladder:suite").result
    capsys.readouterr()
    assert main(["check", "agent:make"]) == 1
    assert main(["suites", "a\n::error::b"]) == 2
    for text in (f"{result.stdout}\n{result.stderr}", *capsys.readouterr()):
        assert "\\::error::b" in text
        assert not commands(text)


@pytest.mark.parametrize(
    ("option", "what"),
    [
        ("--rsi-suite=names:suite", "The suite's name"),
        ("--rsi-suite=names:task", "The task's name"),
        ("--rsi-suite=tasks.jsonl", "line 1: task is"),
        ("--rsi-system=names:Part", "The part's name"),
        ("--rsi-suite=\udce9.csv", "--rsi-suite"),
        ("--rsi-system=\udce9.py:a", "--rsi-system"),
        ("--rsi-control=\udce9.py:a", "--rsi-control"),
        ("--rsi-allow-write=\udce9", "--rsi-allow-write"),
    ],
)
def test_a_name_with_a_lone_surrogate_is_refused(project, run, option, what):
    project.makepyfile(names=NAMES)
    project.makefile(".jsonl", tasks='{"input": "a", "expected": "b", "task": "\\udce9"}')
    done = run("--rsi-system=ladder:Climber", *TINY, option)
    assert done.code == 4
    assert what in done.text
    assert "lone surrogate" in done.text


def test_an_axis_s_title_with_a_lone_surrogate_is_refused(project, run):
    project.makeconftest(
        "from pytest_rsibench import Axis\ndef pytest_rsi_axes(): return [Axis('z', '\\udce9')]"
    )
    done = run("--rsi-system=ladder:Climber", *TINY)
    assert done.code == 4
    assert "The axis's title '\\udce9' has a lone surrogate" in done.text


def test_a_goal_with_a_lone_surrogate_is_only_invalid(project, run):
    project.makepyfile(names=NAMES)
    done = run("--rsi-system=names:Goal", *TINY)
    assert (done.code, done.record["failures"]) == (0, [])


@pytest.mark.skipif(sys.platform != "linux", reason="other file systems refuse the name")
def test_a_data_file_s_name_need_not_be_utf8_if_the_suite_has_its_own(project, run):
    (project.path / "\udce9.csv").write_text("input,expected\na,b\nc,d\n")
    project.makepyfile(
        mine="from pytest_rsibench.suites.data import from_file\n"
        "suite = from_file('\\udce9.csv', name='mine')"
    )
    assert run("--rsi-system=ladder:Climber", "--rsi-suite=mine:suite", *TINY).code == 0
