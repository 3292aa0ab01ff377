"""Submits work to a dask cluster, and stores the results that workers send back.

It runs in the main process, where the dispatcher calls it. Workers never write to the run's store
themselves: a `Ledger` reads and writes it for each piece of work.
"""

import pickle
import threading
import time
import uuid
from asyncio import CancelledError
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar, cast

from pytest_rsibench.common.failures import Unmeasurable, headline
from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.dispatch.cluster.messages import (
    Done,
    Hello,
    Lacking,
    Lines,
    Mailbox,
    MayCall,
    NeededFiles,
    Offer,
    Pieces,
    WantFiles,
    WantPieces,
    WantProject,
)
from pytest_rsibench.dispatch.cluster.project import Order, pack
from pytest_rsibench.dispatch.cluster.transfer import (
    Piece,
    Receiver,
    Senders,
    in_messages,
    places_in,
)
from pytest_rsibench.dispatch.local import CapChecker
from pytest_rsibench.job.main import LoggedWork, Work
from pytest_rsibench.plan.limits import ImportContext
from pytest_rsibench.store.events import only_costs
from pytest_rsibench.store.store import Log, Store, storing

Result = TypeVar("Result")

_CONNECTING = 10.0
"""Seconds to wait for the scheduler, and then for its first worker."""
_WITHOUT_WORKERS = 300.0
"""Seconds to wait for a new worker after the last one has gone."""
_RECOUNT = 2.0
"""Seconds between two counts of the workers' threads."""


class Cluster:
    """Jobs on the workers of a dask scheduler, one for each of their threads."""

    def __init__(self, address: str, context: ImportContext, sources: Mapping[str, str]) -> None:
        self._address = address
        self._project = pack(context, sources)
        self._client = _connect(address)
        self._state = threading.Condition()
        self._closing = threading.Lock()
        self._closed = False
        self._callers = 0
        self._caps = CapChecker()
        self._senders = Senders()
        try:
            self._threads = self._admit_workers()
        except BaseException:
            self._client.close()
            raise
        self._counted = self._had_workers = time.monotonic()

    @property
    def width(self) -> int:
        with suppress(Unmeasurable), self._calling():
            self._recount()
        return max(self._threads, 1)

    def run(self, work: Work[Result], store: Store) -> Result:
        from pytest_rsibench.dispatch.cluster.worker import run_task

        name = f"rsibench-{uuid.uuid4().hex}"
        # Pickled first, or dask would search the work for task keys and take its dataclasses apart.
        order = pickle.dumps(Order.of(work, self._project.root, store))
        with self._calling(), closing(Mailbox(name, self._client)) as inbox:
            task = self._client.submit(run_task, self._client.id, order, key=name)
            try:
                done = self._serve(inbox, task, cast(LoggedWork, work), store)
            finally:
                task.release()  # Dask cancels a task that nobody holds.
        if done.error is not None:
            raise done.error
        return cast(Result, done.result)

    def close(self) -> None:
        with self._state:
            self._closed = True
            # A call that is under way when its client closes may never return.
            self._state.wait_for(lambda: not self._callers, 2 * _CONNECTING)
        with self._closing:  # A stop closes it from one thread, and the run's end from another.
            self._client.close()

    def _serve(self, inbox: Mailbox, task: Any, work: LoggedWork, store: Store) -> Done:
        """Answer the task's messages until its latest start is done."""
        ledger = Ledger(work, store, self._senders)
        outboxes: dict[str, Mailbox] = {}
        with closing(ledger), ExitStack() as stack:
            while True:
                message = inbox.receive(lambda: self._check(inbox, task))
                self._check_open()
                if isinstance(message, Hello):
                    outbox = stack.enter_context(closing(Mailbox(message.task_run, self._client)))
                    outboxes[message.task_run] = outbox
                    outbox.send(ledger.begin(message))
                elif isinstance(message, WantProject):
                    outboxes[message.task_run].send(self._project)
                elif isinstance(message, WantFiles | WantPieces):
                    outboxes[message.task_run].send(ledger.next_pieces(message))
                elif isinstance(message, Offer):
                    outboxes[message.task_run].send(ledger.lacking(message))
                elif isinstance(message, Pieces):
                    ledger.keep_pieces(message)
                    outboxes[message.task_run].send(None)
                elif isinstance(message, MayCall):
                    outboxes[message.task_run].send(self._caps.refusal(store, message.caps))
                elif isinstance(message, Lines):
                    ledger.keep(message)
                elif isinstance(message, Done) and message.task_run == ledger.task_run:
                    return message

    def _check(self, inbox: Mailbox, task: Any) -> None:
        self._check_open()
        # Check done() first: a task sends its last message just before it ends.
        if task.done() and not inbox.waiting():
            error = task.exception()
            cause = headline(error) if error else "it ended without a result"
            raise self._lost(f"could not finish the work ({cause})")
        self._recount()
        if not self._threads and time.monotonic() - self._had_workers > _WITHOUT_WORKERS:
            raise self._lost(f"has had no workers for {_WITHOUT_WORKERS:g} s")

    def _check_open(self) -> None:
        if self._closed:
            raise Unmeasurable("The run has ended.")

    def _recount(self) -> None:
        now = time.monotonic()
        if now - self._counted > _RECOUNT:
            self._counted = now
            before = self._threads
            self._threads = sum(self._client.nthreads().values())
            if before or self._threads:
                self._had_workers = now

    @contextmanager
    def _calling(self) -> Iterator[None]:
        with self._state:
            self._check_open()
            self._callers += 1
        try:
            yield
        except (InputError, Unmeasurable):
            raise
        except (Exception, CancelledError) as error:
            # Dask has no one class for a lost scheduler: some of its errors are bare Exceptions.
            raise self._lost(f"failed ({headline(error)})") from None
        finally:
            with self._state:
                self._callers -= 1
                self._state.notify_all()

    def _lost(self, what: str) -> Unmeasurable:
        return Unmeasurable(
            f"The cluster at {self._address} {what}. This is not charged to the system. "
            "Mend the cluster, then go on with --rsi-resume."
        )

    def _admit_workers(self) -> int:
        """Check every worker's installation, and return their total number of threads."""
        try:
            self._client.wait_for_workers(1, timeout=_CONNECTING)
        except TimeoutError:
            raise InputError(
                f"--rsi-cluster={self._address}: the scheduler has no workers. "
                f"Start one with: dask worker {self._address}"
            ) from None
        answers = self._client.run(self._project.requirements.check, on_error="return")
        for worker, answer in answers.items():
            # A worker that has just died is no reason to refuse the others.
            if isinstance(answer, Exception) and not isinstance(answer, OSError):
                cause = f"{headline(answer)}. Install this version of pytest-rsibench there."
                if isinstance(answer, InputError):
                    cause = str(answer)
                raise InputError(
                    f"--rsi-cluster={self._address}: the worker {worker} cannot take part. {cause}"
                )
        return int(sum(self._client.nthreads().values()))


