"""The gain that a run of some size shows, against figures worked out by hand."""

import math

import pytest

from pytest_rsibench.stats import power
from pytest_rsibench.stats.crossed import Cell
from pytest_rsibench.stats.intervals import Rules
from pytest_rsibench.stats.power import Design, Noise

HISTORY = Rules(over_problems=True)


@pytest.mark.parametrize("rows", [200, 1000])
def test_one_history_shows_a_gain_of_1_25_over_the_root_of_its_rows(rows):
    gain = power.least_gain(Design(1, (rows,), rows, HISTORY), Noise())
    assert gain == pytest.approx(1.25 / math.sqrt(rows), abs=0.0015)


def test_samples_help_only_where_answers_are_drawn_anew():
    design = Design(1, (200,), 200, HISTORY)
    assert power.with_enough_seeds(design, Noise(), 0.05) is None
    # 0.2 / (200 · samples) must be under (0.05 / 2.81)², which takes 3.2 of them.
    assert power.with_enough_seeds(design, Noise(0.0, 0.2), 0.05).seeds == 4


def test_no_number_of_rows_makes_up_for_the_luck_of_training():
    design, noise = Design(3, (500,), 100, Rules()), Noise(training=0.05**2)
    assert power.with_enough_rows(design, noise, 0.1) is None
    assert power.with_enough_seeds(design, noise, 0.1).seeds > 3


def test_two_seeds_show_nothing():
    assert power.least_gain(Design(2, (500,), 500, Rules()), Noise()) is None


def test_the_noise_of_one_history_is_the_variance_of_its_differences():
    values = [1, 1, -1, 0, 0, 0, 0, 0, 0, 0]
    cells = [Cell(0, "t", str(row), 1, value / 10, 0.1, True) for row, value in enumerate(values)]
    noise = power.noise_of(cells, Design(1, (10,), 10, HISTORY))
    assert (noise.shared, noise.sampling) == pytest.approx((2.9 / 9, 0))
