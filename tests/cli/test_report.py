import shutil
from pathlib import Path

import pytest

from pytest_rsibench.cli import main

SAMPLES = Path(__file__).parents[1] / "samples/format-1"
KINDS = ("json", "markdown", "html")


@pytest.mark.slow
def test_every_format_again_with_the_system_gone(project, run, capsys):
    small = "--rsi-system=ladder:Climber", "--rsi-seeds=2", "--rsi-axes=itq", "--rsi-min=itq=0.9"
    done = run(*small, *(f"--rsi-{kind}=first.{kind}" for kind in KINDS), subprocess=True)
    (project.path / "ladder.py").unlink()
    [folder] = project.path.glob(".rsibench/runs/*/")
    assert main(["report", str(folder), *(f"--{kind}=new/again.{kind}" for kind in KINDS)]) == 0
    for kind in KINDS:
        assert Path(f"new/again.{kind}").read_bytes() == Path(f"first.{kind}").read_bytes()
    capsys.readouterr()
    assert main(["report", "first.json"]) == 0
    summary = " ".join(capsys.readouterr().out.split())
    assert "went from 0.200 to 0.600" in summary
    assert summary in done.text


def test_the_record_is_never_overwritten_by_a_report(tmp_path, capsys):
    record = Path(shutil.copy(SAMPLES / "reported.json", tmp_path / "record.json"))
    for source in (record, tmp_path):
        assert main(["report", str(source), f"--markdown={record}"]) == 2
        assert "would overwrite the record" in capsys.readouterr().err
    assert record.read_bytes() == (SAMPLES / "reported.json").read_bytes()


def test_a_file_that_cannot_be_read_or_written(tmp_path, capsys):
    assert main(["report", str(tmp_path / "absent.json")]) == 2
    assert "Cannot read" in capsys.readouterr().err
    assert main(["report", str(SAMPLES / "reported.json"), f"--junit={tmp_path}"]) == 2
    assert f"Cannot write {tmp_path}" in capsys.readouterr().err
