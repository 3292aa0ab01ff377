from pytest_rsibench.sandbox.call_costs import CallCosts
from pytest_rsibench.store.entries import Cost


def test_a_cost_of_no_known_call_leaves_the_overlapping_calls_without_one():
    costs = CallCosts()
    costs.add(Cost(tokens=3), call=1)
    costs.add(Cost(tokens=4), call=2)
    assert costs.take(1) == Cost(3, None)
    costs.add(Cost(tokens=5))
    assert costs.take(2) == Cost(None, None)
