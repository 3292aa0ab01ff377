"""Gives each job of a run a number of its own on its machine. A dask worker's threads call it.

Several workers may share a machine without knowing of each other, so a number is a lock on a file.
The operating system frees it if its worker is killed.
"""

import itertools
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import filelock

from pytest_rsibench.store.store import storing


class JobNumber:
    """Holds the lowest number that no other job of this run has on this machine."""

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
