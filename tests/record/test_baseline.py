import pytest
from hypothesis import given
from hypothesis import strategies as st
from junitparser import JUnitXml
from msgspec.structs import replace
from scripted.hand_records import assessed

from pytest_rsibench import Measurement
from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.record.assessment import assess
from pytest_rsibench.record.baseline import as_baseline
from pytest_rsibench.record.pairing import seed_shares
from pytest_rsibench.record.schema import Tally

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
        (sized(scoring=4), "scoring version is 4, not 3"),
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
        "gate[baseline:score]": False,
    }
    # One cycle from 0.2 adds 0.1 to the first system, and 0.02 to the second.
    assert "score went from 0.300 to 0.220, a drop that is significantly more than" in done.text
    assert "itq went from 0.125 to 0.025, a drop that is significantly more than 0.05" in done.text
    refused = run(*worse, "--rsi-budget=3")
    assert (refused.code, refused.record) == (4, None)
    assert "--rsi-budget is 10, not 3" in refused.text
