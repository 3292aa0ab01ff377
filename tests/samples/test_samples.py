"""Files that users keep must stay readable. Never edit or remake a sample to mend a test.

To add one when the format is raised: in an empty folder, run pytest on a small system whose suite
is in the same file. Keep a record of each protocol, the folder of a run that you stopped with
Ctrl-C (as `run`, without its lock), and that file. In the records, replace your own paths with
/project and trim `provenance.packages`. Put them all in format-N, beside the earlier folders.

Each folder in format-N/unfinished is a project with a run that was killed part of the way.
`resumed.json` has that run's options, and what the version that made it gave on resuming it.
If its system logs its calls in calls/log, that file also has those made before and after the kill.
format-2/history.json and command.json are whole runs of the projects that have those names.
format-N/data has data files, and in `splits.json` the problems that the version drew from them.
"""

import json
import math
import shutil
from collections import Counter
from pathlib import Path

import pytest
from scipy.stats import t

from pytest_rsibench.cli import main
from pytest_rsibench.record import files

SAMPLES = Path(__file__).parent
RECORDS = sorted([*SAMPLES.glob("format-*/*.json"), *SAMPLES.glob("format-*/run")])
LOGGING_CALLS = [SAMPLES / "format-2/unfinished/history", SAMPLES / "format-2/unfinished/command"]
UNFINISHED = sorted(set(SAMPLES.glob("format-*/unfinished/*")) - set(LOGGING_CALLS))


@pytest.mark.parametrize("path", RECORDS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_sample_loads_verifies_and_renders(path, capsys):
    # Each format escapes the quotes in a command in its own way.
    system = files.load(path).system.split('"')[0]
    assert main(["verify", str(path)]) == 0
    for options in ([], ["--markdown=-"], ["--json=-"], ["--html=-"]):
        capsys.readouterr()
        assert main(["report", str(path), *options]) == 0
        assert system in capsys.readouterr().out


def test_the_measured_sample_keeps_its_meaning():
    record = files.load(SAMPLES / "format-1/measured.json")
    assert record.axes["ssm"].score == pytest.approx(17 / 18)
    assert list(record.claims) == ["improves", "compounds", "recursive"]
    assert [gate.name for gate in record.gates if not gate.passed] == ["ssm"]
    assert record.settings.baseline.max_drop == 0.02
    assert {(f.seed, f.cycle, f.kind) for f in record.failures} == {(5, 2, "crash")}


def test_the_sample_of_scoring_2_keeps_its_meaning():
    record = files.load(SAMPLES / "format-1/scoring-2.json")
    # The rows of recurring.py that each seed drew. The mean gain is 5.14 / 12.
    drawn = [[1, 1, 1, 2], [0, 1, 3, 3], [0, 2, 2, 3]]
    e = [
        [rows.count(row) * (0.25 + row / 10 + seed / 50 - 5.14 / 12) for row in range(4)]
        for seed, rows in enumerate(drawn)
    ]
    over_seeds = 3 / 2 * sum(sum(seed) ** 2 for seed in e) / 12**2
    shared = sum(sum(row) ** 2 - sum(x**2 for x in row) for row in zip(*e, strict=True))
    over_rows = 3 / 2 * 4 / 3 * shared / 12**2
    margin = math.sqrt(t.ppf(0.975, 2) ** 2 * over_seeds + t.ppf(0.975, 3) ** 2 * over_rows)
    assert record.scoring == 2
    assert record.contrasts["improves"].interval == pytest.approx(
        (5.14 / 12 - margin, 5.14 / 12 + margin)
    )
    # Every problem drops by 0.05, which is 0.0625 of the headroom, and 0.055 is allowed.
    assert {gate.name: (gate.value, gate.passed) for gate in record.gates} == {
        "baseline:itq": (pytest.approx(0.0625), False),
        "baseline:score": (pytest.approx(0.05), True),
    }


def test_the_history_sample_keeps_its_meaning():
    record = files.load(SAMPLES / "format-2/history.json")
    # The last version gains the doubles of 5 to 19 and the squares of 7 to 14, but for 11, on which
    # it crashes. It loses the two problems about 3. It earns nothing for the square of 18, which it
    # has written down, or for the two problems about 2, on which the first version crashed.
    improves = record.contrasts["improves"]
    assert (record.scoring, record.claims["improves"].verdict) == (3, "supported")
    assert (improves.wins, improves.ties, improves.losses) == (21, 17, 2)
    assert improves.difference == pytest.approx((21 - 2) / 40)
    assert {gate.name: gate.passed for gate in record.gates} == {
        "improves": True,
        "no-worse": True,
        "no-task-worse": True,
    }
    crashes = Counter()
    for failure in record.failures:
        crashes[failure.cycle] += failure.count
    assert crashes == {0: 4, 1: 2, 2: 4}
    assert "leak" in [audit.kind for audit in record.audits]


def test_the_command_sample_keeps_its_meaning():
    record = files.load(SAMPLES / "format-2/command.json")
    assert (record.scoring, record.claims["improves"].verdict) == (3, "supported")
    # It starts with no right answer, and ends with 13 of the 18 that its three seeds are asked.
    assert record.contrasts["improves"].difference == pytest.approx(13 / 18)


def test_the_trained_sample_keeps_its_meaning():
    record = files.load(SAMPLES / "format-2/trained.json")
    assert record.scoring == 3
    assert {name: claim.verdict for name, claim in record.claims.items()} == {
        "improves": "supported",
        "learns": "supported",
        "compounds": "inconclusive",
        "recursive": "inconclusive",
    }
    assert record.contrasts["improves"].difference == pytest.approx(17 / 64)
    assert [gate.name for gate in record.gates if not gate.passed] == ["baseline:score"]
    crashed = {(failure.arm, failure.cycle) for failure in record.failures}
    assert {("system", 0), ("system", 3), ("placebo", 3), ("best-round", 3)} <= crashed


@pytest.mark.parametrize("sample", LOGGING_CALLS, ids=lambda path: path.name)
def test_a_killed_run_resumes_with_only_the_calls_that_it_lacks(project, run, sample):
    shutil.copytree(sample, project.path, dirs_exist_ok=True)
    folder = project.path / ".rsibench/runs/sample"
    shutil.move(project.path / "run", folder)
    calls = project.mkdir("calls") / "log"
    calls.touch()
    logs = {log: log.read_text() for log in folder.glob("*/*.jsonl")}
    expected = json.loads((sample / "resumed.json").read_text())

    done = run(*expected["options"], "--rsi-resume")
    assert (done.code, done.record["failures"]) == (0, []), done.text
    assert done.record["axes"]["itq"]["by_seed"] == pytest.approx(expected["itq"])
    assert sorted(calls.read_text().splitlines()) == sorted(expected["calls_after"])
    assert all(log.read_text().startswith(before) for log, before in logs.items())
    solves = sum(arm["calls"]["solve"] for arm in done.record["budget"].values())
    assert solves == expected["solves"]
    assert main(["verify", str(folder)]) == 0


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("history", ["versions/v3.json: held-out 0.917", '+{"double": 12,', "fixed 5 of 5"]),
        ("command", ["cycle 2: not examined, changed state", "@ known -1 +2"]),
    ],
)
def test_a_killed_run_is_shown(name, shown, tmp_path, capsys):
    shutil.copytree(SAMPLES / "format-2/unfinished" / name / "run", tmp_path / "run")
    assert main(["show", str(tmp_path / "run")]) == 0
    text = " ".join(capsys.readouterr().out.split())
    for words in shown:
        assert words in text


