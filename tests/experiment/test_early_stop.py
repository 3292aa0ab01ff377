import pytest

import pytest_rsibench
from pytest_rsibench.record import files
from pytest_rsibench.record.verification import mismatches
from pytest_rsibench.stats.intervals import alpha_after

CHEAP = ("--rsi-axes=none", "--rsi-stop-early")
SMALL = ("--rsi-problems=2", "--rsi-checkpoints=1")


@pytest.fixture(autouse=True)
def calls(tmp_path, monkeypatch):
    monkeypatch.setenv("CALLS", str(path := tmp_path / "calls"))
    return path


def system(arguments=""):
    return f"--rsi-system=stopping:Gains({arguments})"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seeds", "most", "alpha"),
    [(10, None, 0.05), (5, 5, 0.05), (5, 10, 0.01), (10, 10, 0.04), (20, 20, 0.03), (50, 50, 0.01)],
)
def test_the_looks_and_the_end_share_five_percent(seeds, most, alpha):
    assert alpha_after(seeds, most) == alpha


def test_a_clear_gain_is_supported_from_a_tenth_of_the_solves(run, project, calls):
    finished = run(system(), *CHEAP, "--rsi-require=improves", "--rsi-json=out.json")
    record = finished.record
    assert (finished.code, record["claims"]["improves"]["verdict"]) == (0, "supported")
    assert (record["seeds"], record["stopped"]) == ([0, 1, 2, 3, 4], None)
    assert len(calls.read_text()) == 5 * 2 * 20 + record["budget"]["frozen"]["calls"]["audit"]
    assert "5 seeds of 10 (stopped early)" in finished.text
    assert "99% interval" in finished.text
    finished.result.assert_outcomes(passed=6, skipped=5)
    assert mismatches(files.load(project.path / "out.json")) == []


@pytest.mark.slow
def test_a_gain_that_one_collapse_would_undo_runs_to_the_end(run):
    record = run(system("start=0.8, gain=0.1"), *CHEAP, *SMALL).record
    assert len(record["seeds"]) == 10
    assert record["contrasts"]["improves"]["alpha"] == 0.04
    assert record["claims"]["improves"]["verdict"] == "supported"


def test_no_gain_stops_at_the_first_look(run):
    record = run(system("gain=0, spread=0"), *CHEAP, *SMALL).record
    assert (len(record["seeds"]), record["claims"]["improves"]["verdict"]) == (5, "inconclusive")


@pytest.mark.slow
def test_a_gate_that_is_not_settled_keeps_the_run_going(run):
    options = (system(), "--rsi-axes=itq", "--rsi-stop-early", "--rsi-seeds=6", *SMALL)
    clear = run(*options, "--rsi-min=itq=0.01").record
    assert len(clear["seeds"]) == 5
    close = run(*options, f"--rsi-min=itq={clear['axes']['itq']['score']}").record
    assert len(close["seeds"]) == 6


@pytest.mark.slow
def test_a_baseline_is_paired_on_the_seeds_that_ran(run):
    options = ("--rsi-axes=none", "--rsi-seeds=6", *SMALL)
    run(system(), *options, "--rsi-json=base.json")
    worse = run(system("gain=0.3"), *options, "--rsi-stop-early", "--rsi-baseline=base.json")
    (gate,) = worse.record["gates"]
    assert (len(worse.record["seeds"]), gate["passed"]) == (5, False)
    assert gate["value"] == pytest.approx(0.2)
    assert "a significant drop" in gate["message"]


@pytest.mark.slow
def test_jobs_xdist_and_the_api_stop_at_the_same_look(run, project):
    project.makepyfile("def test_mine(rsi_system, rsi_seed): assert rsi_seed < 5")
    project.syspathinsert()
    runs = [run(system(), *CHEAP, *SMALL, how) for how in ("--rsi-jobs=1", "--rsi-jobs=3", "-n2")]
    assert [finished.code for finished in runs] == [0, 0, 0]
    contrasts = [finished.record["contrasts"] for finished in runs]
    result = pytest_rsibench.run(
        "stopping:Gains", axes="none", stop_early=True, problems=2, checkpoints=1
    )
    assert contrasts == [result.record["contrasts"]] * 3


@pytest.mark.slow
def test_resuming_with_more_seeds_runs_only_those_and_says_so(run, calls):
    options = (system(), "--rsi-axes=none", *SMALL)
    run(*options, "--rsi-seeds=3")
    record = run(*options, "--rsi-seeds=4", "--rsi-resume").record
    assert len(calls.read_text()) == 4 * 2 * 2 + record["budget"]["frozen"]["calls"]["audit"]
    assert record["seeds"] == [0, 1, 2, 3]
    assert "seeds-added" in [audit["kind"] for audit in record["audits"]]
    assert "--rsi-seeds was 4, and is now 3" in run(*options, "--rsi-seeds=3", "--rsi-resume").text
