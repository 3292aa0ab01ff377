"""Files travel between the run's store and workers in pieces."""

import json
import random
from pathlib import Path

import pytest
from scripted.filers import MIB

from pytest_rsibench.dispatch.cluster import transfer
from pytest_rsibench.dispatch.cluster.transfer import Receiver, Senders, in_messages, places_in
from pytest_rsibench.store.store import Store


def contents(store):
    return {path.name: path.read_bytes() for path in store.blobs.iterdir()}


def test_files_of_any_size_arrive_whole_in_messages_of_a_bounded_size(tmp_path):
    here, there = Store(tmp_path / "here"), Store(tmp_path / "there")
    sizes = 0, 1, MIB - 1, MIB, MIB + 1, 9 * MIB
    files = [Path("states", here.put(random.Random(0).randbytes(size))) for size in sizes]
    receiver = Receiver(there.folder.joinpath)
    for message in in_messages(places_in(here.folder, files)):
        assert sum(len(piece.data) for piece in message) < 5 * MIB
        receiver.write(message)
    assert contents(there) == contents(here)


def test_a_transfer_that_breaks_off_leaves_nothing(tmp_path):
    here, there = Store(tmp_path / "here"), Store(tmp_path / "there")
    file = Path("states", here.put(bytes(5 * MIB)))
    receiver = Receiver(there.folder.joinpath)
    receiver.write(next(in_messages(places_in(here.folder, [file]))))
    assert not (there.folder / file).exists()
    receiver.close()
    assert contents(there) == {}


def test_one_task_sends_a_file_until_it_ends_or_falls_silent(monkeypatch):
    senders, file = Senders(), Path("weights")
    assert [senders.assign(file, task) for task in "aba"] == [True, False, True]
    senders.release("a")
    assert [senders.assign(file, task) for task in "bc"] == [True, False]
    monkeypatch.setattr(transfer, "_SILENCE", 0)
    assert senders.assign(file, "c")


def test_a_job_gets_the_lowest_number_that_is_free_in_its_run(tmp_path, monkeypatch):
    pytest.importorskip("distributed")
    from pytest_rsibench.dispatch.cluster.worker import JobNumber

    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    held = [JobNumber(run) for run in ("one", "one", "one", "other")]
    held[1].release()
    held.append(JobNumber("one"))
    assert [number.value for number in held] == [0, 1, 2, 0, 1]
    for number in held:
        number.release()
        number.remove_locks()
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_state_of_several_messages_goes_to_workers_and_back_under_a_cap(run, project, dask):
    options = ["--rsi-system=filers:Keeper(mib=9)", "--rsi-seeds=3", "--rsi-axes=itq"]
    options += ["--rsi-cycles=2", "--rsi-max-tokens=1"]
    dask.add_workers("one", "two")
    stored, records = [], []
    for where in ([], [f"--rsi-cluster={dask.address}"]):
        done = run(*options, *where, subprocess=bool(where))
        assert (done.code, done.record["failures"]) == (0, []), done.text
        folders = project.path.glob(".rsibench/runs/*/run.json")
        newest = max(folders, key=lambda path: json.loads(path.read_text())["started"])
        stored.append({path.name for path in newest.parent.glob("states/*")})
        records.append(done.record)
    assert records[0]["arms"]["system"]["score"] == pytest.approx(0.4)
    assert records[1]["axes"] == records[0]["axes"]
    assert stored[1] == stored[0]
