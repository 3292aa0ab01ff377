import json
import shutil

import pytest
from benchmarks.baseline_gates import rates
from hypothesis import given
from hypothesis import strategies as st
from junitparser import JUnitXml
from msgspec import to_builtins
from msgspec.structs import replace
from scripted.hand_records import assessed

from pytest_rsibench import Measurement
from pytest_rsibench.axes.contrasts import FinalScore, TwoSides
from pytest_rsibench.axes.measurement import Cells
from pytest_rsibench.cli import main
from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.plan.source_hashes import combined_hash, evaluator_hash
from pytest_rsibench.record.assessment import assess
from pytest_rsibench.record.baseline import (
    baseline_gates,
    why_composite_has_no_gate,
    why_suite_differs,
)
from pytest_rsibench.record.earlier_run import as_baseline
from pytest_rsibench.record.pairing import seed_shares, shared_cells
from pytest_rsibench.record.schema import SCORING, Audit, Record, Rescoring, Settings, Tally
from pytest_rsibench.record.stopping import first_seeds, is_settled
from pytest_rsibench.stats.crossed import Cell

BEFORE = [0.3, 0.4, 0.5, 0.6, 0.7, 0.8]


def gates(before, now, max_drop=0.0):
    now.settings.baseline = as_baseline(before, "old.json", now, max_drop)
    return {gate.name: gate for gate in assess(now).gates}


def moved(changes):
    return assessed({"itq": [a + b for a, b in zip(BEFORE, changes, strict=True)]})


@pytest.mark.parametrize(
    ("changes", "max_drop", "passed", "unsettled"),
    [
        pytest.param([-0.05] * 6, 0, False, False, id="a drop far smaller than the seeds' spread"),
        pytest.param([-0.05] * 6, 0.04, False, False, id="more than is allowed"),
        pytest.param([-0.05] * 6, 0.05, True, False, id="just what is allowed"),
        pytest.param([-0.2, 0.1, -0.2, 0.1, -0.2, 0.1], 0, True, True, id="noise"),
        pytest.param([0.1] * 6, 0, True, False, id="a rise"),
    ],
)
def test_only_a_significant_excess_fails(changes, max_drop, passed, unsettled):
    gate = gates(moved([0] * 6), moved(changes), max_drop)["baseline:itq"]
    assert (gate.passed, gate.straddles) == (passed, unsettled)
    assert gate.value == pytest.approx(-sum(changes) / 6)


def at_depth(level):
    details = {"gain": 0.2, "levels": [level], "losses": {str(level): 0.1}, "knock_outs": {}}
    checks = [Measurement(axis="smd", value=None, seed=s, details=details) for s in range(6)]
    blank = assessed({"smd": BEFORE}, axes=["smd"])
    return assess(replace(blank, protocol="measured", measurements=checks))


def test_any_fall_in_depth_fails():
    fallen = gates(at_depth(3), at_depth(2), max_drop=0.5)["baseline:smd"]
    assert not fallen.passed
    assert "smd went from 0.800 to 0.600" in fallen.message
    assert gates(at_depth(3), at_depth(3))["baseline:smd"].passed


def test_an_axis_that_is_no_longer_measured_fails_unless_it_was_left_out():
    before = assessed({"itq": BEFORE, "mas": BEFORE})
    lost = gates(before, assessed({"itq": BEFORE}), max_drop=1)["baseline:mas"]
    assert not lost.passed
    assert "is now not measured" in lost.message
    assert list(gates(before, assessed({"itq": BEFORE}, axes=["itq"]))) == ["baseline:itq"]


def sized(cycles=4, **changes):
    return replace(assessed({"itq": BEFORE}, sizes={"cycles": cycles}), **changes)


def resplit():
    record = sized()
    record.provenance.task_split = {"heldout": ["z"]}
    return record


