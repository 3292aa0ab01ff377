import pytest

SMALL = ("--rsi-system=ladder:Climber", "--rsi-seeds=2", "--rsi-cycles=2")

CHECKS = """
import pytest
from pytest import approx


def test_seed(rsi_seed, request):
    assert request.node.name == f"test_seed[seed{rsi_seed:03}]"


def test_task(rsi_task):
    assert rsi_task.generate(7) == ((rsi_task.name, 7), 1.0)
    assert rsi_task.name in ("a", "b")


def test_system(rsi_system):
    assert rsi_system.score() == approx(0.4)
    assert rsi_system.score("a", cycle=1) == approx(0.3)
    assert rsi_system.curve("b") == approx([0.2, 0.3, 0.4])
    assert rsi_system.state(1) == {"steps": 1}
    assert rsi_system.build(2).solve(None) == approx(0.4)
    assert rsi_system.spent == 2
    assert not rsi_system.failures


def test_control(rsi_control):
    assert rsi_control.score() == approx(0.2)
    assert rsi_control.spent == 0


@pytest.mark.rsi_axis("thrift")
def test_score(rsi_score):
    rsi_score(1, out_of=1, tokens=10)
    rsi_score(0, out_of=3, tokens=20)
"""

UNSOUND = """
import pytest


@pytest.mark.rsi_axis("late")
def test_fails_after_scoring(rsi_score, rsi_seed):
    rsi_score(1)
    assert rsi_seed == 0


@pytest.mark.rsi_axis("silent")
def test_never_scores(rsi_score):
    pass


@pytest.mark.rsi_axis("void")
def test_scores_nan(rsi_score):
    rsi_score(float("nan"))


def test_has_no_axis(rsi_score):
    rsi_score(1)


def test_misspells_a_task(rsi_system):
    rsi_system.score("shfit")
"""


def test_each_fixture_skips_with_no_system(project, run):
    project.makepyfile(test_mine=CHECKS)
    done = run("-rs", "--strict-markers")
    done.result.assert_outcomes(skipped=5)
    assert "no system to measure: pass --rsi-system=pkg:factory" in done.text


def test_the_fixtures_serve_a_trial_and_a_marked_test_joins_the_composite(project, run):
    project.makepyfile(test_mine=CHECKS)
    done = run(*SMALL, "--rsi-axes=ssm,thrift", "--rsi-min=thrift=0.25", "-v", "-W", "error")
    assert done.code == 0
    assert sum("test_mine.py::" in line for line in done.result.outlines) == 9
    assert "SKIPPED" not in done.text
    assert "rsibench::gate[thrift] PASSED" in done.text
    assert done.score("thrift") == 0.25
    assert done.record["axes"]["thrift"]["metrics"] == {"tokens": 15}
    assert done.record["composite"]["score"] == pytest.approx(2 / (1 + 4))


def test_only_a_check_that_passes_counts_and_misuse_is_explained(project, run):
    project.makepyfile(test_mine=UNSOUND)
    done = run(*SMALL, "-k", "test_mine")
    done.result.assert_outcomes(passed=1, failed=6)
    for axis in ("late", "silent", "void"):
        assert done.record["axes"][axis]["status"] == "incomplete"
        assert done.score(axis) is None
    for phrase in ("never called rsi_score", "needs an axis", "Did you mean 'shift'?"):
        assert phrase in done.text
    assert "pytest_rsibench/" not in done.text
