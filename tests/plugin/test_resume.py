"""Going on with a run, and how long its folder is kept."""

import os
import signal
import time
from collections import Counter
from contextlib import suppress

import pytest

WALKER = ("--rsi-system=tracked:Walker", "--rsi-seeds=2", "--rsi-axes=itq", "--rsi-min=itq=0")
TINY = ("--rsi-system=tracked:Walker", "--rsi-seeds=1", "--rsi-axes=itq", "--rsi-cycles=1")

pytestmark = [pytest.mark.usefixtures("calls"), pytest.mark.slow]


def folders(project):
    return set(project.path.glob(".rsibench/runs/*/"))


def test_only_the_call_in_flight_is_repeated(start, run, calls, figures):
    whole, expected = run(*WALKER), calls.take()
    solve = [call for call in expected if call.startswith("solve 1 3 b")][1]
    # Twice killed outright: in a trial, and then part of the way through an exam's task.
    for hold_at, resume in (("modify 1 2", ()), (solve, ["--rsi-resume"])):
        process = start(*WALKER, *resume, hold_at=hold_at)
        os.kill(process.pid, signal.SIGKILL)
        process.wait()
    done = run(*WALKER, "--rsi-resume", "--rsi-jobs=2")
    assert done.code == 0
    assert calls.take() == expected + Counter(["modify 1 2", solve])
    assert figures(done.record) == figures(whole.record)


def test_a_system_that_is_killed_after_pytest_is_not_charged_with_a_crash(start, run, calls):
    whole = run(*TINY)
    solve = [call for call in calls.take() if call.startswith("solve 0 1")][1]
    process = start(*TINY, hold_at=solve)
    [held] = calls.held
    process.kill()
    process.wait()
    time.sleep(0.3)  # As a CI runner does, when it goes down a tree of processes.
    with suppress(ProcessLookupError):
        os.kill(int(held.name.removeprefix("held-")), signal.SIGKILL)
    done = run(*TINY, "--rsi-resume")
    assert (done.record["failures"], done.score("itq")) == ([], whole.score("itq"))


def test_the_reported_protocol_repeats_the_pass_in_flight(start, run, calls, figures):
    options = "--rsi-system=tracked:Reporter", "--rsi-seeds=2", "--rsi-axes=itq", "--rsi-cycles=3"
    whole, expected = run(*options), calls.take()
    process = start(*options, hold_at="modify 1 2")
    os.killpg(process.pid, signal.SIGINT)
    process.communicate(timeout=60)
    done = run(*options, "--rsi-resume")
    assert calls.take() == expected + Counter(["modify 1 1", "modify 1 2"])
    assert figures(done.record) == figures(whole.record)


def test_work_is_reused_only_on_request_and_half_a_line_is_done_again(project, run, calls):
    first, expected = run(*TINY), calls.take()
    [folder] = folders(project)
    run(*TINY)
    assert calls.take() == expected
    [log] = folder.glob("trials/*-system.jsonl")
    log.write_bytes(log.read_bytes()[:-20])
    done = run(*TINY, f"--rsi-resume={folder.name}", "--rsi-min=itq=1")
    assert calls.take() == {"modify 0 1": 1}
    assert done.score("itq") == first.score("itq")
    assert (done.code, len(folders(project))) == (1, 2)


def test_a_change_is_refused_by_name(project, run, calls):
    project.makepyfile(
        agent="from tracked import Walker\ndef make(seed):\n import aide\n return Walker(seed)",
        aide="",
        exam="from tracked import suite",
    )
    options = *TINY, "--rsi-system=agent:make", "--rsi-suite=exam:suite", "--rsi-resume"
    assert "There is no run to resume" in run(*options).text
    assert run(*options[:-1]).code == 0
    calls.take()
    for name, owner in (("agent.py", "system"), ("aide.py", "system"), ("exam.py", "suite")):
        source = (project.path / name).read_text()
        (project.path / name).write_text(f"{source}\nedited = True\n")
        done = run(*options)
        assert (done.code, done.record) == (4, None)
        assert f"the {owner}'s source changed ({name})" in done.text
        (project.path / name).write_text(source)
    done = run(*options, "--rsi-cycles=2", "--rsi-first-seed=5", "--rsi-timeout=9")
    assert done.code == 4
    assert "--rsi-cycles was 1, and is now 2" in done.text
    assert "--rsi-first-seed was 0, and is now 5" in done.text
    assert "--rsi-timeout was unset, and is now 9" in done.text
    assert "nonesuch is no run" in run(*options, "--rsi-resume=nonesuch").text
    assert run(*options).code == 0
    assert not calls.take()


def test_older_runs_are_reduced_to_their_records(project, run):
    order = []
    for _ in range(3):
        run(*TINY, "--rsi-keep=1")
        order += folders(project) - set(order)
    assert [[path.name for path in old.iterdir()] for old in order[:2]] == [["record.json"]] * 2
    assert (order[2] / "states").is_dir()
    done = run(*TINY, f"--rsi-resume={order[0].name}")
    assert done.code == 4
    assert "can no longer be resumed" in done.text


def test_finished_runs_do_not_push_out_one_that_stopped(start, run, calls):
    process = start(*WALKER, hold_at="modify 1 2")
    os.killpg(process.pid, signal.SIGINT)
    name = process.communicate(timeout=60)[0].partition("--rsi-resume=")[2].split()[0]
    run(*TINY, "--rsi-keep=1")
    calls.take()
    assert run(*WALKER, f"--rsi-resume={name}").code == 0
    assert "modify 1 1" not in calls.take()


def test_two_runs_at_once_give_two_whole_records(start, run, calls, records, figures):
    both = [start(*WALKER, "--rsi-keep=1", hold_at="modify 1 2") for _ in range(2)]
    third = run(*WALKER, "--rsi-resume")
    assert third.code == 4
    assert "is still going" in third.text
    calls.release()
    for process in both:
        text, _ = process.communicate(timeout=60)
        assert process.returncode == 0, text
    one, other = records().values()
    assert figures(one) == figures(other)
    assert set(calls.take().values()) == {2}
