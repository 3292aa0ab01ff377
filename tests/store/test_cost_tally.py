import math
from concurrent.futures import ThreadPoolExecutor

import pytest

from pytest_rsibench import spend
from pytest_rsibench.dispatch.local import CapChecker
from pytest_rsibench.experiment.progress import ProgressLine
from pytest_rsibench.plan.limits import Caps
from pytest_rsibench.store.entries import Cost, Cycle, Spend
from pytest_rsibench.store.events import CostTally, record_cost
from pytest_rsibench.store.store import Store


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path)


def pay(store, cost):
    record_cost(store, store.trial("system", 0).path, "training", cost)


def test_equal_costs_from_many_threads_all_count_but_a_repeated_line_does_not(store):
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda _: pay(store, Cost(tokens=1)), range(100)))
    store.events.path.write_bytes(store.events.path.read_bytes() * 2 + b"garbled\n")
    assert CostTally(store).total() == Cost(100, None)


def test_ten_dimes_reach_a_cap_of_a_dollar(store):
    checker = CapChecker()
    for _ in range(10):
        assert checker.refusal(store, Caps(usd=1)) is None
        pay(store, Cost(usd=0.1))
    assert "--rsi-max-usd=1." in checker.refusal(store, Caps(usd=1))


def test_the_costs_of_an_earlier_version_are_added_once(store):
    (log := store.trial("system", 0)).drop_partial_line()
    log.append(Cycle(0, {}))
    log.append(Cycle(1, {}, tokens=100))
    store.log_event("lost", log=log.path.name, units=1, tokens=10, usd=0.0)
    pay(store, Cost(tokens=1))
    CostTally(store).charge(budget := {}, {log.path.name: "system"})
    assert budget["system"].declared == CostTally(store).total() == Cost(111, None)


def test_an_old_records_zero_is_undeclared_but_a_declared_zero_is_not(store):
    assert Spend(tokens=5).declared == Cost(5, None)
    pay(store, Cost(usd=0.0))
    CostTally(store).charge(budget := {}, {})
    assert budget["system"].declared == Cost(None, 0.0)


def test_the_progress_line_shows_spend(store):
    pay(store, Cost(1200, 0.5))
    assert ProgressLine(store, 1, 1, 1).line().endswith("0 solves, 1,200 tokens, 0.50 USD")


@pytest.mark.parametrize("amount", [-1, math.nan, math.inf, "5"])
def test_outside_a_run_spend_only_checks_its_arguments(amount):
    assert spend(tokens=1, usd=1) is None
    with pytest.raises(ValueError, match="finite and 0 or more"):
        spend(usd=amount)