@pytest.mark.parametrize(
    ("earlier", "words"),
    [
        (sized(protocol="measured"), "protocol is measured, not reported"),
        (sized(scoring=SCORING + 1), f"scoring version is {SCORING + 1}, not {SCORING}"),
        (sized(audits=[Audit("edited", "It was edited.", voids=True)]), "a void run"),
        (sized(suite="other-v1"), "suite is other-v1"),
        (resplit(), "task split is {'heldout': ['z']}"),
        (sized(seeds=list(range(7))), "--rsi-seeds is 7, not 6"),
        (sized(seeds=list(range(1, 7))), "--rsi-first-seed is 1, not 0"),
        (sized(cycles=9), "--rsi-cycles is 9, not 4"),
        (assessed({"itq": BEFORE}, chain_axes=True), "--rsi-chain-axes is True, not False"),
        (sized(stopped="Interrupted."), "did not finish"),
        (assessed({"itq": BEFORE}, checks={"itq": Tally(7, 7, 6)}), "did not finish"),
        (assessed({"own": BEFORE}, axes=["own"]), "none of this run's axes"),
    ],
)
def test_a_refusal_names_the_difference(earlier, words):
    with pytest.raises(InputError, match=r"old\.json") as error:
        as_baseline(earlier, "old.json", sized(), 0)
    assert words in str(error.value)


def test_a_gate_that_could_never_fail_is_refused():
    few = assessed({"itq": BEFORE[:2]})
    with pytest.raises(InputError, match="at least 3 seeds"):
        as_baseline(few, "old.json", few, 0)
    enough = assessed({"itq": BEFORE[:3]})
    assert not gates(enough, assessed({"itq": [0.2, 0.3, 0.4]}))["baseline:itq"].passed


@given(st.lists(st.tuples(st.none() | st.floats(0, 1), st.floats(1, 3)), max_size=6))
def test_the_seeds_shares_average_to_the_score(figures):
    record = assessed({"itq": [0.2, 0.4]})
    record.measurements += [
        Measurement(axis="itq", value=value, out_of=out_of, seed=index % 2)
        for index, (value, out_of) in enumerate(figures)
    ]
    record = assess(record)
    assert sum(seed_shares(record, "itq").values()) / 2 == pytest.approx(record.axes["itq"].score)


def test_through_pytest_and_junit(project, run):
    project.makepyfile(
        worse="import ladder\nclass Climber(ladder.Climber):\n"
        " def solve(self, problem): return 0.2 + 0.02 * self.state['steps']"
    )
    small = "--rsi-seeds=6", "--rsi-axes=itq,ssm", "--rsi-cycles=1"
    assert run("--rsi-system=ladder:Climber", *small, "--rsi-json=old.json").code == 0
    worse = "--rsi-system=worse:Climber", *small, "--rsi-baseline=old.json"
    done = run(*worse, "--rsi-max-drop=0.05", "--junitxml=junit.xml")
    [suite] = JUnitXml.fromfile(str(project.path / "junit.xml"))
    found = {case.name: case.is_passed for case in suite if case.name.startswith("gate")}
    assert done.code == 1
    assert found == {
        "gate[baseline:itq]": False,
        "gate[baseline:ssm]": True,
        "gate[baseline:composite]": False,
        "gate[baseline:score]": False,
    }
    # One cycle from 0.2 adds 0.1 to the first system, and 0.02 to the second.
    assert "score went from 0.300 to 0.220, a drop of more than 0.05." in done.text
    assert "itq went from 0.125 to 0.025, a drop that is significantly more than 0.05" in done.text
    refused = run(*worse, "--rsi-budget=3")
    assert (refused.code, refused.record) == (4, None)
    assert "--rsi-budget is 10, not 3" in refused.text


def test_by_default_an_axis_may_drop_by_five_points():
    assert gates(moved([0] * 6), moved([-0.05] * 6), None)["baseline:itq"].passed
    assert not gates(moved([0] * 6), moved([-0.06] * 6), None)["baseline:itq"].passed


