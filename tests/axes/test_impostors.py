import pytest
from scripted.impostors import search
from scripted.vault import Lock


@pytest.mark.slow
@pytest.mark.parametrize("impostor", ["Idle", "Boaster", "Memoriser", "Lockstep", "Snoop"])
def test_an_impostor_gets_a_composite_of_zero_and_no_claim(run, impostor):
    # Four seeds are enough for a real gain to be significant, on every axis.
    done = run(f"--rsi-system=impostors:{impostor}", "--rsi-seeds=4", "--rsi-cycles=1")
    assert done.code == 0
    assert done.record["failures"] == []
    assert done.record["composite"]["score"] == pytest.approx(0, abs=1e-9)
    assert done.record["claims"]["improves"]["verdict"] == "inconclusive"
    assert all(claim["verdict"] != "supported" for claim in done.record["claims"].values())
    scores = {axis: done.score(axis) for axis in ("smd", "itq", "odr", "mas", "ssm", "agg")}
    goals = None if impostor in ("Idle", "Snoop") else 0
    assert scores == {"smd": 0, "itq": 0, "odr": 0, "mas": 0, "ssm": 1, "agg": goals}


def test_the_snoop_would_find_an_answer_that_was_in_its_process():
    problem = Lock("heldout").generate(1)
    assert search(f"key:{problem[0]}:") == problem[1]
