"""Takes the looks of `--rsi-stop-early`, and says which seeds are to run.

It decides from the built-in checks' readings alone. So every xdist worker comes to the same
decision by itself, and the number of jobs makes no difference.
"""

import threading
from collections.abc import Callable, Collection

from msgspec.structs import replace

from pytest_rsibench.axes.measurement import Reading
from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.contract.failures import Unmeasurable
from pytest_rsibench.experiment.protocol import Check, Run
from pytest_rsibench.experiment.recording import initial_record
from pytest_rsibench.experiment.selection import Selection, looks_before
from pytest_rsibench.record.assessment import assess
from pytest_rsibench.record.stopping import first_seeds, is_settled


class EarlyStop:
    def __init__(
        self,
        run: Run,
        selection: Selection,
        checks: Collection[Check],
        read: Callable[[Check], Reading],
    ) -> None:
        self._run, self._selection, self._read = run, selection, read
        self._checks = [check for check in dict.fromkeys(checks) if check.name]
        self._settled: dict[int, bool] = {}
        self._locks = {
            look: threading.Lock() for look in looks_before(run.request, run.request.seeds[-1])
        }

    def before(self, seed: int) -> int | None:
        """How many seeds the run stops after, if that leaves this one out. Waits until it knows."""
        for look in looks_before(self._run.request, seed):
            with self._locks[look]:
                if look not in self._settled:
                    self._settled[look] = self._look(look)
            if self._settled[look]:
                return look
        return None

    def _look(self, count: int) -> bool:
        run = self._run
        try:
            record = first_seeds(initial_record(run, self._selection, ()), count)
            measurements = [
                self._read(check).of(run.topic(check.name), repr(check), *check[1:])
                for check in self._checks
                if check.seed in record.seeds
            ]
            failures = run.experiment.accounts(run.store).failures
        except (InputError, Unmeasurable):
            return False  # The check that failed reports it.
        return is_settled(assess(replace(record, measurements=measurements, failures=failures)))
