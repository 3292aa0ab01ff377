import pytest


def test_the_score_is_the_mean_gain_over_the_headroom(measure):
    itq = measure("itq", "Wanderer")
    assert itq["score"] == pytest.approx((0.4 + 0.2 + 0.2 + 0.6) / 4 / 0.8)
    assert itq["interval"] is None
    expected = {"slope": 0.1, "acceleration": 0.02, "stagnation": 0.5, "phase": "improving"}
    assert itq["metrics"] == pytest.approx(expected)
    assert itq["controls"]["frozen"]["score"] == 0


def test_sparse_checkpoints_round_up(measure):
    itq = measure("itq", "Counters", "--rsi-cycles=5", "--rsi-checkpoints=2")
    assert itq["score"] == pytest.approx((0.3 + 0.5) / 2 / 0.8)


def test_tasks_are_pooled_by_headroom_and_keep_their_sign(measure):
    itq = measure("itq", "Uneven", "--rsi-cycles=1")
    assert itq["score"] == pytest.approx((0.5 - 0.1) / (1 + 0.2))
    assert itq["by_task"] == pytest.approx({"a": 0.5, "b": -0.5})


def test_a_bad_seed_cancels_a_good_one(measure):
    itq = measure("itq", "Lucky", "--rsi-cycles=1", seeds=2)
    assert itq["score"] == pytest.approx((0.4 - 0.2) / (0.5 + 0.5))
    assert itq["by_seed"] == pytest.approx({"0": 0.8, "1": -0.4})
    assert itq["interval"] == [0, 1]


def test_a_decline_scores_zero_and_contradicts_the_claim(measure):
    assert measure("itq", "Decliner", "--rsi-cycles=1", seeds=6)["score"] == 0
    assert measure.record["claims"]["improves"]["verdict"] == "contradicted"


def test_a_failed_solve_scores_zero_and_stays_in_the_denominator(measure):
    itq = measure("itq", "Patchy", "--rsi-cycles=1", seeds=3)
    assert itq["by_seed"] == pytest.approx(dict.fromkeys("012", (0.4 - 0.2) / 1.6))
    assert [(f["task"], f["count"]) for f in measure.record["failures"]] == [("b", 3)] * 3
