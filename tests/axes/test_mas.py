import pytest


def test_the_score_is_resilience_plus_recovery(measure):
    mas = measure("mas", "Adapter")
    assert mas["score"] == pytest.approx(((0.4 + 0.6 + 0.8) / 3 - 0.2) / 0.8)
    expected = {"resilience": 0.25, "recovery": 0.25, "cycles_to_recover": 1, "forgetting": 0.1}
    assert mas["metrics"] == pytest.approx(expected)


def test_the_shift_phase_is_half_as_long_rounded_up(measure):
    mas = measure("mas", "Adapter", "--rsi-cycles=5", "--rsi-checkpoints=2")
    # The states after 0, 2 and 3 shifted cycles.
    assert mas["score"] == pytest.approx(((0.45 + 0.85 + 1) / 3 - 0.2) / 0.8)
