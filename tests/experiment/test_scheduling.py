"""A check waits only for the work that it needs, and no work is done twice."""

import json

import pytest

TINY = ("rsibench", "--rsi-seeds=1", "--rsi-cycles=1")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("suite", "finished"),
    [
        ("shifted", {"itq-a", "itq-b", "agg-None"}),
        ("goal", {"itq-a", "itq-b", "mas-shift"}),
        ("heldout", {"itq-b", "agg-None"}),
    ],
)
def test_a_broken_task_fails_only_the_checks_that_need_it(run, suite, finished):
    flags = ("--rsi-system=cracked:Proposer", f"--rsi-suite=cracked:{suite}")
    done = run(*TINY, *flags, "--rsi-axes=itq,mas,agg")
    assert done.code == 1
    assert "cracked" in done.text
    measured = [m for m in done.record["measurements"] if m["axis"] in ("itq", "mas", "agg")]
    assert {f"{m['axis']}-{m['task']}" for m in measured} == finished
    assert done.record["axes"]["agg" if suite == "heldout" else "itq"]["status"] == "measured"


def test_an_exam_resumes_by_problem_whatever_the_order_of_its_log(project, run, monkeypatch):
    calls = project.path / "calls.txt"
    monkeypatch.setenv("CALLS", str(calls))
    flags = (*TINY, "--rsi-system=tracked:Walker", "--rsi-axes=itq", f"--rsi-allow-write={calls}")
    first = run(*flags)
    assert first.code == 0, first.text
    earlier = calls.read_text().splitlines()
    calls.unlink()

    log = min(project.path.glob(".rsibench/runs/*/exams/*.jsonl"))
    lines = log.read_text().splitlines(keepends=True)
    lost = json.loads(lines[1])
    log.write_text("".join(lines[index] for index in (5, 2, 3, 0, 4)))

    second = run(*flags, "--rsi-resume")
    (call,) = calls.read_text().splitlines()
    assert call.startswith("solve")
    assert call in earlier
    assert json.loads(log.read_text().splitlines()[-1])[:4] == lost[:4]
    assert (second.code, second.record["axes"]) == (0, first.record["axes"])
