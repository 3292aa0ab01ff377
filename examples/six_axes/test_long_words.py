import pytest


@pytest.mark.rsi_axis("long")
def test_long_words(rsi_system, rsi_task, rsi_score):
    """What training gains on each held-out word of seven letters or more."""
    before = {one.problem: one.score for one in rsi_system.attempts(rsi_task, cycle=0)}
    gains = {}
    for attempt in rsi_system.attempts(rsi_task):
        if len(attempt.input["word"]) >= 7:
            gains[attempt.problem] = attempt.score - before[attempt.problem]
    rsi_score(gains)
