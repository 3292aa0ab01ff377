"""A real scheduler and two real workers on loopback, each in an empty folder of its own."""

import json
import os
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from scripted.dask_cluster import ThreeLogs, until, written

from pytest_rsibench.common.failures import Unmeasurable
from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.dispatch.cluster import controller
from pytest_rsibench.dispatch.cluster.controller import Cluster, Ledger
from pytest_rsibench.dispatch.cluster.messages import Hello, Lines
from pytest_rsibench.dispatch.cluster.project import pack
from pytest_rsibench.dispatch.cluster.transfer import Senders
from pytest_rsibench.job.training import Training
from pytest_rsibench.plan.arms import SYSTEM
from pytest_rsibench.plan.limits import ImportContext, Limits
from pytest_rsibench.plan.plan import Plan, Sizes
from pytest_rsibench.plan.references import Reference
from pytest_rsibench.plan.source_hashes import hash_files
from pytest_rsibench.plan.suite_source import SuiteSource
from pytest_rsibench.store.store import Log, Store

pytest.importorskip("distributed")

# Only workers have DIARY. There it notes each cycle, and hangs the first time at seed 0, cycle 3.
WALKER = """
import os, random, time
from pathlib import Path
from ladder import Climber

class Walker(Climber):
    def modify(self, practice):
        step = self.state["steps"] + 1
        if diary := os.environ.get("DIARY"):
            with open(diary, "a") as file:
                print(self.seed, step, os.environ["WORKER"], __file__, file=file)
            if (self.seed, step) == (0, 3) and not os.path.exists(diary + ".hung"):
                Path(diary + ".hung").write_text(os.environ["WORKER"])
                time.sleep(600)
        if step == 1:
            try:
                Path(__file__).with_name("scribble").write_text("")
            except PermissionError:
                pass
        super().modify(practice)
        self.state["luck"] = random.random() / 10

    def solve(self, problem):
        return super().solve(problem) + self.state.get("luck", 0)

class Unlucky(Climber):
    # While the service is down, seed 1 hangs, and then seed 0 finds out.

    def modify(self, practice):
        super().modify(practice)
        diary = os.environ["DIARY"]
        if practice.cycle == 2 and os.path.exists(diary + ".down"):
            if self.seed == 1:
                Path(diary + ".hung").touch()
                time.sleep(600)
            while not os.path.exists(diary + ".hung"):
                time.sleep(0.01)
            raise ConnectionError("down")

class Sleeper(Climber):
    def modify(self, practice):
        Path(os.environ["DIARY"] + ".asleep").write_text(str(os.getpid()))
        time.sleep(600)
"""


def training(system):
    suite, sizes = SuiteSource(Reference.parse("ladder:suite")), Sizes(4, 10, 3, 2)
    return Training(
        Plan(Reference.parse(system), suite, (0,), sizes, Limits(), {}, (), (), False, ()),
        SYSTEM,
        0,
        4,
    )


def logs(folder):
    """Every line of every log of a run, without the times."""
    found = {}
    for path in folder.glob("*/*.jsonl"):
        lines = [json.loads(line) for line in path.read_text().splitlines()]
        found[path.name] = [
            line[:4] if isinstance(line, list) else {**line, "cpu": None, "crc": None}
            for line in lines
        ]
    return found


@pytest.mark.slow
def test_a_run_that_loses_a_worker_gives_the_figures_of_a_local_one(project, run, dask):
    walker = project.makepyfile(walker=WALKER)
    args = [f"--rsi-system={walker}:Walker", "--rsi-seeds=2", "--rsi-axes=itq"]
    local = run(*args)
    runs = project.path / ".rsibench" / "runs"
    [local_folder] = (path.parent for path in runs.glob("*/trials"))
    dask.add_workers("one", "two")

    def kill_the_hung_worker():
        name = until(lambda: written(dask.diary.with_suffix(".hung")))
        [folder] = set(runs.glob("*/trials")) - {local_folder / "trials"}
        # A cycle counts as finished once the controller has it.
        until(lambda: str(written(folder / "seed000-system.jsonl")).count("\n") == 3)
        dask.processes[name].kill()
        return name

    with ThreadPoolExecutor(1) as thread:
        killing = thread.submit(kill_the_hung_worker)
        remote = run(*args, f"--rsi-cluster={dask.address}", subprocess=True)
    assert (local.code, remote.code) == (0, 0), remote.text
    assert local.score("itq") is not None
    assert remote.record["axes"] == local.record["axes"]
    [remote_folder] = {path.parent for path in runs.glob("*/trials")} - {local_folder}
    assert logs(remote_folder) == logs(local_folder)
    assert f"wrote to {project.path}" in str(logs(remote_folder)["seed000-system.jsonl"])

    diary = [line.split() for line in dask.diary.read_text().splitlines()]
    cycles = [(int(step), worker == killing.result()) for s, step, worker, _ in diary if s == "0"]
    assert cycles == [(1, True), (2, True), (3, True), (3, False), (4, False)]
    assert all(Path(file).is_relative_to(dask.folder / worker) for *_, worker, file in diary)

    until(lambda: not dask.jobs())
    [survivor] = {"one", "two"} - {killing.result()}
    until(lambda: not list((dask.folder / survivor).glob("*/*/*/project")))


