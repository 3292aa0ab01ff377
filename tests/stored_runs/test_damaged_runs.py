"""Commands that read a damaged or unfinished run say so, and give no wrong rows."""

import gzip
import threading
import tracemalloc

import psutil
import pytest

import pytest_rsibench
from pytest_rsibench import InputError
from pytest_rsibench.cli import main
from pytest_rsibench.experiment import rescoring
from pytest_rsibench.store.store import Store
from pytest_rsibench.tables import _text

OPTIONS = ("--rsi-system=keepers:Keeper", "--rsi-seeds=1", "--rsi-axes=none")
COMMANDS = (
    ["show", "latest"],
    ["export", "latest", "--problems=rows.csv"],
    ["rescore", "latest", "--suite=keepers:suite"],
)


@pytest.fixture
def folder(run, project):
    assert run(*OPTIONS).code == 0
    [folder] = project.path.glob(".rsibench/runs/*/")
    return folder


@pytest.mark.slow
def test_each_kind_of_damage_is_named(folder, capsys):
    damages = {
        "trials/seed000-system.jsonl": "seed000-system.jsonl is damaged: it has 1 of its 2 lines",
        "trials/seed000-problems.jsonl": "seed000-problems.jsonl is missing or damaged",
        "exams/*": "exams is damaged: its logs have 17 of the 32 answers",
        "run.json": "run.json is damaged",
    }
    for pattern, message in damages.items():
        file = next(folder.glob(pattern))
        whole = file.read_text()
        file.write_text("" if "problems" in pattern else whole[: whole.find("\n") + 1])
        for command in COMMANDS:
            assert (main(command), message in capsys.readouterr().err) == (2, True), command
        file.write_text(whole)


@pytest.mark.slow
def test_a_killed_run_has_a_page_with_details(run, project, capsys):
    project.makeconftest(
        """
        import os

        def pytest_rsi_measurement():
            os._exit(9)
        """
    )
    assert run(*OPTIONS, subprocess=True).record is None
    assert main(["report", "latest", "--html=page.html", "--details"]) == 0, capsys.readouterr().err
    page = (project.path / "page.html").read_text()
    assert "The run was killed, or is still going." in page
    assert "towel: number" in page


@pytest.mark.slow
def test_ctrl_c_in_a_command_is_one_line(folder, capsys, monkeypatch):
    def interrupted(*args):
        raise KeyboardInterrupt

    monkeypatch.setattr(rescoring, "_score", interrupted)
    assert main(COMMANDS[-1]) == 130
    assert capsys.readouterr().err.endswith("interrupted. Finished work is kept.\n")


def test_a_machine_that_is_out_of_threads_stops_the_run_with_the_remedy(project, monkeypatch):
    start = threading.Thread.start

    def refuse(thread):
        if thread.name.startswith(("rsibench", "ThreadPoolExecutor")):
            raise RuntimeError("can't start new thread")
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", refuse)
    result = pytest_rsibench.run("keepers:Keeper", seeds=1, axes=["none"])
    assert "The machine refused to start another thread" in result.record["stopped"]


def test_a_kept_result_holds_no_process(project):
    before = psutil.Process().children()
    result = pytest_rsibench.run("ladder:Climber", seeds=1, axes=["none"])
    assert result.trial(0).score(cycle=1) == pytest.approx(0.3)
    assert psutil.Process().children() == before


def test_equal_events_of_one_moment_are_all_read(tmp_path):
    store = Store(tmp_path)
    for _ in range(200):
        store.log_event("lost", retries=1)
    assert len(store.events.read()) == 200


def test_a_gzip_past_the_limit_is_refused_without_being_held(tmp_path, monkeypatch):
    monkeypatch.setattr(_text, "LARGEST", 2**25)
    (tmp_path / "big.csv.gz").write_bytes(gzip.compress(bytes(2**26), 1))
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="more than the limit"):
            _text.read_bytes(tmp_path / "big.csv.gz")
        assert tracemalloc.get_traced_memory()[1] < 2**22
    finally:
        tracemalloc.stop()