def test_the_unfinished_run_resumes_without_repeating_a_cycle(project, run, monkeypatch):
    shutil.copy(SAMPLES / "format-1/sample.py", project.path)
    shutil.copytree(SAMPLES / "format-1/run", project.path / ".rsibench/runs/sample")
    monkeypatch.setenv("CALLS", str(calls := project.path.parent / f"{project.path.name}.calls"))
    sizes = "--rsi-seeds=2", "--rsi-axes=itq", "--rsi-checkpoints=1"
    done = run("--rsi-system=sample:Learner", *sizes, "--rsi-resume")
    assert done.code == 0
    assert calls.read_text().splitlines() == ["seed 1 cycle 3"]
    assert done.score("itq") == pytest.approx((0.3 + 0.33) / 1.6)


@pytest.mark.slow
@pytest.mark.parametrize("sample", UNFINISHED, ids=lambda path: path.name)
def test_a_killed_run_resumes_to_the_figures_that_its_own_version_gave(project, run, sample):
    shutil.copytree(sample, project.path, dirs_exist_ok=True)
    folder = project.path / ".rsibench/runs/sample"
    shutil.move(project.path / "run", folder)
    logs = {log: log.read_text() for log in folder.glob("*/*.jsonl")}
    expected = json.loads((sample / "resumed.json").read_text())
    done = run(*expected["options"], "--rsi-resume")
    assert (done.code, done.record["failures"]) == (0, []), done.text
    assert done.record["axes"]["itq"]["by_seed"] == pytest.approx(expected["itq"])
    assert all(log.read_text().startswith(before) for log, before in logs.items())
    assert (
        sum(arm["calls"]["solve"] for arm in done.record["budget"].values()) == expected["solves"]
    )
    if sample.name == "kept-problem":
        # A part that is pickled under another class name would count as changed.
        pickles = (path for path in folder.glob("states/*") if path.read_bytes()[0] == 0x80)
        assert sorted(path.name for path in pickles) == expected["states"]
    if sample.name.startswith("files"):
        # A part that is stored in another format would count as changed.
        trials = (log.read_text() for log in folder.glob("trials/*-system.jsonl"))
        states = [json.loads(line)["state"] for log in trials for line in log.splitlines()]
        assert (len(states), len({state["tool"] for state in states})) == (8, 1)


@pytest.mark.parametrize(
    "sample", sorted(SAMPLES.glob("format-*/unfinished/files*")), ids=lambda path: path.name
)
def test_the_files_of_a_state_are_shown_and_exported(sample, tmp_path, capsys):
    shutil.copytree(sample / "run", tmp_path / "run")
    assert main(["show", str(tmp_path / "run")]) == 0
    assert "@ 3.txt" in capsys.readouterr().out
    assert main(["export", str(tmp_path / "run"), f"--state={tmp_path}"]) == 0
    assert (tmp_path / "notes/3.txt").read_text() == "0.1"
    assert (tmp_path / "tool.sh").stat().st_mode & 0o777 == 0o755


def test_an_edit_of_the_data_is_still_refused(project, run):
    sample = SAMPLES / "format-1/unfinished/data-suite"
    shutil.copytree(sample, project.path, dirs_exist_ok=True)
    with (project.path / "tasks.csv").open("a") as file:
        file.write("40,1\n")
    done = run(*json.loads((sample / "resumed.json").read_text())["options"], "--rsi-resume=run")
    assert done.code == 4
    assert "the suite's source changed (tasks.csv)" in done.text
