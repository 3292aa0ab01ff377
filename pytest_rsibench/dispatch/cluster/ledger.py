"""Reads and writes the run's store for the workers that do one piece of work.

`controller.Cluster` calls it in the main process.
"""

from collections.abc import Iterator
from pathlib import Path

from pytest_rsibench.dispatch.cluster.messages import (
    Hello,
    Lacking,
    Lines,
    NeededFiles,
    Offer,
    Pieces,
    WantFiles,
    WantPieces,
)
from pytest_rsibench.dispatch.cluster.transfer import Piece, Receiver, Senders, in_messages
from pytest_rsibench.job.main import LoggedWork
from pytest_rsibench.store.events import only_costs
from pytest_rsibench.store.store import Log, Store, storing


class Ledger:
    """Accepts results only from the latest start of the dask task.

    A worker that was presumed dead may still be sending, and its lines would be duplicates.
    Its costs are kept, since they were paid all the same, and so are its files.
    """

    def __init__(self, work: LoggedWork, store: Store, senders: Senders) -> None:
        self._work, self._store, self._log = work, store, work.log(store)
        self.task_run: str | None = None
        self._senders = senders
        self._outgoing: dict[str, Iterator[list[Piece]]] = {}
        self._receivers: dict[str, Receiver] = {}

    def begin(self, hello: Hello) -> NeededFiles:
        if self.task_run is not None:
            self._senders.release(self.task_run)
        self.task_run = hello.task_run
        self._receivers[hello.task_run] = Receiver(self._store)
        Log(self._log, object).drop_partial_line()
        needs = self._work.needs(self._store)
        if self._log not in needs:
            with storing(self._log):
                self._log.unlink(missing_ok=True)
        present = filter(Path.exists, dict.fromkeys(needs))
        return NeededFiles(tuple(path.relative_to(self._store.folder) for path in present))

    def next_pieces(self, message: WantFiles | WantPieces) -> list[Piece]:
        if isinstance(message, WantFiles):
            self._outgoing[message.task_run] = in_messages(self._store, message.files)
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
            costs = only_costs(message.events)
            if not costs:
                return
            message = Lines(message.task_run, b"", costs)
        for path, lines in (self._log, message.log), (self._store.events.path, message.events):
            with storing(path), path.open("ab") as file:
                file.write(lines)
