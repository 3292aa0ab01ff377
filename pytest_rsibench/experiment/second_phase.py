"""Decides whether a claim's second phase is worth its calls, and carries it out.

Some tests of a claim take further arms or calls to the scorer, and can only take a `supported`
away. So they wait until the plain test is supported on all the seeds, and each waits until
the one before it has passed. As with an early stop, that is decided from the built-in checks'
readings alone, so every xdist worker, a resumed run and `rescore` come to the same decision.

The scheduler and `rescore` call it, in the main process or an xdist worker.
"""

import threading
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import TypeVar

from msgspec import structs

from pytest_rsibench.axes.claims import CLAIMS
from pytest_rsibench.axes.measurement import Measurement, Reading, not_measured
from pytest_rsibench.common.failures import RunStopped, Unmeasurable
from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.dispatch.dispatcher import Dispatcher
from pytest_rsibench.experiment.protocol import Check
from pytest_rsibench.experiment.selection import cause_of
from pytest_rsibench.option_table import BEATS
from pytest_rsibench.record.assessment import assess
from pytest_rsibench.record.evidence import contrast_topic
from pytest_rsibench.record.schema import Record

Result = TypeVar("Result")


class SecondPhase:
    """The second phase of a run that ends after these seeds. Any number of threads may use it.

    `read_plain` gives a check's plain reading, and `raw_record` the record of these seeds, to which
    measurements are still to be added. `checks` are all that are selected.
    """

    def __init__(
        self,
        seeds: Sequence[int],
        checks: Collection[Check],
        read_plain: Callable[[Check], Reading],
        raw_record: Callable[[], Record],
        dispatcher: Dispatcher,
    ) -> None:
        self._seeds, self._checks, self._dispatcher = seeds, set(checks), dispatcher
        self._read_plain, self._raw_record = read_plain, raw_record
        self._lock = threading.RLock()
        self._readings: dict[str, dict[int, Reading]] = {}

    def completed(self, check: Check, plain: Reading) -> Reading:
        """A check's reading, with what its second tests found if they are worth carrying out."""
        if not plain.second_tests:
            return plain
        return self._of_claim(check.name).get(check.seed, plain)

    def read(self, check: Check) -> Reading:
        return self.completed(check, self._read_plain(check))

    def _of_claim(self, name: str) -> dict[int, Reading]:
        """A claim's whole reading at each seed. There are none if it cannot get a verdict."""
        with self._lock:
            if name not in self._readings:
                readings = self._plain_readings(name)
                tests = (test for reading in readings.values() for test in reading.second_tests)
                for test in dict.fromkeys(tests):
                    if not self._is_supported_so_far(name, readings):
                        break
                    readings = self._with_test(name, test, readings)
                self._readings[name] = readings
            return self._readings[name]

    def _with_test(self, name: str, test: str, before: dict[int, Reading]) -> dict[int, Reading]:
        """The claim's readings, with what one more of its tests finds."""
        # Every seed trains first, since a system that is kept loaded is loaded again at each turn
        # from training to exams.
        work = f"{name}:{test}"
        self._for_each_seed(f"train {work}", lambda seed: before[seed].second_training[test]())
        return self._for_each_seed(work, lambda seed: _with_second_reading(before[seed], test))

    def _plain_readings(self, name: str) -> dict[int, Reading]:
        if any(Check(name, seed) not in self._checks for seed in self._seeds):
            return {}
        try:
            found = self._for_each_seed(name, lambda seed: self._read_plain(Check(name, seed)))
        except (InputError, Unmeasurable):
            return {}  # The check that failed reports it.
        return {} if any(reading.reason for reading in found.values()) else found

    def _for_each_seed(self, work: str, function: Callable[[int], Result]) -> dict[int, Result]:
        """Every xdist worker needs all of these results, so the workers share out the work."""
        results: dict[int, Result] = {}

        def keep(seed: int) -> None:
            results[seed] = function(seed)

        self._dispatcher.share_out(keep, {f"{work} {seed}": seed for seed in self._seeds})
        return results

    def _is_supported_so_far(self, name: str, readings: dict[int, Reading]) -> bool:
        """Whether the claim would be supported if it had no tests but those carried out so far.

        For a control, it is whether a gate on the lead over it may pass.
        """
        so_far = {}
        for seed, reading in readings.items():
            done = {test: reading.second_tests[test] for test in reading.second_readings}
            so_far[seed] = replace(reading, second_tests=done)
        measurements = _measurements(name, so_far)
        for other in CLAIMS[name].rests_on if name in CLAIMS else ():
            measurements += _measurements(other, self._of_claim(other))
        try:
            record = structs.replace(self._raw_record(), measurements=measurements, checks={})
        except (InputError, Unmeasurable):
            return False
        if name in CLAIMS:
            return assess(record).claims[name].verdict == "supported"
        if BEATS + name not in record.settings.required:
            return False
        # Its adjusted p depends on the other controls, and is never below its own.
        lead = assess(record).contrasts.get(name)
        if lead is None or lead.matched is False:
            return False
        return lead.difference > 0 and lead.p is not None and lead.p <= record.alpha


def _with_second_reading(reading: Reading, test: str) -> Reading:
    try:
        found = reading.second_tests[test]()
    except RunStopped:
        raise
    except Unmeasurable as error:  # The plain test's figures are kept.
        found = not_measured(cause_of(error))
    return replace(reading, second_readings={**reading.second_readings, test: found})


def _measurements(name: str, readings: dict[int, Reading]) -> list[Measurement]:
    found = []
    for seed in sorted(readings):
        found += readings[seed].measurements(contrast_topic(name), "", seed, None)
    return found
