"""Runs a piece of work on a dask worker, in a local job, and streams its results back.

`controller.Cluster` submits `run_task` as a dask task. Each thread of a worker has a `_WorkerSlot`
that lasts as long as the run, and each start of a task is a `_TaskRun`.
"""

import itertools
import json
import pickle
import shutil
import tempfile
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import filelock
from distributed import Reschedule, Status, get_client, get_worker

from pytest_rsibench.common.failures import Unmeasurable
from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.dispatch.cluster.messages import (
    Done,
    Hello,
    Lines,
    Mailbox,
    MayCall,
    Offer,
    Pieces,
    WantFiles,
    WantPieces,
    WantProject,
)
from pytest_rsibench.dispatch.cluster.project import Copy, Order, Project
from pytest_rsibench.dispatch.cluster.transfer import Receiver, in_messages, places_in
from pytest_rsibench.dispatch.cluster.versions import VersionCopies, VersionNeeds
from pytest_rsibench.dispatch.local import LocalJobs
from pytest_rsibench.plan.limits import Caps
from pytest_rsibench.store.store import Store, storing, whole_lines

_SENDING, _WATCHING = 0.05, 1.0
"""Seconds between checks for new results, and between checks that the run is still going."""

_slots: dict[tuple[str, int], "_WorkerSlot"] = {}
_fetching = threading.Lock()
"""Threads fetch content in turn, so that each can use what the one before it fetched."""


def run_task(run: str, order: bytes) -> None:
    """The dask task. `run` is the id of the controller's client."""
    worker, client, task_run = get_worker(), get_client(), uuid.uuid4().hex
    with (
        closing(Mailbox(str(worker.get_current_task()), client)) as outbox,
        closing(Mailbox(task_run, client)) as inbox,
    ):
        try:
            result = _TaskRun(task_run, inbox, outbox).work(run, pickle.loads(order))
            done = Done(task_run, result, None)
        except (InputError, Unmeasurable) as error:
            error.args = (f"{error.args[0]}\n(On the worker {worker.address}.)",)
            done = Done(task_run, None, error)
        outbox.send(done)


class JobNumber:
    """Holds the lowest number that no other job of this run has on this machine.

    Several workers may share a machine without knowing of each other, so a number is a lock on a
    file. The operating system frees it if its worker is killed.
    """

    def __init__(self, run: str) -> None:
        self._folder = Path(tempfile.gettempdir(), f"rsibench-jobs-{run}")
        with storing(self._folder):
            self._folder.mkdir(exist_ok=True)
            for number in itertools.count():
                # Another thread than this one may end the job.
                self._lock = filelock.FileLock(self._folder / str(number), thread_local=False)
                with suppress(filelock.Timeout):
                    self._lock.acquire(blocking=False)
                    self.value = number
                    break

    def release(self) -> None:
        self._lock.release()

    def remove_locks(self) -> None:
        """Remove the files of all the run's numbers, which is safe only once the run has ended."""
        shutil.rmtree(self._folder, ignore_errors=True)


