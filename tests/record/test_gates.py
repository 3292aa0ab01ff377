import re

import pytest
from scripted.hand_records import FIVE, assessed

from pytest_rsibench.record.schema import Tally

NOISY = {"itq": [0.4, 0.5, 0.6]}
LOWER = 0.5 - 4.302653 * 0.1 / 3**0.5


def gate(scores, name, least, **settings):
    (only,) = assessed(scores, minimums={name: least}, **settings).gates
    return only


def test_a_partial_composite_fails_unless_just_those_axes_were_asked_for():
    partial = gate(FIVE, "composite", 0.5)
    assert not partial.passed
    assert "partial: it lacks agg" in partial.message
    assert gate(FIVE, "composite", 0.5, axes=FIVE).passed


def test_even_a_minimum_of_zero_fails_on_an_axis_that_is_missing_or_incomplete():
    missing = gate(FIVE, "agg", 0)
    assert (missing.passed, missing.value) == (False, None)
    incomplete = gate(FIVE, "itq", 0, checks={"itq": Tally(planned=4, selected=4, finished=3)})
    assert not incomplete.passed
    assert "incomplete" in incomplete.message


def test_a_score_equal_to_its_minimum_passes_despite_rounding():
    assert gate({"itq": 0.7 - 0.4}, "itq", 0.3).passed
    assert gate(FIVE, "composite", 0.8, axes=FIVE).passed


@pytest.mark.parametrize("name", ["itq", "composite"])
def test_gating_on_the_lower_end(name):
    assert gate(NOISY, name, 0.3, axes=["itq"]).passed
    lower = gate(NOISY, name, 0.3, axes=["itq"], gate_on="lower")
    assert (lower.passed, lower.value) == (False, pytest.approx(LOWER))
    assert gate(NOISY, name, 0.25, axes=["itq"], gate_on="lower").passed
    assert not gate({"itq": [0.9]}, name, 0.1, axes=["itq"], gate_on="lower").passed


@pytest.mark.parametrize(
    ("least", "passed", "straddles"),
    [(0.2, True, False), (0.3, True, True), (0.7, False, True), (0.8, False, False)],
)
def test_an_interval_that_holds_the_minimum_is_marked(least, passed, straddles):
    found = gate(NOISY, "itq", least)
    assert (found.passed, found.straddles) == (passed, straddles)
    assert ("straddles" in found.message) == straddles


@pytest.mark.parametrize(("score", "least"), [(0.7479, 0.75), (0.54179, 0.5418), (0.7499999, 0.75)])
def test_a_near_miss_fails_and_shows_two_different_numbers(score, least):
    found = gate({"itq": score}, "itq", least)
    shown, minimum = map(float, re.findall(r"\d\.\d+", found.message))
    assert not found.passed
    assert shown < minimum == least
