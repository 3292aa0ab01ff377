"""However a run stops, its record says so, and no gate passes on it."""

import errno
import json
import os
import resource
import signal
from pathlib import Path

import pytest
from junitparser import JUnitXml

SIZE = ("--rsi-seeds=2", "--rsi-axes=itq")
GATES = ("--rsi-min=itq=0", "--rsi-min=composite=0")
WALKER = ("--rsi-system=tracked:Walker", *SIZE, *GATES)

pytestmark = pytest.mark.usefixtures("calls")


@pytest.fixture
def meddle(project, monkeypatch):
    """Install a plugin. The per-test hooks of a conftest.py reach only the tests under it."""

    def meddle(source):
        project.makepyfile(meddler=source)
        project.makeini("[pytest]\naddopts = -p meddler")
        project.syspathinsert()
        monkeypatch.setenv("PYTHONPATH", str(project.path), prepend=os.pathsep)

    return meddle


def assert_partial(record):
    assert (record["axes"]["itq"]["status"], record["axes"]["itq"]["score"]) == ("incomplete", None)
    assert [gate["passed"] for gate in record["gates"]] == [False, False]
    assert record["failures"] == []


@pytest.mark.slow
@pytest.mark.parametrize("how", ["--rsi-jobs=1", "--rsi-jobs=2", "-n2"])
def test_ctrl_c(start, records, how):
    process = start(*WALKER, how, "--junitxml=out.xml", hold_at="modify 1 2")
    os.killpg(process.pid, signal.SIGINT)
    text, _ = process.communicate(timeout=60)
    # CPython exits by the signal if that arrived inside an exec(), as it can during an import.
    assert process.returncode in (pytest.ExitCode.INTERRUPTED, -signal.SIGINT), text
    [(name, record)] = records().items()
    assert record["stopped"] == "The run was interrupted."
    assert_partial(record)
    assert f"--rsi-resume={name}" in text
    assert "Traceback" not in text
    failed = {case.name for suite in JUnitXml.fromfile("out.xml") for case in suite if case.result}
    assert failed == {"gate[itq]", "gate[composite]"}


def test_exit_first_fails_even_a_gate_whose_axis_is_whole(meddle, run):
    meddle(
        """
        def pytest_runtest_call(item):
            assert item.name != "test_ssm[seed000]"
        """
    )
    options = "--rsi-seeds=1", "--rsi-axes=itq,ssm,mas", "--rsi-min=itq=0"
    done = run("--rsi-system=tracked:Walker", *options, "-x")
    assert done.code == 1
    assert done.record["stopped"] == "pytest stopped early."
    assert done.score("itq") > 0
    assert done.record["axes"]["mas"]["status"] == "incomplete"
    [gate] = done.record["gates"]
    assert not gate["passed"]
    assert "did not finish" in gate["message"]


@pytest.mark.slow
def test_a_dead_worker(meddle, run, calls):
    meddle(
        """
        import os

        def pytest_runtest_call(item):
            if item.name == "test_itq[seed001-a]" and hasattr(item.config, "workerinput"):
                os._exit(0)
        """
    )
    done = run(*WALKER, "-n2", subprocess=True)
    assert done.code == 1
    assert done.record["stopped"] == "An xdist worker died."
    assert_partial(done.record)
    assert run(*WALKER, "--rsi-resume").code == 0
    assert set(calls.take().values()) == {1}


@pytest.mark.slow
def test_last_failed_judges_the_gates_that_a_failed_check_failed(meddle, run, monkeypatch):
    meddle(
        """
        import os

        def pytest_runtest_call(item):
            assert item.name != os.environ["BROKEN"]
        """
    )
    monkeypatch.setenv("BROKEN", "test_itq[seed001-a]")
    assert_partial(run(*WALKER).record)
    monkeypatch.setenv("BROKEN", "")
    done = run(*WALKER, "--lf")
    assert done.code == 0
    assert done.record["axes"]["itq"]["status"] == "measured"
    assert all(gate["passed"] for gate in done.record["gates"])


@pytest.mark.slow
def test_a_full_disk_stops_the_run_until_there_is_room(start, run, records, calls):
    hoarder = "--rsi-system=tracked:Hoarder", *SIZE, *GATES
    limit = (2**19, 2**19)
    process = start(*hoarder, prepare=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit))
    text, _ = process.communicate(timeout=60)
    assert process.returncode == 1, text
    [record] = records().values()
    assert record["stopped"].startswith("Could not write in")
    assert "--rsi-resume" in record["stopped"]
    assert_partial(record)
    before = calls.take()
    assert before["modify 1 2"] == 1
    assert run(*hoarder, "--rsi-resume").code == 0
    # Either seed may have had its turn first. Only the cycle that was not stored is repeated.
    assert [call for call in calls.take() if "modify" in call and call in before] == ["modify 1 2"]


def test_a_record_that_cannot_be_written_is_put_elsewhere(run, monkeypatch, tmp_path):
    replace = Path.replace

    def no_room(draft, target):
        if target.name == "record.json":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return replace(draft, target)

    monkeypatch.setattr(Path, "replace", no_room)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    done = run(*WALKER)
    assert (done.code, done.record) == (1, None)
    [rescued] = tmp_path.glob("*-record.json")
    assert f"No space left on device. It is in {rescued} instead." in done.text
    assert json.loads(rescued.read_text())["axes"]["itq"]["status"] == "measured"
