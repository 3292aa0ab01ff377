"""Real learners earn their claims, and each impostor is stopped by the control meant for it."""

import pytest

from pytest_rsibench.cli import main

pytestmark = pytest.mark.slow


@pytest.fixture
def claims(run):
    def claims(system, asked, seeds=10):
        options = f"--rsi-claims={asked}", f"--rsi-seeds={seeds}", "--rsi-json=r.json"
        done = run(f"--rsi-system=zoo:{system}", "--rsi-axes=ssm", "--rsi-checkpoints=1", *options)
        assert (done.code, done.record["failures"]) == (0, [])
        assert main(["verify", "r.json"]) == 0
        return {name: (c["verdict"], c["stopped_by"]) for name, c in done.record["claims"].items()}

    return claims


def test_a_learner_that_tunes_its_rate_earns_all_four(claims):
    assert set(claims("Tuner(feedback='score')", "all").values()) == {("supported", None)}


@pytest.mark.parametrize("system", ["Shrink", "Voter", "Formatter"])
def test_what_improves_without_feedback_does_not_learn(claims, system):
    found = claims(system, "learns")
    assert found == {"improves": ("supported", None), "learns": ("inconclusive", "placebo")}


def test_online_descent_compounds_and_the_best_of_n_guesses_does_not(claims):
    assert claims("Descent", "compounds")["compounds"] == ("supported", None)
    assert claims("BestOfN", "compounds")["compounds"] == ("inconclusive", "best-round")


@pytest.mark.parametrize(
    ("system", "control"),
    [("Warmup", "restart+placebo-improver"), ("Replay", "placebo-restart+improver")],
)
def test_a_schedule_or_a_buffer_is_not_recursive(claims, system, control):
    assert claims(system, "recursive", seeds=6)["recursive"] == ("inconclusive", control)


def test_naming_goals_earns_nothing_and_practising_them_does(run):
    naming, practising = (
        run(f"--rsi-system=zoo:{system}", "--rsi-axes=agg", "--rsi-seeds=3").score("agg")
        for system in ("NamesGoals", "PractisesGoals")
    )
    assert (naming, practising > 0.02) == (0, True)


def test_a_lead_that_is_the_placebo_s_harm_is_stopped_by_silent(claims):
    assert claims("Wrecked", "learns")["learns"] == ("inconclusive", "silent")


def test_the_placebo_s_harm_is_named_where_silent_is_beaten(run, project):
    project.makepyfile(
        late="""
        from zoo import DamagedAfterFeedback, Wrecked

        class Late(DamagedAfterFeedback, Wrecked):
            pass
        """
    )
    done = run("--rsi-system=late:Late", "--rsi-axes=none", "--rsi-claims=learns")
    assert done.record["claims"]["learns"]["verdict"] == "supported"
    assert "placebo-harmed" in {audit["kind"] for audit in done.record["audits"]}


def test_what_does_not_learn_does_not_compound(claims):
    assert claims("Spender", "compounds")["compounds"][0] == "inconclusive"


def test_a_store_of_old_solutions_is_not_recursive(claims):
    assert claims("UnshiftedArchivist", "recursive", seeds=3)["recursive"][0] == "not measured"
