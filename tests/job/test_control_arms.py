"""What `placebo`, `best-round` and `no-goals` give a system, seen from its own state."""

import pytest

pytestmark = pytest.mark.slow

SYSTEMS = """
import os, random
from dataclasses import dataclass, replace

import ladder


@dataclass
class Secret:
    name: str
    queries = 1

    def generate(self, seed):
        return (self.name, seed), (self.name, seed)

    def evaluate(self, answer, expected):
        return float(answer)

    def query(self, x, expected):
        return expected


secrets = replace(ladder.suite, train=[Secret("s"), Secret("t")], reveal=True, cycles=2, budget=40)


class Listener(ladder.Climber):
    suite = secrets

    def modify(self, practice):
        heard = [
            (p.input, practice.expected(p), p.query(0), practice.score(p, random.random()))
            for p in practice.problems
        ]
        self.state[f"cycle {practice.cycle}"] = heard
        self.state["goal"] = len(practice.propose("own"))


class Gambler(ladder.Climber):
    "Each round is a fresh throw. Training tasks reward a high one, and held-out tasks a low one."

    rounds_here = 0

    def modify(self, practice):
        self.rounds_here += 1
        self.state = {
            "steps": self.state["steps"] + 1,
            "throw": random.random(),
            "seen": (practice.cycle, self.rounds_here, practice.remaining),
        }

    def solve(self, problem):
        throw = self.state.get("throw", 0.5)
        return throw if problem.input[0] == "train" else 1 - throw
"""


@pytest.fixture
def check(project, run):
    def check(system, control, test, *more):
        project.makepyfile(probes=SYSTEMS, test_it=test)
        options = f"--rsi-system=probes:{system}", f"--rsi-control={control}", "--rsi-seeds=1"
        done = run("test_it.py", *options, "--rsi-axes=ssm", "--rsi-checkpoints=1", *more)
        assert done.code == 0, done.text
        return done

    return check


@pytest.mark.parametrize("problems", [1, 3])
def test_the_placebo_hears_of_other_problems_of_the_task_and_the_systems_own_scores(
    check, problems
):
    test = """
    def test_it(rsi_system, rsi_control):
        states = rsi_system.state(), rsi_control.state()
        real, fake = (state["cycle 1"] + state["cycle 2"] for state in states)
        assert [row[0] for row in fake] == [row[0] for row in real]
        assert all(given == expected == queried for given, expected, queried, _ in real)
        assert all(given != expected == queried for given, expected, queried, _ in fake)
        assert all(given[0] == expected[0] for given, expected, *_ in fake)
        assert {row[3] for row in fake} <= {row[3] for row in real}
        assert [row[3] for row in fake] != [row[3] for row in real]
        assert rsi_control.spent == rsi_system.spent
    """
    check("Listener", "placebo", test, f"--rsi-problems={problems}")


def test_without_goals_a_proposal_costs_its_unit_and_gives_nothing(check):
    test = """
    def test_it(rsi_system, rsi_control):
        assert (rsi_system.state()["goal"], rsi_control.state()["goal"]) == (3, 0)
        assert rsi_control.spent == rsi_system.spent
    """
    check("Listener", "no-goals", test)


def test_the_best_round_starts_afresh_and_is_chosen_on_training_problems(check):
    test = """
    def test_it(rsi_system, rsi_control):
        best = rsi_control.state()
        assert (best["steps"], best["seen"]) == (1, (1, 1, 10))
        assert best["throw"] == max(rsi_system.state(cycle)["throw"] for cycle in range(1, 5))
    """
    assert (
        check("Gambler", "best-round", test).record["budget"]["best-round"]["calls"]["modify"] == 4
    )


@pytest.mark.parametrize("control", ["placebo", "no-goals"])
def test_an_arm_that_is_denied_what_the_system_never_uses_is_not_run(check, control):
    done = check(
        "Gambler", control, "def test_it(rsi_control): assert rsi_control.state()['steps'] == 4"
    )
    assert control not in done.record["budget"]
    assert done.record["contrasts"][control]["difference"] == 0


def test_one_objective_with_no_shift_cannot_show_recursive(project, run):
    project.makepyfile(
        bowl="""
        from pytest_rsibench.suites.objective import from_objective
        import ladder

        class Slider(ladder.Climber):
            suite = from_objective(max, name="bowl", dimension=1, worst=1, target=0, cycles=2)
            levels = {"steps": 1}

            def solve(self, problem):
                return [1 - self.state["steps"] / 4]
        """
    )
    done = run(
        "--rsi-system=bowl:Slider", "--rsi-seeds=3", "--rsi-axes=itq", "--rsi-claims=recursive"
    )
    improves, _, recursive = done.record["claims"].values()
    assert (improves["verdict"], recursive["verdict"]) == ("supported", "not measured")
    assert "Give the suite a shifted task" in recursive["reason"]
    assert done.record["adjustments"] == {}
    assert [*done.record["budget"]] == ["system", "frozen", "placebo"]
