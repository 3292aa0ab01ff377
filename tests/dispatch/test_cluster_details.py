import json

import pytest

from pytest_rsibench.cli import main

pytestmark = pytest.mark.slow


def test_answers_and_output_come_back_from_a_cluster(run, project, dask, capsys):
    dask.add_workers("one", "two")
    options = "--rsi-system=speller:Speller(padding=2000)", "--rsi-seeds=2", "--rsi-axes=itq"
    seen = []
    for where in ([], [f"--rsi-cluster={dask.address}"]):
        record = run(*options, *where, subprocess=True).record
        assert main(["rescore", "latest", "--suite=speller:suite", "--json=new.json"]) == 0
        assert json.loads((project.path / "new.json").read_text()) == record
        capsys.readouterr()
        assert (
            main(["export", "latest", "--problems=-"]) == main(["show", "latest", "--output"]) == 0
        )
        seen.append([line for line in capsys.readouterr().out.split("\n") if line[:4] != "run "])
    assert seen[0] == seen[1]
    assert "    | printed in cycle 3" in seen[1]