def examined(scores, scoring=SCORING):
    """A record of final scores. For each seed, `scores` has the score of each problem."""
    checks = []
    for seed, by_problem in scores.items():
        rows = len(by_problem)
        figures = [score / 10 for score in by_problem.values()]
        columns = {"value": figures, "system": figures, "out_of": [0.1] * rows}
        cells = Cells(["task"] * rows, list(by_problem), [1] * rows, columns)
        checks.append(Measurement(axis="contrast:improves", value=0, seed=seed, cells=cells))
    return Record(
        format=1,
        scoring=scoring,
        protocol="measured",
        system="by:hand",
        suite=None,
        seeds=list(range(6)),
        settings=Settings(axes=[], weights={}, claims=[]),
        measurements=checks,
    )


def level(changes, problems="abcdefghij", scoring=SCORING):
    """Each seed scores 0.7 and its change on every problem."""
    scores = {seed: dict.fromkeys(problems, 0.7 + change) for seed, change in enumerate(changes)}
    return examined(scores, scoring)


def score_gate(before, now, max_drop=None):
    now.settings.baseline = as_baseline(before, "old.json", now, max_drop)
    [gate] = baseline_gates(now, now.settings.baseline)
    return gate


SAME = [0] * 6
# The standard error of these is 0.1 / √5, so the margin is 0.115, and 0.103 at the level of 3.5%.
NOISE = [0.1, -0.1] * 3


@pytest.mark.parametrize(
    ("changes", "max_drop", "passed", "words"),
    [
        ([x - 0.03 for x in NOISE], 0.02, False, "0.700 to 0.670, a drop of more than 0.02."),
        ([x - 0.02 for x in NOISE], 0.02, True, "could have seen is 0.020."),
        ([-0.03] * 6, 0.04, True, "could have seen is 0.040."),
        ([-0.03] * 6, None, False, "a significant drop"),
        ([x - 0.01 for x in NOISE], 0, False, "No number of rows"),
        ([x - 0.01 for x in NOISE], None, True, "±0.115, is larger than the drop allowed."),
        ([x - 0.09 for x in NOISE], None, True, "About 53 held-out rows a seed, not 10,"),
        ([x - 0.11 for x in NOISE], None, False, "a drop of more than 0.05."),
        ([x * 0.48 - 0.051 for x in NOISE], None, False, "a drop of more than 0.05."),
        ([x * 0.48 - 0.049 for x in NOISE], None, True, "could have seen is 0.050."),
        (SAME, None, True, "0.700 to 0.700"),
    ],
)
def test_the_score_is_gated_on_the_drop_seen(changes, max_drop, passed, words):
    gate = score_gate(level(SAME), level(changes), max_drop)
    assert gate.passed == passed
    assert words in gate.message


def test_a_record_of_scoring_3_keeps_its_rule():
    now = level([x - 0.03 for x in NOISE], scoring=3)
    assert score_gate(level(SAME, scoring=3), now, 0.02).passed


@pytest.mark.parametrize(
    ("changes", "max_drop", "settled"),
    [
        ([x - 0.03 for x in NOISE], 0.02, False),
        (NOISE, 0.02, False),
        (NOISE, None, False),
        ([x - 0.3 for x in NOISE], 0.02, True),
        ([x + 0.2 for x in NOISE], 0.02, True),
        ([-0.03] * 6, None, True),
        (SAME, None, True),
    ],
)
def test_a_run_does_not_stop_early_on_a_drop_that_may_be_noise(changes, max_drop, settled):
    now = level(changes)
    now.settings.baseline = as_baseline(level(SAME), "old.json", now, max_drop)
    now = first_seeds(replace(now, measurements=now.measurements[:5]), 5)
    now.gates = baseline_gates(now, now.settings.baseline)
    assert is_settled(now) == settled


def test_leaving_out_the_hard_problems_hides_no_drop():
    before = examined({seed: {"a": 0.9, "b": 0.9, "c": 0.0} for seed in range(6)})
    now = examined({seed: {"a": 0.7, "b": 0.7} for seed in range(6)})
    gate = score_gate(before, now, 0.05)
    assert not gate.passed
    assert "0.900 to 0.700 on the problems that both runs scored" in gate.message


