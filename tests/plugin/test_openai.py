"""The real `openai` client against a provider on loopback that refuses some of its calls."""

import pytest
from scripted import provider as providers

pytest.importorskip("openai")
pytestmark = pytest.mark.slow

SMALL = ("--rsi-axes=itq", "--rsi-seeds=3", "--rsi-cycles=1", "--rsi-problems=1")


@pytest.fixture
def provider(monkeypatch):
    with providers.serve() as server:
        monkeypatch.setenv("PROVIDER", server.address)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server


def test_refusals_leave_the_figures_of_a_run_with_no_fault(run, provider, earned):
    options = "--rsi-system=openai_agents:Sync", *SMALL
    whole, answered = run(*options), provider.answered
    assert (whole.code, whole.record["failures"]) == (0, [])
    for faults in (providers.token_bucket, providers.burst, providers.random_503s):
        provider.reset(faults())
        done = run(*options, "--rsi-jobs=3")
        assert earned(done.record) == earned(whole.record), faults
        assert (done.code, provider.answered) == (0, answered)
        retries = sum(arm["retries"] for arm in done.record["budget"].values())
        assert retries == provider.refused > 0


def test_a_lasting_outage_gives_no_verdict_and_resumes_with_the_missing_calls(
    run, provider, earned
):
    options = "--rsi-system=openai_agents:Async", *SMALL, "--rsi-jobs=2"
    whole, expected = run(*options), provider.answered
    provider.reset(lambda number, prompt: (402, {}) if number >= 8 else None)
    stopped, before = run(*options, "--rsi-retry-for=2"), provider.answered
    assert (stopped.code, stopped.record["stopped_by"]) == (1, "outage")
    assert "Error code: 402" in stopped.record["stopped"]
    assert stopped.record["claims"]["improves"]["verdict"] == "not measured"
    provider.reset()
    done = run(*options, "--rsi-resume")
    assert before + provider.answered == expected
    assert earned(done.record) == earned(whole.record)
