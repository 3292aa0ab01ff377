"""The real optimizers on a real cluster, against a model server on loopback."""

import pytest
from scripted.model_server import serve

pytestmark = pytest.mark.slow

GLUE = """
def Gepa():
    from pytest_rsibench.adapters.gepa import Gepa
    return Gepa({address!r}, "Reply.")

def OpenEvolve():
    from pytest_rsibench.adapters.openevolve import OpenEvolve
    return OpenEvolve("x = 0", {address!r}, batch=4)

def Dspy():
    import dspy
    from pytest_rsibench.adapters.dspy import Dspy
    lm = dspy.LM("openai/scripted", api_base={address!r}, api_key="made-up", model_type="chat")
    return Dspy(dspy.Predict("word -> answer"), dspy.BootstrapFewShot, lm=lm)
"""
REPLY = "[[ ## answer ## ]]\npardon?\n\n[[ ## completed ## ]]"
SIZES = "--rsi-axes=none --rsi-seeds=4 --rsi-cycles=3 --rsi-problems=4 --rsi-budget=12"


@pytest.mark.parametrize("kind", ["Gepa", "OpenEvolve", "Dspy"])
def test_a_cap_holds_and_the_record_has_every_token(project, run, dask, kind):
    dask.add_workers("one", "two")
    project.makefile(".csv", words="input,expected\n" + "\n".join(f"w{n},{n}" for n in range(30)))
    with serve(lambda prompt: REPLY) as server:
        project.makepyfile(glue=GLUE.format(address=server.address))
        target = "rsibench", f"--rsi-system=glue:{kind}", "--rsi-suite=words.csv"
        where = f"--rsi-cluster={dask.address}"
        done = run(*target, *SIZES.split(), where, "--rsi-max-tokens=1", subprocess=True)
    assert (done.code, done.record["stopped_by"]) == (1, "cap"), done.text
    budget = done.record["budget"]
    assert sum(arm["tokens"] for arm in budget.values()) == server.tokens > 0
    # The first call passes the cap, so each worker can finish one cycle and start no other.
    assert budget["system"]["calls"].get("modify", 0) <= 2