def test_a_seed_that_one_run_lacks_is_left_out_of_both():
    whole, lacking = level([0, 0, 0, 0, 0, -0.6]), level([-0.1] * 5)
    assert score_gate(whole, lacking).value == pytest.approx(0.1)
    assert not score_gate(whole, lacking).passed
    lacking.signs.heldout_problems = whole.signs.heldout_problems = dict.fromkeys(range(6), "same")
    assert score_gate(lacking, whole).value == pytest.approx(-0.1)


@pytest.mark.parametrize("now", [level(SAME, "abcd"), level([0, 0])])
def test_a_gate_fails_on_under_half_of_the_baseline(now):
    gate = score_gate(level(SAME), now)
    assert (gate.passed, gate.value) == (False, None)
    assert "under half" in gate.message


def test_two_seeds_in_common_are_not_taken_for_a_test():
    assert not score_gate(level([0] * 3), level([0, -0.2])).passed


def test_a_problem_is_shared_though_only_one_run_names_it():
    named = [Cell(0, "task", problem, 1, 1, 1) for problem in "abc"]
    unnamed = [named[0], Cell(0, "task", None, 2, 2, 2)]
    assert shared_cells(named, unnamed) == named
    assert shared_cells(unnamed, named) == unnamed
    assert shared_cells([*unnamed, named[1]], unnamed) == unnamed


def test_other_held_out_problems_fail_the_gate():
    before, now = level(SAME), level(SAME)
    before.signs.heldout_problems = {0: "one", 1: "two"}
    now.signs.heldout_problems = {0: "one"}
    assert score_gate(before, now).passed
    now.signs.heldout_problems[1] = "other"
    assert not score_gate(before, now).passed
    assert "held-out problems are not the baseline's" in score_gate(before, now).message


def test_an_older_baseline_shows_its_problems_in_its_cells():
    assert score_gate(level(SAME, scoring=3), level(SAME, "abcdefghi")).passed
    assert not score_gate(level(SAME, scoring=3), level(SAME, "abcdefghiz")).passed


def with_files(suite, scoring=SCORING):
    record = level(SAME, scoring=scoring)
    record.provenance.evaluator_hash = combined_hash(suite)
    if scoring >= 4:
        record.provenance.sources = {"system": {"agent.py": "any"}, "suite": suite}
    return record


BOTH = {"agent.py": "1", "scorer.py": "2"}


@pytest.mark.parametrize(
    ("scoring", "then", "now", "changed"),
    [
        (4, BOTH, BOTH, []),
        (4, BOTH, BOTH | {"agent.py": "3"}, []),
        (4, BOTH, BOTH | {"scorer.py": "3"}, ["scorer.py"]),
        (4, BOTH, BOTH | {"new.py": "3"}, ["new.py"]),
        (4, BOTH, {"agent.py": "1"}, ["scorer.py"]),
        (4, BOTH, {"agent.py": "3", "/elsewhere/scorer.py": "2"}, []),
        (3, BOTH, BOTH, []),
        (3, BOTH, BOTH | {"scorer.py": "3"}, ["scorer.py"]),
        (3, {"agent.py": "1"}, {"agent.py": "3"}, []),
        (1, BOTH, BOTH | {"scorer.py": "3"}, []),
    ],
)
def test_only_a_file_that_is_the_systems_too_may_change(scoring, then, now, changed):
    record = with_files(now)
    assert score_gate(with_files(then, scoring), record).passed == (not changed)
    assert record.settings.baseline.changed_files == changed
    assert all(file in why_suite_differs(record) for file in changed)


def test_a_rescored_baseline_has_the_scorer_that_rescored_it():
    before, mended = with_files(BOTH), BOTH | {"scorer.py": "3"}
    before.provenance.rescored = Rescoring(None, before.provenance.evaluator_hash, 1)
    before.provenance.evaluator_hash = combined_hash(mended)
    assert score_gate(before, with_files(mended)).passed
    assert not score_gate(before, with_files(BOTH)).passed


def test_a_baseline_of_another_system_names_it():
    assert as_baseline(sized(), "old.json", sized(), None).other_system is None
    assert as_baseline(sized(system="a:b"), "old.json", sized(), None).other_system == "a:b"


