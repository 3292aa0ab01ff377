"""Decides what runs when. It runs the built-in checks ahead of whoever reads their results.

pytest takes its tests one at a time, which would keep only one job busy. So the scheduler carries
out the checks in threads, claims first, and a built-in test merely waits for its result. Threads
that need the same trial or exam wait for one another in the dispatcher.
"""

import tempfile
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from pytest_rsibench.axes.measurement import Reading
from pytest_rsibench.contract.failures import ThreadsExhausted, Unmeasurable, starting_threads
from pytest_rsibench.dispatch.dispatcher import Dispatcher
from pytest_rsibench.dispatch.local import Executor
from pytest_rsibench.experiment.early_stop import EarlyStop
from pytest_rsibench.experiment.protocol import Check, Run
from pytest_rsibench.experiment.selection import Selection, running_order

# Most threads wait for a trial that another has asked for, so each job needs several.
_THREADS_PER_JOB = 10


class Scheduler:
    """If the store is `shared` with other processes, as under xdist, work is claimed there."""

    def __init__(
        self,
        run: Run,
        selection: Selection,
        jobs: Executor,
        checks: Sequence[Check],
        *,
        shared: bool = False,
    ) -> None:
        self._experiment, self._jobs, self._checks = run.experiment, jobs, checks
        self._order = running_order(run.request)
        self.scratch = tempfile.TemporaryDirectory(prefix="rsibench-")
        self.dispatcher = dispatcher = Dispatcher(run.store, jobs, shared=shared)
        self.trial = run.experiment.trials(dispatcher, checks, Path(self.scratch.name))
        self._results: dict[Check, Future[Reading]] = {}
        self.early_stop = EarlyStop(run, selection, checks, self.result, self.trial)
        width = jobs.width
        self._threads = ThreadPoolExecutor(width * _THREADS_PER_JOB if width > 1 else 2, "rsibench")

    def start(self) -> None:
        """Start on all the checks. Without this, each is carried out when it is asked for.

        If it is interrupted, as by pytest-timeout, a second call starts on the rest.
        """
        if not self._jobs.width:
            return
        groups: dict[tuple[int, str], dict[Check, Future[Reading]]] = {}
        for check in sorted(self._checks, key=self._order):
            if check not in self._results:
                # The checks of one axis share their exams, so one thread is enough for them.
                groups.setdefault((check.seed, check.name), {})[check] = Future()
        # A check that gets no thread is carried out when it is asked for.
        with suppress(ThreadsExhausted), starting_threads():
            # The record will need SciPy. In the main thread, its import could swallow a Ctrl-C.
            self._threads.submit(import_module, "scipy.special")
            for group in groups.values():
                self._threads.submit(self._run, group)
                self._results |= group  # Only now, so that nothing waits for unstarted work.

    def result(self, check: Check) -> Reading:
        """Raises Unmeasurable if there was nothing to measure."""
        if check not in self._results:
            return self._read(check)
        # A wait with no timeout misses a Ctrl-C that arrives just as it begins.
        while not wait([self._results[check]], 1).done:
            pass
        return self._results[check].result()

    def stop(self) -> None:
        """End all work. The record is made from the store, so nothing may still write to it."""
        self._jobs.close()
        self._threads.shutdown(cancel_futures=True)

    def close(self) -> None:
        self.stop()
        self.scratch.cleanup()

    def _run(self, results: dict[Check, Future[Reading]]) -> None:
        for check, result in results.items():
            try:
                if self.early_stop.before(check.seed):
                    raise Unmeasurable("The run stopped early, before this seed.")
                result.set_result(self._read(check))
            except BaseException as error:
                result.set_exception(error)

    def _read(self, check: Check) -> Reading:
        self._experiment.facts.raise_failure()
        trial = self.trial("system", check.seed)
        # A user's own test may have effects, so only the training that it needs is done ahead.
        return self._experiment.read(check, trial) if check.name else Reading(trial.spent)
