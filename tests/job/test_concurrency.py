import subprocess
import sys
import time

import pytest

from pytest_rsibench.store.entries import Attempt
from pytest_rsibench.store.store import Log

CLAIM_ALONE = ("--rsi-seeds=1", "--rsi-axes=none")


def options(system, suite="SUITE", concurrency=4):
    return (
        f"--rsi-system=overlapping:{system}",
        f"--rsi-suite=overlapping:{suite}",
        f"--rsi-concurrency={concurrency}",
        *CLAIM_ALONE,
    )


def attempts(project):
    paths = project.path.glob(".rsibench/runs/*/exams/*.jsonl")
    return [attempt for path in paths for attempt in Log(path, Attempt).read()]


@pytest.mark.parametrize(
    ("system", "suite"), [("Together", "SUITE"), ("AsyncTogether", "SUITE"), ("Right", "JUDGED")]
)
def test_as_many_calls_overlap_as_were_asked_for(run, project, system, suite):
    assert run(*options(system, suite)).code == 0
    assert [(attempt.score, attempt.faults) for attempt in attempts(project)] == [(1, [])] * 12


@pytest.mark.slow
def test_a_system_that_uses_problem_seed_gets_the_same_figures_at_any_concurrency(run):
    one, five = (run(*options("Noisy", concurrency=n), "--rsi-seeds=2").record for n in (1, 5))
    assert one["measurements"] == five["measurements"]
    assert one["contrasts"] == five["contrasts"]
    assert 0 < one["contrasts"]["improves"]["difference"] < 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("system", "kinds"),
    [
        ("Faulty(how='raise')", ["crash"]),
        ("Faulty(how='die')", ["crash"]),
        ("Faulty(how='write')", ["crash", "violation"]),
        ("Faulty(how='hang')", ["timeout"]),
        ("BlocksTheLoop", ["timeout"]),
    ],
)
def test_a_fault_is_charged_to_its_own_problem_alone(run, project, system, kinds):
    run(*options(system), "--rsi-timeout=2")
    outcomes = sorted((a.score, [fault.kind for fault in a.faults]) for a in attempts(project))
    assert outcomes == [(0, kinds), *[(1, [])] * 11]


@pytest.mark.slow
def test_a_broken_scorer_costs_no_other_task_its_exam(run, project):
    finished = run(*options("Right", "HALF_BROKEN"))
    assert "evaluate() of task 'b' failed" in finished.text
    assert sorted(attempt.task for attempt in attempts(project)) == ["a"] * 12 + ["c"] * 12


@pytest.mark.slow
def test_a_kill_loses_only_the_calls_in_flight(run, project, monkeypatch, tmp_path):
    calls, hold = tmp_path / "calls", tmp_path / "hold"
    monkeypatch.setenv("CALLS", str(calls))
    monkeypatch.setenv("HOLD", str(hold))
    calls.touch()
    hold.touch()
    command = [sys.executable, "-m", "pytest", *options("Noted")]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while len(calls.read_text().split()) < 12 or len(attempts(project)) < 8:
            assert process.poll() is None
            time.sleep(0.05)
        process.kill()
    time.sleep(2)  # Its job ends within this time, and must not see the calls return.
    hold.unlink()
    assert run(*options("Noted"), "--rsi-resume").code == 0
    assert len(calls.read_text().split()) == 12 + 4
    assert [attempt.score for attempt in attempts(project)] == [1] * 12
