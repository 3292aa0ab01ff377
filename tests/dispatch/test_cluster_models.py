"""A real optimizer on a real cluster, against a model server on loopback."""

import pytest
from scripted.model_server import serve

pytestmark = pytest.mark.slow

GLUE = """
from pytest_rsibench.adapters.gepa import Gepa

def system():
    return Gepa({address!r}, "Reply.")
"""
SIZES = "--rsi-axes=none --rsi-seeds=4 --rsi-cycles=3 --rsi-problems=4 --rsi-budget=12"


def test_a_cap_holds_and_the_record_has_every_token(project, run, dask):
    dask.add_workers("one", "two")
    project.makefile(".csv", words="input,expected\n" + "\n".join(f"w{n},{n}" for n in range(30)))
    with serve(lambda prompt: "pardon?") as server:
        project.makepyfile(glue=GLUE.format(address=server.address))
        target = "rsibench", "--rsi-system=glue:system", "--rsi-suite=words.csv"
        where = f"--rsi-cluster={dask.address}"
        done = run(*target, *SIZES.split(), where, "--rsi-max-tokens=1", subprocess=True)
    assert (done.code, done.record["stopped_by"]) == (1, "cap"), done.text
    budget = done.record["budget"]
    assert sum(arm["tokens"] for arm in budget.values()) == server.tokens > 0
    # The first call passes the cap, so each worker can finish one cycle and start no other.
    assert budget["system"]["calls"].get("modify", 0) <= 2
