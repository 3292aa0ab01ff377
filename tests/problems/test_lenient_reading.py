"""The search of a reply for its own answer and for those of other problems."""

import pytest

from pytest_rsibench.problems.lenient_reading import LenientReader


@pytest.mark.parametrize(
    ("reply", "expected", "holds"),
    [
        ("It is 12.", "12", True),
        ("12, yes, 12 12", "12", True),
        ("It is 120.", "12", False),
        ("12 or 7", "12", False),
        ("12, says New York", "12", False),
        ("12, which is new", "12", True),
        ("New York City", "New York City", True),  # A rival inside the right answer is no rival.
        ("New York City or York", "New York City", False),
        ("new 12 jersey", "12", True),  # The words around the right answer do not join.
        ("7 or 12", ["7", "12"], True),
        (12, "12", False),
    ],
)
def test_a_reply_holds_only_its_own_answer(reply, expected, holds):
    reader = LenientReader(["12", 7, "York", "New York", "New Jersey", "New York City"])
    assert reader.is_right(reply, expected) is holds