def test_edited_data_fails_every_gate_and_the_record_verifies(project, run):
    rows = [f"question {number},town\n" for number in range(40)]
    (project.path / "t.csv").write_text("".join(["input,expected\n", *rows]))
    project.makepyfile(
        agent="import sums\nclass Agent(sums.Model):\n"
        " def solve(self, problem): return 'town' * self.state['cycle']"
    )
    options = "--rsi-system=agent:Agent", "--rsi-suite=t.csv", "--rsi-axes=itq", "--rsi-seeds=3"
    options += "--rsi-cycles=1", "--rsi-problems=4"
    assert run(*options, "--rsi-json=old.json").code == 0
    (project.path / "t.csv").write_text("".join(["input,expected\n", *rows[:25]]))
    done = run(*options, "--rsi-baseline=old.json", "--rsi-json=new.json")
    assert done.code == 1
    assert [gate["passed"] for gate in done.record["gates"]] == [False, False]
    assert "The held-out problems are not the baseline's." in done.text
    assert "since the baseline, in t.csv." in done.text
    assert main(["verify", "new.json"]) == 0


@pytest.mark.slow
def test_a_baseline_of_scoring_3_serves_until_its_data_is_edited(project, run, request):
    for sample in (request.config.rootpath / "tests/samples/format-2").glob("trained.*"):
        shutil.copy(sample, project.path)
    old = json.loads((project.path / "trained.json").read_text())
    options = [f"--rsi-{name}={size}" for name, size in old["settings"]["sizes"].items()]
    options += "--rsi-system=trained:Labels", "--rsi-suite=trained.csv", "--rsi-seeds=4"
    options += "--rsi-axes=itq,ssm,mas", "--rsi-baseline=trained.json"
    passed = {gate["name"]: gate["passed"] for gate in run(*options).record["gates"]}
    names = "itq", "ssm", "mas", "composite", "score"
    assert passed == {f"baseline:{name}": True for name in names}
    data = project.path / "trained.csv"
    data.write_text(data.read_text().replace(",a\n", ",b\n"))
    done = run(*options)
    assert not any(gate["passed"] for gate in done.record["gates"])
    assert "The held-out problems are not the baseline's." in done.text


@pytest.mark.slow
def test_one_history_is_a_baseline_with_one_seed(project, run):
    rows = [f"{number},{number}\n" for number in range(30)]
    (project.path / "t.csv").write_text("".join(["input,expected\n", *rows]))
    project.makepyfile(
        agent="from pathlib import Path\nclass Agent:\n"
        " def __init__(self, version): self.known = int(Path(version).read_text())\n"
        " def solve(self, problem): return problem.input if int(problem.input) < self.known else ''"
    )
    project.makefile(".txt", v0="5", v1="25")
    options = "--rsi-system=agent:Agent", "--rsi-suite=t.csv", "--rsi-history=v*.txt"
    assert run(*options, "--rsi-json=old.json").record["seeds"] == [0]
    assert run(*options, "--rsi-baseline=old.json").code == 0
    project.makefile(".txt", v1="15")
    done = run(*options, "--rsi-baseline=old.json")
    assert done.code == 1
    assert "score went from 0.833 to 0.500, a significant drop" in done.text


@pytest.mark.slow
def test_few_unchanged_systems_fail_at_the_default_size():
    default, on_any_drop_over_the_default, _ = rates("alike", 20, 0.02, drop=0, experiments=1000)
    assert on_any_drop_over_the_default > 0.1
    assert default <= 0.05


def troubled(right=1.0, crashed=(), left_out=(), scoring=SCORING):
    """Each seed has 20 problems, and scores 0 on those that crashed or were left out."""
    record = examined({seed: {f"p{n}": right for n in range(20)} for seed in range(6)}, scoring)
    checks = []
    for check in record.measurements:
        scores = [0.0 if n in crashed or n in left_out else right for n in range(20)]
        cells = replace(
            check.cells,
            columns={"value": scores, "system": scores, "control": [0.0] * 20, "out_of": [1] * 20},
            crashed=[n in crashed for n in range(20)] if crashed else [],
            left_out=["unscored" * (n in left_out) for n in range(20)] if left_out else [],
        )
        sides = TwoSides("frozen", FinalScore(right), FinalScore(0.0))
        checks.append(replace(check.with_cells(cells), details=to_builtins(sides)))
    return replace(record, measurements=checks)


