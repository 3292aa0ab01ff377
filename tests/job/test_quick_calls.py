"""Exams of many quick solves: each problem is solved once, whatever happens to the others."""

import pytest

SMALL = ("--rsi-seeds=1", "--rsi-cycles=1", "--rsi-axes=itq")

SYSTEMS = """
import os, random, time
from dataclasses import replace

import faulty, ladder
from pytest_rsibench import BudgetExhausted


class Counted(ladder.Rung):
    distinct_problems = 250

    def generate(self, seed):
        return seed, 1.0


class Padded(Counted):
    def evaluate(self, answer, expected):
        return answer[0]


class Noisy(Counted):
    queries = 2

    def query(self, x, expected):
        return random.random()


class Unfinished(Counted):
    drawn = 0

    def generate(self, seed):
        Unfinished.drawn += 1
        if Unfinished.drawn > 330:  # The probes draw a few dozen, and the listing 250.
            raise OSError("no more problems")
        return seed, 1.0


def of(task):
    return replace(ladder.suite, heldout=[task("only")], problems=250)


counted, padded, noisy, unfinished = map(of, (Counted, Padded, Noisy, Unfinished))


class Steady(ladder.Climber):
    def solve(self, problem):
        with open(os.environ["CALLS"], "a") as log:
            log.write(f"{self.state['steps']} {problem.input}\\n")
        return self.answer(problem) if self.state["steps"] else self.guess()

    def modify(self, practice):
        self.state["steps"] += 1

    def guess(self):
        return 0.0

    def answer(self, problem):
        return 1.0


class Uneven(Steady):
    def answer(self, problem):
        if problem.input % 50 == 7:
            [faulty.exception, faulty.segfault][problem.input % 100 // 50]()
        time.sleep(0.06 if problem.input % 50 == 9 else 0)
        return 1.0


class Wordy(Steady):
    def guess(self):
        return 0.0, ""

    def answer(self, problem):
        return 1.0, "x" * 300_000


class Curious(Steady):
    def answer(self, problem):
        heard = problem.query(0), problem.query(0)
        try:
            return problem.query(0)
        except BudgetExhausted:
            return sum(heard) / 2
"""


@pytest.fixture
def calls(project, tmp_path_factory, monkeypatch):
    project.makepyfile(quick=SYSTEMS)
    log = tmp_path_factory.mktemp("calls") / "calls"
    monkeypatch.setenv("CALLS", str(log))
    return lambda: [line for line in log.read_text().splitlines() if "train" not in line]


@pytest.mark.slow
def test_a_fault_or_a_slow_call_among_quick_ones_repeats_none(run, calls):
    done = run("--rsi-system=quick:Uneven", "--rsi-suite=quick:counted", *SMALL)
    assert sorted(calls()) == sorted(f"{steps} {n}" for steps in (0, 1) for n in range(250))
    assert [(f["kind"], f["count"]) for f in done.record["failures"]] == [("crash", 5)]
    assert done.score("itq") == pytest.approx(245 / 250)


@pytest.mark.slow
def test_answers_may_be_larger_than_the_socket_holds(run, calls):
    done = run("--rsi-system=quick:Wordy", "--rsi-suite=quick:padded", *SMALL)
    assert (done.score("itq"), len(calls())) == (1, 500)


@pytest.mark.slow
def test_each_problem_has_its_own_oracle_noise_and_limit(run, calls):
    done = run("--rsi-system=quick:Curious", "--rsi-suite=quick:noisy", *SMALL)
    assert done.score("itq") == pytest.approx(0.5, abs=0.05)
    assert done.record["failures"] == []


def test_answers_are_kept_when_the_suite_fails_to_draw_a_later_problem(run, calls):
    done = run("--rsi-system=quick:Steady", "--rsi-suite=quick:unfinished", *SMALL)
    assert "no more problems" in done.text
    kept = sum(spend["calls"]["solve"] for spend in done.record["budget"].values())
    assert kept == len(calls()) > 0