class _WorkerSlot:
    """What one worker thread reuses throughout a run: copies of files, a store and a job."""

    def __init__(self, key: tuple[str, int], project: Project) -> None:
        self._key = key
        self._run = key[0]
        self._worker = get_worker()
        self._client = get_client()
        # Dask clears this directory itself if the worker is killed.
        self._folder = Path(tempfile.mkdtemp(dir=self._worker.local_directory)).resolve()
        try:
            self.copy = Copy(project, self._folder / "project")
            self.versions = VersionCopies(self._folder / "versions")
            self._number = JobNumber(self._run)
        except BaseException:
            shutil.rmtree(self._folder, ignore_errors=True)
            raise
        self.store = Store(self._folder / "store")
        self.delivered: set[str] = set()
        """The names in its folder of states that the controller is known to have."""
        self._unused: set[Path] = set()
        """The content that its last piece of work did not need."""
        self.jobs = LocalJobs(self.copy.context, first_number=self._number.value)
        self.ended = False
        self._ending = threading.Lock()
        _slots[key] = self
        threading.Thread(target=self._watch, daemon=True).start()

    def clear_for(self, files: tuple[Path, ...]) -> None:
        """Empty the store for work that needs these files, but for content that may serve again.

        Content goes once two pieces of work in a row have not needed it. So the disk does not fill
        up, and a large file outlasts the one piece of work that comes between two of its exams.
        """
        needed = {self.store.folder / file for file in files}
        unused = set()
        for path in [path for path in self.store.folder.rglob("*") if path.is_file()]:
            if not self.store.is_content(path):
                path.unlink()
                self.delivered.discard(path.name)
            elif path in needed:
                continue
            elif path in self._unused:
                path.unlink()
            else:
                unused.add(path)
        self._unused = unused

    def neighbours(self) -> list["_WorkerSlot"]:
        """The slots of this worker's other threads, for the same run."""
        slots = list(_slots.values())  # Other threads may change the dictionary.
        return [slot for slot in slots if slot._run == self._run and slot is not self]

    def borrow(self, file: Path) -> None:
        """Link to another thread's copy of some content, if there is one."""
        for other in self.neighbours():
            with suppress(OSError):
                (self.store.folder / file).hardlink_to(other.store.folder / file)
                return

    def end(self) -> None:
        with self._ending:
            if not self.ended:
                self.ended = True
                del _slots[self._key]
                self.jobs.close()
                self._number.release()
                shutil.rmtree(self._folder, ignore_errors=True)

    def _watch(self) -> None:
        # If the scheduler cannot be reached, treat the run as over and clean up.
        with suppress(Exception):
            while not self.ended and self._run_goes_on():
                time.sleep(_WATCHING)
        self.end()
        with suppress(Exception):
            if self._run_has_ended():
                self._number.remove_locks()

    def _run_goes_on(self) -> bool:
        if self._worker.status in (Status.closing, Status.closed, Status.failed):
            return False
        return not self._run_has_ended()

    def _run_has_ended(self) -> bool:
        events = self._client.get_events(self._run)
        return any(event.get("action") == "remove-client" for _, event in events)


