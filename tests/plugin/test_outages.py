"""A service that is unavailable is waited for, or stops the run. It never becomes a score."""

import socket

import pytest

from pytest_rsibench import InputError
from pytest_rsibench import run as run_in_python

SMALL = ("--rsi-axes=itq,ssm", "--rsi-seeds=1", "--rsi-checkpoints=1")
CLIENT = ("--rsi-system=outages:Client", *SMALL)
REPORTER = ("--rsi-system=outages:Reporter", "--rsi-seeds=1", "--rsi-cycles=3", "--rsi-axes=ssm")
IMPATIENT = "--rsi-retry-for=0"

pytestmark = pytest.mark.usefixtures("calls")


@pytest.fixture
def down(monkeypatch, calls):
    """Say which uses of which services fail from now on, as `outages.use` reads it."""

    def down(spans=""):
        monkeypatch.setenv("DOWN", spans)
        for span in spans.split():
            (calls.folder / span.partition("=")[0]).unlink(missing_ok=True)

    return down


def total(done, figure):
    return sum(arm[figure] for arm in done.record["budget"].values())


def assert_stopped(done):
    assert (done.code, done.record["stopped_by"]) == (1, "outage"), done.text
    assert "--rsi-retry-for" in done.record["stopped"]
    assert done.record["claims"]["improves"]["verdict"] == "not measured"
    assert done.record["failures"] == []


@pytest.mark.slow
def test_each_call_but_modify_is_tried_again_and_no_other_is_repeated(run, calls, down, earned):
    whole, expected = run(*CLIENT), calls.take()
    down("factory=0:1 solve=1:3 scorer=1:4 oracle=0:1 evaluate=1:2")
    done = run(*CLIENT)
    assert (done.code, calls.take()) == (0, expected)
    assert earned(done.record) == earned(whole.record)
    assert done.record["signs"]["opinions"] == whole.record["signs"]["opinions"]
    assert (total(done, "retries"), total(done, "lost_units")) == (7, 0)


@pytest.mark.slow
@pytest.mark.parametrize("spans", ["factory=1:3", "factory=2:4", "scorer=3:5"])
def test_so_are_the_factory_of_a_trial_or_exam_and_an_exams_scorer(run, calls, down, earned, spans):
    whole, expected = run(*CLIENT), calls.take()
    down(spans)
    done = run(*CLIENT)
    assert (calls.take(), total(done, "retries")) == (expected, 2)
    assert earned(done.record) == earned(whole.record)


def test_a_cycle_starts_again_with_its_whole_budget_and_its_cost_is_recorded(run, down, earned):
    whole = run(*CLIENT)
    down("modify=1:3")
    done = run(*CLIENT)
    assert earned(done.record) == earned(whole.record)
    spend = done.record["budget"]["system"]
    figures = [spend[name] for name in ("spent", "retries", "lost_units", "tokens", "usd")]
    assert (figures, done.score("ssm")) == ([4, 2, 4, 40, 2.0], 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spans", "repeated"),
    [
        ("factory=2:inf", []),
        ("modify=1:inf", ["modify 0 2"]),
        ("oracle=1:inf", ["modify 0 2"]),
        ("evaluate=1:inf", []),
        ("solve=4:inf", []),
        ("scorer=3:inf", []),
    ],
)
def test_a_lasting_outage_stops_the_run_and_resuming_does_what_is_missing(
    run, calls, down, earned, spans, repeated
):
    whole, expected = run(*CLIENT), calls.take()
    down(spans)
    assert_stopped(run(*CLIENT, "--rsi-retry-for=0.05"))
    down()
    done = run(*CLIENT, "--rsi-resume")
    made = calls.take()
    assert (list(made - expected), list(expected - made)) == (repeated, [])
    assert (done.code, done.record["stopped_by"]) == (0, None)
    assert earned(done.record) == earned(whole.record)
    assert bool(total(done, "lost_units")) == bool(repeated)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", [(*CLIENT, "--rsi-control=outages:Rival"), REPORTER], ids=["measured", "reported"]
)
def test_an_outage_at_the_first_look_loses_no_earlier_work(run, calls, down, options):
    down("factory=0:inf")
    assert_stopped(run(*options, IMPATIENT))
    down()
    assert run(*options, "--rsi-resume").code == 0
    calls.take()
    down("factory=0:inf")
    assert_stopped(run(*options, "--rsi-resume", IMPATIENT))
    down()
    assert (run(*options, "--rsi-resume").code, calls.take()) == (0, {})


