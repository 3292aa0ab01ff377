"""Beside other plugins that change how tests run."""

import pytest

SIZE = ("--rsi-seeds=2", "--rsi-axes=itq", "--rsi-min=itq=0")
WALKER = ("--rsi-system=tracked:Walker", *SIZE)

pytestmark = [pytest.mark.usefixtures("calls"), pytest.mark.slow]


def test_a_timeout_for_tests_spares_checks_unless_they_ask_for_one(project, run):
    project.makepyfile(
        test_own="""
        import time

        import pytest

        def test_hangs():
            time.sleep(60)

        @pytest.mark.timeout(0.1)
        def test_impatient(rsi_seed):
            time.sleep(60)
        """
    )
    options = "--rsi-system=tracked:Slow", *SIZE, "--rsi-seeds=1"
    done = run(*options, "-p", "pytest_timeout", "--timeout=0.5", subprocess=True)
    done.result.assert_outcomes(passed=4, failed=2)
    assert done.record["axes"]["itq"]["status"] == "measured"


def test_a_timeout_while_the_checks_are_being_started_loses_none_of_them(project, run):
    project.makeconftest(
        """
        import os, threading, time

        # If a check waits for ever, the run fails instead.
        watchdog = threading.Timer(60, os._exit, [9])
        watchdog.daemon = True
        watchdog.start()

        def start_slowly(thread, start=threading.Thread.start):
            start(thread)
            if thread.name == "rsibench_0":
                threading.Thread.start = start
                time.sleep(30)

        threading.Thread.start = start_slowly
        """
    )
    project.makepyfile(
        test_own="""
        import pytest

        @pytest.mark.timeout(2)
        def test_impatient(rsi_seed):
            pass
        """
    )
    options = "--rsi-system=ladder:Climber", *SIZE, "--rsi-seeds=1"
    done = run(*options, "-p", "pytest_timeout", subprocess=True)
    assert "Timeout" in done.text
    done.result.assert_outcomes(passed=4, failed=1)


def test_a_check_that_times_out_in_a_trial_is_not_charged_to_the_system(project, run, figures):
    project.makepyfile(
        test_own="""
        import pytest

        @pytest.mark.timeout(0.4)
        def test_impatient(rsi_system):
            rsi_system.spent
        """
    )
    options = "--rsi-system=tracked:Slow", *SIZE, "--rsi-seeds=1"
    done = run(*options, "-p", "pytest_timeout", subprocess=True)
    done.result.assert_outcomes(passed=4, failed=1)
    assert figures(done.record) == figures(run(*options).record)


def test_a_random_order_changes_nothing(run, calls, figures):
    plain, expected = run(*WALKER, "-v"), calls.take()
    options = "-v", "-p", "pytest_randomly", "--randomly-seed=1"
    shuffled = run(*WALKER, *options, subprocess=True)
    assert calls.take() == expected
    assert figures(shuffled.record) == figures(plain.record)
    checks = [[w for w in done.text.split() if "::test_" in w] for done in (plain, shuffled)]
    assert checks[0] != checks[1]
    assert sorted(checks[0]) == sorted(checks[1])


def test_a_rerun_counts_once_and_repeats_no_trial(project, run, calls):
    project.makepyfile(
        test_own="""
        import pytest

        @pytest.mark.rsi_axis("own")
        def test_flaky(request, rsi_system, rsi_score):
            again = request.node.execution_count > 1
            rsi_score(rsi_system.spent / 4 if again else 0)
            assert again
        """
    )
    options = "--rsi-axes=own,itq", "--rsi-min=own=1", "-p", "pytest_rerunfailures", "--reruns=2"
    done = run(*WALKER, *options, "-n1", subprocess=True)
    assert done.result.parseoutcomes() == {"passed": 9, "failed": 1, "rerun": 2}
    assert done.score("own") == 0.75
    assert [m["value"] for m in done.record["measurements"] if m["axis"] == "own"] == [0.75] * 2
    assert set(calls.take().values()) == {1}
