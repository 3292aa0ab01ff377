import pytest

from pytest_rsibench.common.reasoning import without_reasoning


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        ("<thinking>5?</thinking>\n4", "4"),
        ("[THINK]5?[/THINK]4", "4"),
        ("[THINK]5? Or", ""),
        ("analysisWe guess 5.assistantfinal4", "4"),
        ("analysis of variance", "analysis of variance"),
        ("Reply so:\n<thinking>why</thinking>", "Reply so:\n<thinking>why</thinking>"),
    ],
)
def test_only_the_reasoning_that_a_reply_starts_with_is_dropped(reply, said):
    assert without_reasoning(reply) == said
