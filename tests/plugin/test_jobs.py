"""Spreading a run over processes changes neither its work nor its figures."""

import pytest

JOBS, XDIST, XDIST_EACH = ["--rsi-jobs=2"], ["-n2"], ["-n2", "--dist=each"]


@pytest.mark.parametrize(
    ("options", "ways"),
    [
        (["--rsi-system=tracked:Walker", "--rsi-axes=mas,itq"], [JOBS, XDIST_EACH]),
        (["--rsi-system=tracked:Reporter", "--rsi-axes=itq"], [JOBS, XDIST]),
    ],
    ids=["measured", "reported"],
)
@pytest.mark.slow
def test_each_trial_runs_once_and_gives_the_same_bits(run, calls, figures, options, ways):
    options = *options, "--rsi-seeds=2", "--rsi-cycles=2", "--rsi-min=itq=0"
    alone, expected = run(*options), calls.take()
    assert alone.code == 0
    assert expected["modify 0 1"] == expected["modify 1 2"] == 1
    assert len(set(alone.record["axes"]["itq"]["by_seed"].values())) == 2
    for way in ways:
        done = run(*options, *way)
        assert done.code == 0, way
        assert calls.take() == expected, way
        assert figures(done.record) == figures(alone.record), way


def test_the_second_job_goes_on_while_the_first_waits(start, calls):
    options = "--rsi-system=tracked:Walker", "--rsi-seeds=2", "--rsi-axes=itq", "--rsi-jobs=2"
    process = start(*options, hold_at="modify 0 1")
    calls.wait_for("modify 1 3")
    assert "modify 0 2" not in calls.take()
    calls.release()
    process.communicate(timeout=60)
    assert process.returncode == 0


@pytest.mark.slow
def test_many_similar_tasks_do_not_narrow_the_interval_of_five_seeds(run):
    done = run("--rsi-system=tracked:Moody", "--rsi-seeds=5", "--rsi-axes=itq")
    assert len(done.record["axes"]["itq"]["by_task"]) == 20
    # Scores of 0.1 to 0.9 have a standard error of 0.1414, and t with 4 degrees is 2.776.
    assert done.record["axes"]["itq"]["interval"] == pytest.approx([0.1074, 0.8926], abs=1e-4)
