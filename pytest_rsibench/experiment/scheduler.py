"""Decides which check runs when, and whether `--rsi-stop-early` leaves it out.

pytest takes its tests one at a time, which would keep only one job busy. So the scheduler carries
out the checks in threads, claims first, and a built-in test merely waits for its result. Threads
that need the same trial or exam wait for one another in the dispatcher. The order of one seed's
exams is in `trials.exams`.

An early stop is decided from the built-in checks' readings alone. So every xdist worker comes to
the same decision by itself, and the number of jobs makes no difference.
"""

import math
import tempfile
import threading
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from msgspec.structs import replace

from pytest_rsibench.axes.measurement import Reading
from pytest_rsibench.common.failures import ThreadsExhausted, Unmeasurable, starting_threads
from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.dispatch.dispatcher import Dispatcher
from pytest_rsibench.dispatch.local import Executor
from pytest_rsibench.experiment.protocol import Check, Run, Trials
from pytest_rsibench.experiment.recording import initial_record
from pytest_rsibench.experiment.selection import Selection, looks_before, running_order
from pytest_rsibench.record.assessment import assess
from pytest_rsibench.record.stopping import first_seeds, is_settled
from pytest_rsibench.stats.intervals import PROBLEM_LOOKS


class EarlyStop:
    def __init__(
        self,
        run: Run,
        selection: Selection,
        checks: Collection[Check],
        read: Callable[[Check], Reading],
        trials: Trials,
    ) -> None:
        self._run, self._selection, self._read = run, selection, read
        self._checks = [check for check in dict.fromkeys(checks) if check.name]
        self._trials = trials
        self._choosing_limit, self._has_chosen_limit = threading.Lock(), False
        self._settled: dict[int, bool] = {}
        self._locks = {
            look: threading.Lock() for look in looks_before(run.request, run.request.seeds[-1])
        }

    def before(self, seed: int) -> int | None:
        """How many seeds the run stops after, if that leaves this one out. Waits until it knows."""
        if self._run.request.stop_early and not self._run.request.stops_by_seeds:
            self._choose_problem_limit()
        for look in looks_before(self._run.request, seed):
            with self._locks[look]:
                if look not in self._settled:
                    self._settled[look] = self._look(look, self._read)
            if self._settled[look]:
                return look
        return None

    def _choose_problem_limit(self) -> None:
        """One history stops by problems. Its exams grow look by look, before any check runs."""
        run = self._run
        with self._choosing_limit:
            if self._has_chosen_limit or run.experiment.facts.failure:
                return
            self._has_chosen_limit = True
            planner = self._trials("system", run.request.seeds[0])._data.planner
            for problems in PROBLEM_LOOKS:
                limit = math.ceil(problems / len(planner.plan.heldout))
                planner.problem_limit = limit
                if 1 < limit < planner.plan.sizes.problems and self._look(
                    len(run.request.seeds), self._read_now
                ):
                    return
            planner.problem_limit = None

    def _read_now(self, check: Check) -> Reading:
        return self._run.experiment.read(check, self._trials("system", check.seed))

    def _look(self, count: int, read: Callable[[Check], Reading]) -> bool:
        run = self._run
        try:
            record = first_seeds(initial_record(run, self._selection, ()), count)
            measurements = [
                read(check).of(run.topic(check.name), repr(check), *check[1:])
                for check in self._checks
                if check.seed in record.seeds
            ]
            failures = run.experiment.accounts(run.store).failures
        except (InputError, Unmeasurable):
            return False  # The check that failed reports it.
        return is_settled(assess(replace(record, measurements=measurements, failures=failures)))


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
