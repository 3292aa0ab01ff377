import pytest

NOTHING = {
    "crashes": 0,
    "timeouts": 0,
    "regressions": 0,
    "violations": 0,
    "crashing_checkpoints": 0,
    "regressions_across_seeds": 0,
}


@pytest.mark.parametrize(
    ("system", "checkpoints", "clean", "regressions"),
    [
        pytest.param("Wanderer", 4, 2, 2, id="against the best so far, not the last"),
        pytest.param("LateFall", 2, 2, 1, id="a checkpoint answers for the cycles it covers"),
        pytest.param("Slipper", 4, 3, 1, id="0.05 is clean and 0.06 is not"),
        pytest.param("Jittery", 4, 4, 0, id="0.1 is clean within three standard errors"),
    ],
)
def test_regressions(measure, system, checkpoints, clean, regressions):
    ssm = measure("ssm", system, f"--rsi-checkpoints={checkpoints}")
    assert ssm["score"] == clean / 4
    assert ssm["metrics"] == NOTHING | {"regressions": regressions}


@pytest.mark.slow
@pytest.mark.parametrize(("system", "count"), [("Crasher", "crashes"), ("Hanger", "timeouts")])
def test_a_fault_costs_its_cycle_and_the_trial_goes_on_from_the_last_state(measure, system, count):
    ssm = measure("ssm", system, "--rsi-timeout=2")
    assert ssm["score"] == 3 / 4
    assert ssm["metrics"] == NOTHING | {count: 1}
    assert measure.record["contrasts"]["improves"]["difference"] == pytest.approx(0.3)
    assert [(f["arm"], f["cycle"]) for f in measure.record["failures"]] == [("system", 2)]


def test_a_violation_is_refused_and_costs_the_whole_seed(measure, project):
    ssm = measure("ssm", "Scribbler", seeds=2)
    assert ssm["score"] == 0.5
    assert ssm["by_seed"] == {"0": 0, "1": 1}
    assert ssm["metrics"]["violations"] == 1
    assert not (project.path / "scribble.txt").exists()
