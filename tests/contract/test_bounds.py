"""The largest values of the options and of a suite's sizes."""

import math
from dataclasses import replace

import pytest
from scripted import ladder

from pytest_rsibench import InputError
from pytest_rsibench.experiment.options import Options
from pytest_rsibench.experiment.request import make_request
from pytest_rsibench.option_table import MOST
from pytest_rsibench.plan.plan import Sizes


@pytest.mark.parametrize("name", MOST)
def test_an_option_may_reach_its_limit_but_not_pass_it(name, tmp_path):
    def request(value):
        return make_request(Options({"system": "a:b", name: value}, tmp_path), tmp_path)

    request(MOST[name])
    for value in (MOST[name] + 1, "9" * 5000, 10**5000):
        with pytest.raises(InputError, match=f"^{name} must be at most {MOST[name]:,}, .{{,99}}$"):
            request(value)


@pytest.mark.parametrize("name", ["cycles", "budget", "problems"])
def test_so_may_a_suites_own_size(name):
    replace(ladder.suite, **{name: MOST[name]})
    for value in (MOST[name] + 1, 10**5000):
        with pytest.raises(InputError, match=f"{name} must be at most {MOST[name]:,}"):
            replace(ladder.suite, **{name: value})


def test_checkpoints_are_spread_evenly_and_never_repeat():
    for cycles in range(1, 25):
        for count in range(1, 30):
            spread = {math.ceil(i * cycles / count) for i in range(count + 1)}
            assert Sizes(cycles, 1, 1, count).training_checkpoints == sorted(spread)
    assert Sizes(2, 1, 1, 10**12).training_checkpoints == [0, 1, 2]
