"""A quick run of the calibration benchmark, held to what theory predicts."""

import math

import pytest
from benchmarks import calibration, early_stop, finite_files

EXPERIMENTS = 400


def check(name, seeds, expected):
    """Three standard errors either way: a test that never rejects is wrong too."""
    error = math.sqrt(expected * (1 - expected) / EXPERIMENTS)
    assert calibration.rate(name, seeds, EXPERIMENTS) == pytest.approx(expected, abs=3 * error)


@pytest.mark.parametrize("seeds", [10, 20])
@pytest.mark.parametrize("name", ["walk", "useless"])
def test_noise_earns_credit_in_one_tail_of_a_five_percent_test(name, seeds):
    check(name, seeds, 0.025)


@pytest.mark.parametrize("seeds", calibration.SEEDS)
@pytest.mark.parametrize("name", ["axis", "contrast"])
def test_intervals_cover_the_truth_on_smooth_noise(name, seeds):
    check(name, seeds, 0.95)


def test_power_is_near_that_of_the_t_test():
    check("power 1", 10, 0.80)


def test_two_seeds_support_nothing():
    assert calibration.rate("power 2", 2, 50) == 0


@pytest.mark.slow
@pytest.mark.parametrize("system", finite_files.SYSTEMS)
def test_seeds_that_share_a_small_file_are_not_counted_as_independent(system):
    false, contrast, axis, power = finite_files.rates(system, "20 rows", 5, EXPERIMENTS)
    assert false == pytest.approx(0.025, abs=0.023)
    assert (contrast, axis) == pytest.approx((0.95, 0.95), abs=0.033)
    assert power > 0.1


def test_looking_early_spends_no_more_than_one_tail_of_five_percent():
    false, covered, seeds = early_stop.rates("generated", 20, 0, EXPERIMENTS)
    assert 0 < false <= 0.035
    assert covered >= 0.93
    assert 5 < seeds < 20


def test_the_table_has_every_row_and_marks_a_missed_target(capsys, monkeypatch):
    never = calibration.Row("never", lambda generator, seeds: False, least=0.93)
    monkeypatch.setitem(calibration.ROWS, "never", never)
    assert calibration.main(["--experiments=2"]) == 1
    table = capsys.readouterr().out
    assert all(f"| {row.title} |" in table for row in calibration.ROWS.values())
    assert "| never | ≥ 93% | 0.0% (missed) |" in table
