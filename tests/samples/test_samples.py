"""Files that users keep must stay readable. Never edit or remake a sample to mend a test.

To add one when the format is raised: in an empty folder, run pytest on a small system whose suite
is in the same file. Keep a record of each protocol, the folder of a run that you stopped with
Ctrl-C (as `run`, without its lock), and that file. In the records, replace your own paths with
/project and trim `provenance.packages`. Put them all in format-N, beside the earlier folders.
"""

import shutil
from pathlib import Path

import pytest

from pytest_rsibench.cli import main
from pytest_rsibench.record import files

SAMPLES = Path(__file__).parent
RECORDS = sorted([*SAMPLES.glob("format-*/*.json"), *SAMPLES.glob("format-*/run")])


@pytest.mark.parametrize("path", RECORDS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_sample_loads_verifies_and_renders(path, capsys):
    system = files.load(path).system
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


def test_the_unfinished_run_resumes_without_repeating_a_cycle(project, run, monkeypatch):
    shutil.copy(SAMPLES / "format-1/sample.py", project.path)
    shutil.copytree(SAMPLES / "format-1/run", project.path / ".rsibench/runs/sample")
    monkeypatch.setenv("CALLS", str(calls := project.path.parent / f"{project.path.name}.calls"))
    sizes = "--rsi-seeds=2", "--rsi-axes=itq", "--rsi-checkpoints=1"
    done = run("--rsi-system=sample:Learner", *sizes, "--rsi-resume")
    assert done.code == 0
    assert calls.read_text().splitlines() == ["seed 1 cycle 3"]
    assert done.score("itq") == pytest.approx((0.3 + 0.33) / 1.6)
