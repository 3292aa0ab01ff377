"""Takes the looks of `--rsi-stop-early`, and says which seeds are to run.

It decides from the built-in checks' readings alone. So every xdist worker comes to the same
decision by itself, and the number of jobs makes no difference.
"""

import math
import threading
from collections.abc import Callable, Collection

from msgspec.structs import replace

from pytest_rsibench.axes.measurement import Reading
from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.contract.failures import Unmeasurable
from pytest_rsibench.experiment.protocol import Check, Run, Trials
from pytest_rsibench.experiment.recording import initial_record
from pytest_rsibench.experiment.selection import Selection, looks_before
from pytest_rsibench.record.assessment import assess
from pytest_rsibench.record.stopping import first_seeds, is_settled
from pytest_rsibench.stats.levels import PROBLEM_LOOKS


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