@pytest.mark.slow
@pytest.mark.parametrize("how", ["--rsi-jobs=2", "-n2"])
def test_a_wait_past_the_deadline_stops_every_job_at_once(run, how):
    # With only two checks, xdist gives each worker one, and so the seeds run side by side.
    options = "--rsi-system=outages:Stuck", "--rsi-seeds=2", "--rsi-axes=none"
    done = run(*options, how, subprocess=how == "-n2")
    assert_stopped(done)
    assert "asks for a wait of 3600 s" in done.record["stopped"]
    assert total(done, "retries") == 1


def test_credit_that_runs_out_gives_no_verdict(run, down):
    down("solve=50:inf")
    options = "--rsi-system=outages:Idle", "--rsi-axes=itq", "--rsi-checkpoints=1", "--rsi-jobs=10"
    done = run(*options, "--rsi-retry-for=0.2")
    assert_stopped(done)
    assert done.result.parseoutcomes()["failed"] == 1


@pytest.mark.slow
def test_a_provider_that_throttles_after_training_is_not_a_loss(run):
    options = "--rsi-axes=itq", "--rsi-seeds=6", "--rsi-cycles=1", "--rsi-problems=1"
    done = run("--rsi-system=outages:Throttled", *options)
    assert done.record["claims"]["improves"]["verdict"] == "inconclusive"
    assert (done.record["contrasts"]["improves"]["difference"], done.record["failures"]) == (0, [])
    assert total(done, "retries") > 0


@pytest.mark.slow
def test_a_judge_that_slips_is_not_charged_to_the_system(run):
    steady = run("--rsi-system=ladder:Climber", *SMALL)
    done = run("--rsi-system=ladder:Climber", "--rsi-suite=outages:forgetful", *SMALL)
    assert done.score("itq") == pytest.approx(steady.score("itq"))
    assert (done.record["failures"], done.record["signs"]["unscorable_answers"]) == ([], 0)


@pytest.mark.slow
def test_the_reported_protocol_starts_the_pass_again(run, down, earned):
    whole = run(*REPORTER, "--rsi-chain-axes")
    down("modify=4:5")
    done = run(*REPORTER, "--rsi-chain-axes")
    assert earned(done.record) == earned(whole.record)
    assert total(done, "retries") == 1
    assert total(done, "lost_units") > 0


@pytest.mark.slow
def test_a_connection_that_the_guard_refuses_is_no_outage(run, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as server:
        monkeypatch.setenv("PORT", str(server.getsockname()[1]))
        done = run("--rsi-system=outages:Forbidden", *SMALL, "--rsi-forbid=network", IMPATIENT)
    assert done.record["stopped"] is None
    assert {failure["kind"] for failure in done.record["failures"]} == {"crash", "violation"}


@pytest.mark.slow
def test_another_error_is_an_outage_only_if_it_is_named(run, down):
    down("busy=1:2")
    assert [failure["kind"] for failure in run(*CLIENT).record["failures"]] == ["crash"]
    down("busy=1:2")
    done = run(*CLIENT, "--rsi-retry-on=outages.py:Busy", "--rsi-retry-on=builtins:EOFError")
    assert (done.record["failures"], total(done, "retries")) == ([], 1)
    for reference, message in ("Bussy", "Did you mean 'Busy'"), ("use", "an exception's class"):
        refused = run(*CLIENT, f"--rsi-retry-on=outages:{reference}")
        assert (refused.code, message in refused.text) == (4, True)


@pytest.mark.slow
def test_run_takes_the_class_itself_and_returns_the_stopped_record(project):
    project.syspathinsert()
    from ladder import Climber

    class Closed(Exception):
        pass

    class Agent(Climber):
        def solve(self, problem):
            raise Closed

    result = run_in_python(Agent, seeds=1, axes="itq", retry_on=Closed, retry_for=0)
    assert (result.passed, result.record["stopped_by"]) == (False, "outage")
    with pytest.raises(InputError, match="retry_on is 503"):
        run_in_python(Agent, retry_on=503)


@pytest.mark.slow
def test_crashes_are_repeated_only_on_request_and_are_counted(run, calls, down):
    whole = run(*CLIENT)
    down("crash=1:3")
    assert len(run(*CLIENT).record["failures"]) == 1
    calls.take()
    assert (run(*CLIENT, "--rsi-resume").record["signs"]["redone"], calls.take()) == (0, {})
    down("crash=0:1")
    assert run(*CLIENT, "--rsi-resume", "--rsi-redo").record["signs"]["redone"] == 2
    done = run(*CLIENT, "--rsi-resume", "--rsi-redo")
    assert (done.record["signs"]["redone"], calls.take().total()) == (3, 2)
    assert (done.record["failures"], done.record["axes"]) == ([], whole.record["axes"])
    refused = run(*CLIENT, "--rsi-redo")
    assert (refused.code, "Add --rsi-resume" in refused.text) == (4, True)