class Ledger:
    """Reads and writes the run's store for the workers that do one piece of work.

    It accepts results only from the latest start of the dask task. A worker that was presumed dead
    may still be sending, and its lines would be duplicates. Its costs are kept, since they were
    paid all the same, and so are its files.
    """

    def __init__(self, work: LoggedWork, store: Store, senders: Senders) -> None:
        self._work = work
        self._store = store
        self.task_run: str | None = None
        self._senders = senders
        self._outgoing: dict[str, Iterator[list[Piece]]] = {}
        self._receivers: dict[str, Receiver] = {}

    def begin(self, hello: Hello) -> NeededFiles:
        if self.task_run is not None:
            self._senders.release(self.task_run)
        self.task_run = hello.task_run
        self._receivers[hello.task_run] = Receiver(self._store.folder.joinpath)
        logs = self._work.logs(self._store)
        for log in logs:
            Log(log, object).drop_partial_line()
        needs = self._work.needs(self._store)
        for log in logs:
            if log not in needs:  # The work starts this log afresh.
                with storing(log):
                    log.unlink(missing_ok=True)
        present = filter(Path.exists, dict.fromkeys(needs))
        return NeededFiles(tuple(path.relative_to(self._store.folder) for path in present))

    def next_pieces(self, message: WantFiles | WantPieces) -> list[Piece]:
        if isinstance(message, WantFiles):
            places = places_in(self._store.folder, message.files)
            self._outgoing[message.task_run] = in_messages(places)
        return next(self._outgoing[message.task_run])

    def lacking(self, offer: Offer) -> Lacking:
        to_send, to_offer_again = [], []
        for file in offer.files:
            path = self._store.folder / file
            if path.exists():
                continue
            # A worker that was presumed dead is not given a file that others would then wait for.
            if offer.task_run != self.task_run or self._senders.assign(path, offer.task_run):
                to_send.append(file)
            else:
                to_offer_again.append(file)
        return Lacking(tuple(to_send), tuple(to_offer_again))

    def keep_pieces(self, message: Pieces) -> None:
        self._receivers[message.task_run].write(message.pieces)
        self._senders.heard_from(message.task_run)

    def close(self) -> None:
        for task_run, receiver in self._receivers.items():
            receiver.close()
            self._senders.release(task_run)

    def keep(self, message: Lines) -> None:
        if message.task_run != self.task_run:
            _append(self._store.events.path, only_costs(message.events))
            return
        for log, lines in message.logs.items():
            _append(self._store.folder / log, lines)
        _append(self._store.events.path, message.events)


def _append(path: Path, lines: bytes) -> None:
    if lines:
        with storing(path), path.open("ab") as file:
            file.write(lines)


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            "--rsi-cluster needs dask.distributed. "
            "Install pytest-rsibench with its `cluster` extra."
        ) from None
    try:
        return Client(address, timeout=_CONNECTING, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"--rsi-cluster={address}: no scheduler answers there ({headline(error)}). "
            "Start one with `dask scheduler`, and give the address that it prints."
        ) from None
