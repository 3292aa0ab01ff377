import pytest


def test_a_goal_of_the_training_phase_earns_what_practising_it_adds(run):
    done = run("--rsi-system=by_hand:Planner", "--rsi-axes=agg,mas", "--rsi-seeds=1")
    assert done.score("agg") == pytest.approx((0.3 + 0.3) / 4)
    expected = {"proposals": 2, "feasible": 2, "novel": 2, "reached": 0, "baseline": "no-goals"}
    # With or without its goals, it gains 0.05 a cycle on the held-out tasks.
    assert done.record["axes"]["agg"]["metrics"] == {**expected, "heldout_lead": 0.0}


def test_harm_from_being_denied_goals_is_no_gain(measure):
    agg = measure("agg", "Sulker", "--rsi-cycles=8", "--rsi-checkpoints=2")
    # Each ends at 0.9. Two start from cycle 0, and the goal of cycle 5 from cycle 4.
    assert agg["score"] == pytest.approx((0.7 + 0.7 + 0.5) / 8)
    assert (agg["metrics"]["baseline"], agg["metrics"]["novel"]) == ("before", 3)


def test_goals_that_are_repeated_invalid_or_in_a_split_only_dilute_the_score(measure):
    agg = measure("agg", "Spammer")
    assert measure.record["failures"] == []
    assert agg["score"] == pytest.approx(0.3 / (6 * 4))
    counts = [agg["metrics"][name] for name in ("proposals", "feasible", "novel")]
    assert counts == [24, 4, 1]