class _TaskRun:
    """One start of a dask task. It continues the work from the end of the controller's logs."""

    def __init__(self, name: str, inbox: Mailbox, outbox: Mailbox) -> None:
        self._name, self._inbox, self._outbox = name, inbox, outbox
        self._worker = get_worker()
        self._task = self._worker.get_current_task()
        self._sent_bytes: dict[Path, int] = {}
        self._sending = threading.Lock()
        """While the job runs, two threads ask questions, and each must get its own answer."""

    def work(self, run: str, order: Order) -> object:
        needed_files = self._ask(Hello(self._name))
        key = (run, threading.get_ident())
        slot = _slots.get(key)
        if slot is None:
            project = self._ask(WantProject(self._name))
            slot = _WorkerSlot(key, project)
        self._fetch(slot, needed_files.files)
        self._fetch_versions(slot, order.versions)
        logs = order.work.logs(slot.store)
        for log in logs:
            self._sent_bytes[log] = len(whole_lines(log))

        def check_caps(caps: Caps) -> Any:
            with self._sending:
                self._send_news(slot, logs)  # The controller needs this job's costs to answer.
                return self._ask(MayCall(self._name, caps))

        with ThreadPoolExecutor(1) as thread:
            work = slot.copy.receive(order, slot.store, slot.versions)
            job = thread.submit(slot.jobs.run, work, slot.store, check_caps)
            try:
                finished = False
                while not finished:
                    finished = bool(wait([job], _SENDING).done)
                    self._check()
                    with self._sending:
                        self._send_news(slot, logs)
            except BaseException:
                ended = slot.ended
                slot.end()
                if not ended:
                    raise
        if slot.ended:
            raise Reschedule  # We killed the job ourselves, so this is not the system's failure.
        return job.result()

    def _ask(self, question: object) -> Any:
        self._outbox.send(question)
        return self._inbox.receive(self._check)

    def _check(self) -> None:
        """Raise Reschedule if the task was cancelled. Dask cannot interrupt a running task."""
        task = self._worker.state.tasks.get(self._task)
        if task is None or task.state == "cancelled" or self._worker.status == Status.closed:
            raise Reschedule

    def _fetch(self, slot: _WorkerSlot, files: tuple[Path, ...]) -> None:
        """Get these files. Content that any thread of this worker has is not fetched again."""
        store = slot.store
        slot.clear_for(files)
        with storing(store.blobs):
            store.blobs.mkdir(parents=True, exist_ok=True)

        def missing() -> list[Path]:
            return [file for file in files if not (store.folder / file).exists()]

        def missing_content() -> list[Path]:
            return [file for file in missing() if store.is_content(store.folder / file)]

        if missing_content():
            with _fetching:
                for file in missing_content():
                    slot.borrow(file)
                self._download(places_in(store.folder, missing_content()))
        self._download(places_in(store.folder, missing()))
        slot.delivered.update(file.name for file in files)

    def _fetch_versions(self, slot: _WorkerSlot, needs: VersionNeeds) -> None:
        if slot.versions.lacking(needs.files):
            with _fetching:
                for other in slot.neighbours():
                    slot.versions.borrow(other.versions, needs.files)
                slot.versions.fetch(needs.files, self._download)
        slot.versions.lay_out(needs)

    def _download(self, places: dict[Path, Path]) -> None:
        """Fetch these files from the controller, each to its place on this machine."""
        if not places:
            return
        files = tuple(places)
        with closing(Receiver(places.__getitem__)) as receiver:
            pieces = self._ask(WantFiles(self._name, files))
            receiver.write(pieces)
            while not (pieces[-1].is_last and pieces[-1].file == files[-1]):
                pieces = self._ask(WantPieces(self._name))
                receiver.write(pieces)

    def _upload(self, slot: _WorkerSlot) -> None:
        """Return once the controller has every state, goal and answer that this slot has."""
        store = slot.store
        new = [path for path in store.blobs.glob("[!.]*") if path.name not in slot.delivered]
        files = tuple(path.relative_to(store.folder) for path in new)
        while files:
            lacking = self._ask(Offer(self._name, files))
            for pieces in in_messages(places_in(store.folder, lacking.to_send)):
                self._ask(Pieces(self._name, pieces))
            files = lacking.to_offer_again
            if files:
                time.sleep(_SENDING)
                self._check()
        slot.delivered.update(path.name for path in new)

    def _send_news(self, slot: _WorkerSlot, logs: list[Path]) -> None:
        # Read events, then logs, then blobs: the reverse of the order in which they are written.
        # That way no line that is sent refers to something that has not been sent.
        events = self._new_lines(slot.store.events.path)
        news = {}
        for log in logs:
            lines = self._new_lines(log)
            if lines:
                news[log.relative_to(slot.store.folder)] = _with_original_paths(lines, slot.copy)
        if news or events:
            self._upload(slot)
            self._outbox.send(Lines(self._name, news, events))

    def _new_lines(self, path: Path) -> bytes:
        start = self._sent_bytes.get(path, 0)
        lines = whole_lines(path, start)
        self._sent_bytes[path] = start + len(lines)
        return lines


def _with_original_paths(lines: bytes, copy: Copy) -> bytes:
    """Tracebacks should point at the user's files, not at copies that will be gone."""
    return lines.replace(_in_json(copy.context.root), _in_json(copy.original))


def _in_json(path: Path) -> bytes:
    return json.dumps(str(path), ensure_ascii=False)[1:-1].encode(errors="replace")
