"""Writes to the run's store what workers send about one piece of work.

`controller.Cluster` calls it in the main process.
"""

from pathlib import Path

from pytest_rsibench.executors.cluster.messages import Blob, Hello, Lines, NeededFiles
from pytest_rsibench.job.main import LoggedWork
from pytest_rsibench.store.costs import only_costs
from pytest_rsibench.store.store import Log, Store, storing


class Ledger:
    """Accepts results only from the latest start of the dask task.

    A worker that was presumed dead may still be sending, and its lines would be duplicates.
    Its costs are kept, since they were paid all the same.
    """

    def __init__(self, work: LoggedWork, store: Store) -> None:
        self._work, self._store, self._log = work, store, work.log(store)
        self.task_run: str | None = None

    def begin(self, hello: Hello) -> NeededFiles:
        self.task_run = hello.task_run
        Log(self._log, object).drop_partial_line()
        needs = self._work.needs(self._store)
        if self._log not in needs:
            with storing(self._log):
                self._log.unlink(missing_ok=True)
        present = filter(Path.exists, dict.fromkeys(needs))
        return NeededFiles(tuple(path.relative_to(self._store.folder) for path in present))

    def keep(self, message: Blob | Lines) -> None:
        if message.task_run != self.task_run:
            if isinstance(message, Blob) or not (costs := only_costs(message.events)):
                return
            message = Lines(message.task_run, b"", costs)
        if isinstance(message, Blob):
            self._store.put(message.data)
            return
        for path, lines in (self._log, message.log), (self._store.events.path, message.events):
            with storing(path), path.open("ab") as file:
                file.write(lines)
