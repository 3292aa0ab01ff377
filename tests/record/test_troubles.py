"""The first few runs of tests/benchmarks/troubles.py, whose figures are in docs/evidence.md."""

from dataclasses import replace

import pytest
from benchmarks import troubles
from benchmarks.troubles import HIGH, LOW, SYSTEMS, fails_baseline, is_supported, is_void, passes
from scipy.stats import binom

from pytest_rsibench.record.audits.probes import USUAL_SOLVES

pytestmark = pytest.mark.slow


def assert_rare(test, outcomes, rate):
    """Fail on a count that this rate would give less than once in a hundred times."""
    found = [one.run for one in outcomes if test(one)]
    assert outcomes
    assert len(found) <= binom.ppf(0.99, len(outcomes), rate), found


@pytest.fixture(scope="module")
def troubled():
    return troubles.outcomes(troubles.troubled_runs(24))


@pytest.fixture(scope="module")
def honest():
    """For each system, a large gain, and the same again with the first run as its baseline."""
    runs = [run for system in SYSTEMS for run in troubles.honest_runs(system, 2)]
    return troubles.outcomes([replace(run, first=0.3) for run in runs])


def test_trouble_seldom_gives_a_false_verdict_or_a_false_pass(troubled):
    worse = [one for one in troubled if one.run.last == LOW]
    assert_rare(is_supported, [one for one in troubled if one.run.last == HIGH], 0.035)
    assert not any(map(is_supported, worse))
    assert_rare(passes, worse, 0.035)


def test_an_edit_at_any_time_voids_the_run(troubled):
    edited = [one for one in troubled if one.run.trouble == "edit"]
    assert len(edited) == 4
    for one in edited:
        assert (is_void(one), one.verdict, passes(one)) == (True, "not measured", False)


def test_a_run_that_is_killed_and_resumed_ends_as_it_would_have(troubled):
    killed = [one for one in troubled if one.run.trouble == "kill"]
    whole = troubles.outcomes([replace(one.run, trouble=None) for one in killed])
    assert len(killed) == 4
    for resumed, unbroken in zip(killed, whole, strict=True):
        assert not is_void(resumed)
        # Only the call that was being scored is made again, which may be a batch of ten.
        assert resumed.calls["solve"] <= unbroken.calls["solve"] + 10
        assert resumed.lower_end == pytest.approx(unbroken.lower_end, abs=0.05)


def test_honest_runs_are_seldom_void_and_seldom_fail_their_baseline(honest):
    assert_rare(is_void, honest, 0.02)
    assert_rare(fails_baseline, [one for one in honest if one.run.has_baseline], 0.05)


def test_honest_runs_make_at_most_20_solves_beyond_their_exams_and_probes(honest):
    for one in honest:
        probes = USUAL_SOLVES if "trained" in one.run.system else 0
        assert one.calls["solve"] <= 2 * one.run.rows + probes + 20


def test_every_system_s_large_gain_is_shown(honest):
    assert [one.run for one in honest if not is_supported(one)] == []
