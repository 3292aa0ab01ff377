"""`keep_loaded`, `deterministic` and `solve_batch` save calls, and change no figure."""

import os
import signal

import msgspec
import pytest

from pytest_rsibench.cli import main
from pytest_rsibench.record.audits.definitions import audits
from pytest_rsibench.record.schema import Record
from pytest_rsibench.store.entries import Startup

LEARNS = ("--rsi-axes=none", "--rsi-claims=learns")
SMALL = ("--rsi-axes=none", "--rsi-seeds=3")


def counts(calls, kind):
    return {call: count for call, count in calls.items() if call.split()[0] == kind}


def repeats(calls):
    solves = counts(calls, "solve")
    return sum(solves.values()) - len(solves)


def verdicts(done):
    assert done.code == 0, done.text
    return done.record["claims"], done.record["contrasts"], done.record["arms"]


def test_ten_seeds_take_four_loads_and_each_row_is_solved_once_by_a_state(run, calls):
    plain = run("--rsi-system=heavy:Plain", *LEARNS)
    assert calls.take()["load 0"] > 30

    heavy = run("--rsi-system=heavy:Heavy", *LEARNS)
    made = calls.take()
    assert counts(made, "load") == {"load 0": 4}
    assert made["mixed"] == 0
    # The controls were behind on every row, and twenty of their answers are asked for again.
    assert set(counts(made, "solve").values()) == {1, 2}
    assert repeats(made) == heavy.record["signs"]["asked_again"] <= 20
    assert [made[f"solve 0.2 row-{row}"] for row in range(10)] == [2] * 10
    assert verdicts(heavy) == verdicts(plain)
    assert heavy.record["budget"]["frozen"]["calls"]["solve"] == 20


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "jobs"),
    [
        (["--rsi-jobs=2"], {"0", "1"}),
        (["-n2"], {"0", "1"}),
        (["--rsi-concurrency=3"], {"0"}),
        (["--rsi-stop-early"], {"0"}),
    ],
    ids=lambda value: " ".join(sorted(value)),
)
def test_however_the_work_is_shared_no_answer_is_paid_for_twice(run, calls, options, jobs):
    stopping = [option for option in options if option == "--rsi-stop-early"]
    plain = run("--rsi-system=heavy:Plain", *LEARNS, *stopping)
    trained = counts(calls.take(), "modify")

    heavy = run("--rsi-system=heavy:Heavy", *LEARNS, *options)
    made = calls.take()
    assert verdicts(heavy) == verdicts(plain)
    assert counts(made, "modify") == trained
    assert repeats(made) == heavy.record["signs"]["asked_again"]
    assert {call.split()[1] for call in counts(made, "load")} == jobs
    assert made["mixed"] == 0


@pytest.mark.slow
def test_a_batch_of_the_wrong_length_is_repeated_singly_and_named_once(run, calls):
    done = run("--rsi-system=heavy:Short", *SMALL)
    assert verdicts(done) == verdicts(run("--rsi-system=heavy:Plain", *SMALL))
    assert done.text.count("returned a list of 3 for a batch of 4") == 1
    assert done.record["failures"] == []


def test_a_death_in_a_batch_costs_its_own_problem_alone(run, calls):
    done = run("--rsi-system=heavy:Choking", *SMALL)
    assert [(one["kind"], one["count"]) for one in done.record["failures"]] == [("crash", 1)] * 3


def test_an_outage_repeats_its_batch_whole(run, calls):
    done = run("--rsi-system=heavy:Interrupted", *SMALL)
    assert done.record["failures"] == []
    assert {len(call.split()) - 1 for call in counts(calls.take(), "batch")} == {4, 2}
    assert sum(spend["retries"] for spend in done.record["budget"].values()) == 1


@pytest.mark.slow
def test_a_capped_run_resumes_with_the_same_batches(run, calls):
    options = ("--rsi-system=heavy:Heavy", *SMALL)
    whole = run(*options)
    unbroken = calls.take()

    assert run(*options, "--rsi-max-tokens=14").record["stopped"]
    assert verdicts(run(*options, "--rsi-resume")) == verdicts(whole)
    resumed = calls.take()
    for kind in ("modify", "solve", "batch"):
        assert counts(resumed, kind) == counts(unbroken, kind)


@pytest.mark.slow
def test_a_killed_run_repeats_only_the_cycle_that_was_under_way(run, calls, start):
    options = ("--rsi-system=heavy:Heavy", *SMALL)
    process = start(*options, hold_at="modify 1 2")
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    resumed = run(*options, "--rsi-resume")
    repeated = [call for call, count in counts(calls.take(), "modify").items() if count > 1]
    assert repeated == ["modify 1 2"]
    assert verdicts(resumed) == verdicts(run(*options))


@pytest.mark.slow
def test_the_declarations_hold_on_a_cluster(run, calls, dask):
    options = ("--rsi-system=heavy:Heavy", *LEARNS, "--rsi-seeds=4")
    local = run(*options)
    calls.take()
    dask.add_workers("one", "two")
    remote = run(*options, f"--rsi-cluster={dask.address}", subprocess=True)
    made = calls.take()
    assert verdicts(remote) == verdicts(local)
    assert repeats(made) == remote.record["signs"]["asked_again"]
    assert set(counts(made, "load")) == {"load 0", "load 1"}
    assert made["mixed"] == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("system", "fault"),
    [
        ("Heavy", None),
        ("Short", "returned a list of 3 for a batch of 4"),
        ("Sampling", "16 of 16 answers changed"),
        ("Seeded", "Remove `deterministic = True`"),
        ("Stained", "its next untrained system gives other answers"),
    ],
)
def test_check_tests_each_declaration(project, calls, capsys, system, fault):
    code = main(["check", f"heavy:{system}"])
    text = " ".join(capsys.readouterr().out.split())
    assert (code, text.count("FAULT")) == ((1, 1) if fault else (0, 0)), text
    assert (fault or "a process that is kept loaded starts as a new one does") in text


def test_keep_loaded_is_advised_only_where_starting_is_most_of_a_long_wait(run):
    record = msgspec.convert(run("--rsi-system=heavy:Plain", *SMALL).record, Record)

    def advice(**times):
        record.signs.startup = Startup(**times)
        return [audit.message for audit in audits(record) if audit.kind == "slow-start"]

    [message] = advice(processes=10, seconds=60, of_seconds=100)
    assert "10 times took 60% of the run. Set `keep_loaded = True`" in message
    assert advice(processes=10, seconds=40, of_seconds=100) == []
    assert advice(processes=200, seconds=60, of_seconds=100) == []
    assert advice(processes=10, seconds=6, of_seconds=10) == []
