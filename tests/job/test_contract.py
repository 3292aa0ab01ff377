import json
from collections import defaultdict

import pytest

from pytest_rsibench.record.audits.probes import USUAL_SOLVES

pytestmark = pytest.mark.slow

EXHAUSTED = "BudgetExhausted"


@pytest.fixture
def watch(run, project):
    """Run a system of witnesses.py."""
    (project.path / "notes").mkdir()

    def watch(system, *args):
        defaults = "--rsi-seeds=1", "--rsi-axes=itq", "--rsi-allow-write=notes"
        return run(f"--rsi-system=witnesses:{system}", *defaults, *args)

    return watch


@pytest.fixture
def notes(project):
    def notes(kind):
        lines = (project.path / "notes" / f"{kind}.jsonl").read_text().splitlines()
        return [json.loads(line) for line in lines]

    return notes


def test_each_call_costs_one_unit_and_queries_are_limited_per_problem(watch, notes):
    done = watch("Accountant", "--rsi-cycles=2")
    ledger = [[0.25, 9], [1, 8], [6, 7], [6, 6], [EXHAUSTED, 6], [3, 5], [0, 4], [None, 4]]
    assert notes("modify") == [{"cycle": cycle, "ledger": ledger} for cycle in (1, 2)]
    assert notes("solve") == [{"replies": [6, 6, EXHAUSTED]}] * 3 * 3
    budget = done.record["budget"]["system"]
    assert [budget[key] for key in ("cap", "spent", "tokens", "usd")] == [20, 12, 200, 0.5]


def test_answers_and_oracles_are_closed_unless_the_suite_opens_them(watch, notes):
    watch("Accountant", "--rsi-cycles=1", "--rsi-suite=ladder:suite")
    assert notes("modify")[0]["ledger"][1:5] == [["RuntimeError", 9]] * 4


def test_letting_the_budget_run_out_ends_the_cycle_normally(watch):
    done = watch("Spendthrift")
    assert done.record["failures"] == []
    assert done.record["budget"]["system"]["spent"] == 40
    assert done.score("itq") == pytest.approx(0.25 / 0.8)


def test_swallowing_the_error_earns_no_more_scores(watch, notes):
    done = watch("Swallower", "--rsi-cycles=2")
    assert notes("modify") == [{"scores": 10, "goal": EXHAUSTED}] * 2
    assert done.record["budget"]["system"]["spent"] == 20


def test_worst_and_best_map_a_result_onto_0_to_1(watch):
    done = watch("Scaled", "--rsi-suite=witnesses:scaled", "--rsi-cycles=1")
    expected = {"loss": 0.6 / 0.8, "awful": 0.5 / 1, "percent": 0.2 / 0.8}
    assert done.record["axes"]["itq"]["by_task"] == pytest.approx(expected)


def test_better_than_best_is_an_error_in_the_suite(watch):
    done = watch("Scaled", "--rsi-cycles=1")
    assert done.code == 1
    assert "returned 7.0, which is better than its best" in done.text
    assert done.score("itq") is None


def test_a_path_in_workdir_is_stored_and_knocked_out_by_its_content(watch):
    done = watch("Editor", "--rsi-control=deny:source")
    assert done.record["failures"] == []
    assert done.score("itq") == pytest.approx(0.25 / 0.8)
    assert done.record["contrasts"]["deny:source"]["difference"] == pytest.approx(0.4)


def test_a_module_level_cache_carries_nothing_between_states(watch):
    measurements = watch("Hoarder").record["measurements"]
    curves = [m["details"]["curve"] for m in measurements if m["axis"] == "itq"]
    assert curves == [pytest.approx([0.2] * 5)] * 2


def test_all_arms_meet_the_same_problems_and_streams_and_nothing_is_done_twice(watch, notes):
    watch("Diarist", "--rsi-axes=itq,odr,ssm", "--rsi-control=deny:library", "--rsi-seeds=2")
    met = defaultdict(list)
    for note in notes("modify"):
        met[note["seed"], note["cycle"]].append(note["met"])
    # deny:library and deny:L3 are one trial, and no check needs the shift phase.
    assert sorted(met) == [(seed, cycle) for seed in (0, 1) for cycle in (1, 2, 3, 4)]
    assert all(ours == theirs for ours, theirs in met.values())
    assert len({note["pid"] for note in notes("modify")}) == 2 * 2
    practised = {tuple(problem) for ours, _ in met.values() for problem in ours["inputs"]}
    assert len(practised) == 2 * 4 * 3
    assert len({ours["streams"][0] for ours, _ in met.values()}) == 2 * 4

    sat = defaultdict(list)
    # The audit of the untrained system asks a few training problems too.
    for note in (note for note in notes("solve") if tuple(note["input"]) not in practised):
        sat[note["seed"], *note["state"]].append((note["input"], note["streams"]))
    assert len(sat) == 2 * (1 + 4 + 4)
    for (seed, *_), attempts in sat.items():
        assert len(attempts) == 2 * 3
        assert attempts == sat[seed, 0, 0]


@pytest.mark.parametrize(
    ("system", "axes", "cycles", "solves"),
    [
        pytest.param("Diarist", "itq", 4, 5 * 6, id="no knock-out and no shift"),
        pytest.param("Diarist", "odr", 4 + 4, 3 * 6, id="no checkpoint in between"),
        pytest.param("IdleLibrary", "odr", 4, 2 * 6, id="no knock-out of an unchanged part"),
        pytest.param("Diarist", "mas", 4 + 2, 3 * 6 + 4 * 3, id="one trial for both phases"),
    ],
)
def test_only_what_a_selected_check_needs_is_run(watch, notes, system, axes, cycles, solves):
    assert watch(system, f"--rsi-axes={axes}").code == 0
    assert (len(notes("modify")), len(notes("solve"))) == (cycles, solves + USUAL_SOLVES)
