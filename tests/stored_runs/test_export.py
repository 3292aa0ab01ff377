import csv
import json
import pickle

import pandas as pd
import pytest

import pytest_rsibench
from pytest_rsibench.store.store import Store
from pytest_rsibench.stored_runs.parts import read_part
from pytest_rsibench.stored_runs.problems import PROBLEM_COLUMNS

ARMS = "--rsi-claims=learns,compounds", "--rsi-control=frozen", "--rsi-control=deny:known"


def test_the_means_of_the_problems_are_the_record_s_figures(run, command, project):
    record = run(
        "--rsi-system=speller:Speller", "--rsi-seeds=2", "--rsi-axes=itq,smd", *ARMS
    ).record
    assert command("export", "latest", "--problems=p.csv", "--curves=c.jsonl").code == 0
    problems, curves = pd.read_csv("p.csv"), pd.read_json("c.jsonl", lines=True)
    assert tuple(problems.columns) == PROBLEM_COLUMNS
    place = ["arm", "seed", "cycle", "task"]
    means = problems.groupby(place).score.mean()
    assert means.to_dict() == pytest.approx(curves.set_index(place).score.to_dict())
    held_out = curves[curves.task.isin(["a", "b"])].groupby(["arm", "cycle"]).score.mean()
    assert set(record["arms"]) >= {"system", "frozen", "placebo", "best-round", "deny:known"}
    for name, arm in record["arms"].items():
        assert held_out[name, 3] == pytest.approx(arm["score"]), name
        assert [held_out[name, cycle] for cycle in arm["cycles"]] == pytest.approx(arm["curve"])

    with (project.path / "p.csv").open(newline="") as file:
        inputs = {row["input"].split()[0] for row in csv.DictReader(file)}
    assert inputs == {"'=1+1", "<b>bold</b>", "\\x1b[31mred", "plain", "'-5", "'@home"}


@pytest.mark.slow
def test_a_state_is_a_file_for_each_part(run, command, project):
    run("--rsi-system=speller:Speller", "--rsi-seeds=1", "--rsi-axes=none")
    assert command("export", "latest", "--state=out", "--cycle=1").code == 0
    out = project.path / "out"
    files = {str(path.relative_to(out)) for path in out.rglob("*") if path.is_file()}
    assert files == {"prompt.txt", "known.json", "code/main.py", "_._blob.bin", "object.pickle"}
    assert (out / "prompt.txt").read_text() == "Repeat.\n=1+1\n<b>bold</b>\nplain"
    assert json.loads((out / "known.json").read_text())["words"] == ["=1+1", "<b>bold</b>"]
    assert "exists, with other content" in command("export", "latest", "--state=out").text
    assert (out / "code/main.py").read_text() == "steps = 1\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("padding", "summary"), [(30_000, " more characters>"), (300_000, "bytes, too large to keep>")]
)
def test_python_gets_the_same_rows_and_large_answers_are_summarised(
    project, command, padding, summary
):
    system = f"speller:Speller(padding={padding})"
    result = pytest_rsibench.run(system, seeds=1, axes=["none"], problems=2)
    command("export", result.folder, "--problems=p.jsonl")
    lines = (project.path / "p.jsonl").read_text().splitlines()
    assert result.problems() == list(map(json.loads, lines))
    assert all(summary in row["answer"] for row in result.problems())
    done = command("rescore", result.folder, "--suite=speller:suite")
    assert ("only those of up to 262,144 are kept" in done.text) == (padding > 262_144)


@pytest.mark.slow
def test_an_export_that_would_lose_a_file_is_refused(run, command, project):
    rows = "input,expected\n" + "".join(f"q{n},{n}\n" for n in range(20))
    (data := project.path / "tasks.csv").write_text(rows)
    run("--rsi-system=sums:Model", "--rsi-suite=tasks.csv", "--rsi-seeds=1", "--rsi-axes=none")
    (log,) = project.path.glob(".rsibench/runs/*/events.jsonl")
    events = log.read_bytes()
    for options, why in {
        ("--problems=tasks.csv",): "the run's own data file",
        ("--problems=a.csv", "--curves=a.csv"): "name the same file",
        (f"--curves={log}",): "a file of the run itself",
    }.items():
        done = command("export", "latest", *options)
        assert (done.code, why in done.text) == (2, True), done.text
    assert (data.read_text(), log.read_bytes()) == (rows, events)


@pytest.mark.slow
def test_a_part_that_json_would_alter_is_also_kept_as_a_pickle(tmp_path):
    store = Store(tmp_path)
    exact, altered = (pickle.dumps(value) for value in ({"a": [1]}, {1: (2,)}))
    assert list(read_part(store, store.put(exact)).files) == [".json"]
    assert read_part(store, store.put(altered)).files[".pickle"] == altered
