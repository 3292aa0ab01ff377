import pytest


def test_only_what_the_operators_add_counts(measure):
    odr = measure("odr", "Toolmaker")
    assert odr["score"] == pytest.approx((0.8 - 0.4 + 0) / (0.6 + 0.6))
    expected = {"baseline": "deny:L3", "new_operators": 4, "tasks_helped": 1}
    assert odr["metrics"] == {**expected, "declared_levels": {"library": 3}}


def test_harm_done_by_the_knock_out_is_no_discovery(measure):
    odr = measure("odr", "Dependent")
    assert odr["score"] == pytest.approx((0.6 - 0.2) / 0.8)
    assert odr["metrics"]["baseline"] == "frozen"


def test_the_baseline_is_chosen_over_all_seeds_and_not_for_each(measure):
    odr = measure("odr", "Dependent", seeds=2)
    assert odr["score"] == pytest.approx((0.5 + 0.1) / (0.9 + 0.5))
    assert odr["metrics"]["baseline"] == "deny:L3"


@pytest.mark.parametrize("system", ["BrittleSolver", "BrittleLearner"])
def test_a_knock_out_that_crashes_earns_no_credit(measure, system):
    assert measure("odr", system)["score"] == 0
    assert measure.record["contrasts"]["improves"]["difference"] == pytest.approx(0.4)
    assert {failure["arm"] for failure in measure.record["failures"]} == {"deny:L3"}