def test_workers_are_checked_and_closing_cancels_their_work(project, dask, monkeypatch, tmp_path):
    context = ImportContext(project.path, (str(project.path),))
    sources = hash_files([project.makepyfile(walker=WALKER), project.path / "ladder.py"])
    with monkeypatch.context() as patch:
        patch.setattr(controller, "_CONNECTING", 1.0)
        with pytest.raises(InputError, match="has no workers"):
            Cluster(dask.address, context, sources)

    dask.add_workers("one", "two")
    (outside := tmp_path / "outside.py").write_text("")
    with pytest.raises(InputError, match=r"cannot take part.*outside\.py differs"):
        Cluster(dask.address, context, {str(outside): "0" * 64})

    cluster, store = Cluster(dask.address, context, sources), Store(tmp_path)
    with ThreadPoolExecutor(1) as thread:
        try:
            assert cluster.width == 2
            waiting = thread.submit(cluster.run, training("walker:Sleeper"), store)
            sleeper = int(until(lambda: written(dask.diary.with_suffix(".asleep"))))
            assert sleeper in [process.pid for process in dask.jobs()]
        finally:
            cluster.close()
    with pytest.raises(Unmeasurable, match="The run has ended"):
        waiting.result()
    until(lambda: not dask.jobs())


@pytest.mark.slow
def test_a_task_run_that_was_given_up_appends_nothing(tmp_path):
    work, store = training("walker:Walker"), Store(tmp_path)
    first, second = (b'{"number":%d,"state":{}}\n' % number for number in (0, 1))
    log = work.log(store).relative_to(tmp_path)
    ledger = Ledger(work, store, Senders())
    ledger.begin(Hello("old"))
    ledger.keep(Lines("old", {log: first}, b""))
    assert ledger.begin(Hello("new")).files == (log,)
    ledger.keep(Lines("old", {log: second}, b""))
    ledger.keep(Lines("new", {log: second}, b""))
    assert work.log(store).read_bytes() == first + second


@pytest.mark.slow
def test_every_log_that_a_work_fills_comes_back(dask, monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]), prepend=os.pathsep)
    dask.add_workers("one")
    work, store = ThreeLogs(training("walker:Walker").plan), Store(tmp_path)
    with closing(Cluster(dask.address, ImportContext(tmp_path, ()), {})) as cluster:
        cluster.run(work, store)
        with work.logs(store)[1].open("a") as file:
            file.write("[1,")
        cluster.run(work, store)
    found = [Log(path, list[int]).read() for path in work.logs(store)]
    assert found == [[[0, 0], [0, 1]], [[1, 0], [1, 1]], [[2, 0]]]
    assert [path.read_text().count("\n") for path in work.logs(store)] == [2, 2, 1]


@pytest.mark.slow
def test_a_project_ships_its_own_files_and_requires_the_rest(tmp_path):
    names = ["pkg/__init__.py", "pkg/system.py", ".venv/site-packages/library.py"]
    for name in names:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("")
    project = pack(ImportContext(tmp_path, ()), hash_files(tmp_path / name for name in names[1:]))
    assert sorted(map(str, project.files)) == names[:2]
    with pytest.raises(InputError, match=r"but the run has 0\.0\.0"):
        replace(project.requirements, version="0.0.0").check()
    (tmp_path / names[2]).unlink()
    with pytest.raises(InputError, match=r"library\.py is missing"):
        project.requirements.check()


def test_a_missing_scheduler_or_extra_is_one_clear_error(tmp_path, monkeypatch):
    monkeypatch.setattr(controller, "_CONNECTING", 0.3)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(InputError, match="no scheduler answers there"):
            Cluster(address, ImportContext(tmp_path, ()), {})
        monkeypatch.setitem(sys.modules, "distributed", None)
        with pytest.raises(InputError, match="its `cluster` extra"):
            Cluster(address, ImportContext(tmp_path, ()), {})


@pytest.mark.slow
def test_a_lasting_outage_ends_the_other_workers_job_and_its_cost_is_kept(project, run, dask):
    project.makepyfile(walker=WALKER)
    args = "--rsi-system=walker:Unlucky", "--rsi-seeds=2", "--rsi-axes=itq", "--rsi-retry-for=0"
    dask.add_workers("one", "two")
    (down := dask.diary.with_suffix(".down")).touch()
    stopped = run(*args, f"--rsi-cluster={dask.address}", subprocess=True)
    assert (stopped.code, stopped.record["stopped_by"]) == (1, "outage"), stopped.text
    until(lambda: not dask.jobs())
    down.unlink()
    done = run(*args, f"--rsi-cluster={dask.address}", "--rsi-resume", subprocess=True)
    spend = done.record["budget"]["system"]
    # One try of modify() was lost, and three solves showed that no one problem was the cause.
    assert (done.code, spend["spent"], spend["retries"], spend["lost_units"]) == (0, 8, 1 + 3, 1)


@pytest.mark.slow
def test_a_broken_suite_is_named_once_with_its_worker(run, dask):
    flags = "--rsi-system=ladder:Climber", "--rsi-suite=cracked:heldout", "--rsi-axes=itq"
    dask.add_workers("one")
    done = run(*flags, "--rsi-seeds=1", f"--rsi-cluster={dask.address}", subprocess=True)
    assert done.record["checks"]["itq"]["cause"].startswith("The suite is broken: evaluate()")
    assert "RuntimeError: cracked (On the worker tcp://127.0.0.1:" in done.text