@pytest.mark.parametrize(
    ("before", "now", "passed"),
    [
        pytest.param({"left_out": range(4)}, {"left_out": range(4)}, True, id="same left out"),
        pytest.param({"crashed": range(7)}, {"crashed": range(7, 14)}, True, id="other crashes"),
        pytest.param({"crashed": range(8)}, {"crashed": range(8, 16)}, True, id="little shared"),
        pytest.param({"crashed": range(6)}, {"right": 0.8}, False, id="crashes hide a drop"),
        pytest.param({"crashed": range(6)}, {}, True, id="crashes mended"),
        pytest.param({}, {"left_out": range(4)}, False, id="newly left out"),
        pytest.param({"scoring": 3}, {"left_out": range(4)}, True, id="older baseline"),
    ],
)
def test_the_baseline_is_counted_as_this_run_is(before, now, passed):
    gate = gates(assess(troubled(**before)), troubled(**now), 0.05)["baseline:score"]
    assert gate.passed == passed
    assert ("does not hold" in gate.message) != passed


def test_stopping_early_cuts_down_the_baseline_however_it_is_counted():
    now = troubled()
    now.settings.baseline = as_baseline(assess(troubled(crashed=[0])), "old.json", now, None)
    for record, seeds in ((first_seeds(now, 3), 3), (now, 6)):
        cells = record.settings.baseline.counted_otherwise["without-crashes"].score.cells
        assert {cell.seed for cell in cells} == set(range(seeds))


def test_no_message_speaks_of_a_drop_of_more_than_1():
    before, now = level([0.3, -0.7, 0.3]), level([-0.7, 0.3, 0.3])
    message = score_gate(before, now).message
    assert "could have seen is 1.000. The run's noise, ±1.000," in message


@pytest.mark.parametrize("scoring", [2, 3])
def test_an_older_baseline_serves_though_checks_now_count_in_the_hash(scoring):
    now = with_files(BOTH)
    now.provenance.check_sources = {"own": {"test_own.py": "4"}}
    now.provenance.evaluator_hash = evaluator_hash(BOTH, now.provenance.check_sources)
    assert score_gate(with_files(BOTH, scoring), now).passed


def two_axes(itq):
    return assessed({"itq": itq, "mas": [0.9] * 6})


def test_a_small_drop_in_a_weak_axis_fails_the_composite():
    found = gates(two_axes([0.05] * 6), two_axes([0.01] * 6), None)
    assert found["baseline:itq"].passed
    assert not found["baseline:composite"].passed
    assert found["baseline:composite"].value == pytest.approx(0.09 / 0.95 - 0.018 / 0.91)


def test_noise_does_not_fail_the_composite():
    gate = gates(two_axes([0.4] * 6), two_axes([0.3 + x for x in NOISE]), None)[
        "baseline:composite"
    ]
    assert (gate.passed, gate.straddles) == (True, True)
    # The composite goes from 0.554 to 0.45, so it falls by 1.038 for each 1 that itq does.
    assert gate.least_drop == pytest.approx(0.05 + 1.038 * 0.115, abs=1e-3)


def test_the_composite_is_gated_only_on_the_same_axes_and_weights():
    weighted, more = two_axes(BEFORE), assessed(dict.fromkeys(("itq", "mas", "ssm"), BEFORE))
    weighted.settings.weights["itq"] = 2
    for now in (weighted, more):
        assert "baseline:composite" not in gates(two_axes(BEFORE), now)
        assert "no gate" in why_composite_has_no_gate(assess(now))
    assert not gates(two_axes(BEFORE), assessed({"itq": BEFORE}))["baseline:composite"].passed
