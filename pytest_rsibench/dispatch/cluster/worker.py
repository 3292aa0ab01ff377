"""Runs a piece of work on a dask worker, in a local job, and streams its results back.

`controller.Cluster` submits `run_task` as a dask task.
"""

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

from distributed import Reschedule, Status, get_client, get_worker

from pytest_rsibench.common.failures import Unmeasurable
from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.dispatch.cluster.job_numbers import JobNumber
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
from pytest_rsibench.dispatch.cluster.transfer import Receiver, in_messages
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
            done = Done(
                task_run, _TaskRun(task_run, inbox, outbox).work(run, pickle.loads(order)), None
            )
        except (InputError, Unmeasurable) as error:
            error.args = (f"{error.args[0]}\n(On the worker {worker.address}.)",)
            done = Done(task_run, None, error)
        outbox.send(done)


class _WorkerSlot:
    """What one worker thread reuses throughout a run: the project's copy, a store and a job."""

    def __init__(self, key: tuple[str, int], project: Project) -> None:
        self._key, self._worker, self._client = key, get_worker(), get_client()
        # Dask clears this directory itself if the worker is killed.
        self._folder = Path(tempfile.mkdtemp(dir=self._worker.local_directory)).resolve()
        try:
            self.copy = Copy(project, self._folder / "project")
            self._number = JobNumber(run=key[0])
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

    def borrow(self, file: Path) -> bool:
        """Link to another thread's copy of some content. Says whether there was one."""
        path = self.store.folder / file
        for (run, _), other in list(_slots.items()):
            if run == self._key[0]:
                with suppress(OSError):
                    path.hardlink_to(other.store.folder / file)
                    return True
        return False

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
        events = self._client.get_events(self._key[0])
        return any(event.get("action") == "remove-client" for _, event in events)


class _TaskRun:
    """One start of a dask task. It continues the work from the end of the controller's log."""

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
        slot = _slots.get(key) or _WorkerSlot(key, self._ask(WantProject(self._name)))
        log = order.work.log(slot.store)
        self._fetch(slot, needed_files.files, log)

        def check_caps(caps: Caps) -> Any:
            with self._sending:
                self._send_news(slot, log)  # The controller must have this job's costs to answer.
                return self._ask(MayCall(self._name, caps))

        with ThreadPoolExecutor(1) as thread:
            work = slot.copy.receive(order, slot.store)
            job = thread.submit(slot.jobs.run, work, slot.store, check_caps)
            try:
                finished = False
                while not finished:
                    finished = bool(wait([job], _SENDING).done)
                    self._check()
                    with self._sending:
                        self._send_news(slot, log)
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

    def _fetch(self, slot: _WorkerSlot, files: tuple[Path, ...], log: Path) -> None:
        """Get these files. Content that any thread of this worker has is not fetched again."""
        store = slot.store
        slot.clear_for(files)
        with storing(store.blobs):
            store.blobs.mkdir(parents=True, exist_ok=True)
        missing = [file for file in files if not (store.folder / file).exists()]
        content = [file for file in missing if store.is_content(store.folder / file)]
        if content:
            with _fetching:
                self._download(store, [file for file in content if not slot.borrow(file)])
        self._download(store, [file for file in missing if not (store.folder / file).exists()])
        slot.delivered.update(file.name for file in files)
        self._sent_bytes[log] = log.stat().st_size if log.exists() else 0

    def _download(self, store: Store, files: list[Path]) -> None:
        if not files:
            return
        with closing(Receiver(store)) as receiver:
            pieces = self._ask(WantFiles(self._name, tuple(files)))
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
            for pieces in in_messages(store, lacking.to_send):
                self._ask(Pieces(self._name, pieces))
            files = lacking.to_offer_again
            if files:
                time.sleep(_SENDING)
                self._check()
        slot.delivered.update(path.name for path in new)

    def _send_news(self, slot: _WorkerSlot, log: Path) -> None:
        # Read events, then the log, then blobs: the reverse of the order in which they are written.
        # That way no line that is sent refers to something that has not been sent.
        events, lines = self._new_lines(slot.store.events.path), self._new_lines(log)
        if lines or events:
            self._upload(slot)
            # Tracebacks should point at the user's files, not at copies that will be gone.
            lines = lines.replace(_in_json(slot.copy.context.root), _in_json(slot.copy.original))
            self._outbox.send(Lines(self._name, lines, events))

    def _new_lines(self, path: Path) -> bytes:
        start = self._sent_bytes.get(path, 0)
        lines = whole_lines(path, start)
        self._sent_bytes[path] = start + len(lines)
        return lines


def _in_json(path: Path) -> bytes:
    return json.dumps(str(path), ensure_ascii=False)[1:-1].encode(errors="replace")
