"""What a check sends to the controller, and the controller's count of what has arrived."""

import json
from collections import Counter
from typing import Self

import msgspec
import pytest

from pytest_rsibench.axes.measurement import Measurement
from pytest_rsibench.experiment.selection import Selection
from pytest_rsibench.record.schema import Tally

_ATTRIBUTE = "rsibench"


class CheckResult(msgspec.Struct):
    measurements: list[Measurement] = []
    cause: str | None = None
    """Why there was nothing to measure."""
    fatal: bool = False

    def attach(self, report: pytest.TestReport) -> None:
        # One ASCII string is all that xdist can be relied on to carry.
        setattr(report, _ATTRIBUTE, json.dumps(msgspec.to_builtins(self)))

    @classmethod
    def detach(cls, report: pytest.TestReport) -> Self:
        """Take it off again: pytest keeps every report until the end."""
        return msgspec.convert(json.loads(vars(report).pop(_ATTRIBUTE, "{}")), cls)


class CheckTally:
    """Which of the selected checks have finished. Reruns and repeats count once."""

    def __init__(self, selection: Selection) -> None:
        self._selection = selection
        self._finished: set[str] = set()
        self._causes: dict[str, str] = {}

    def take(self, report: pytest.TestReport) -> CheckResult | None:
        """The outcome in a report, if it is news."""
        check = report.nodeid
        if check not in self._selection.selected or check in self._finished:
            return None
        outcome = CheckResult.detach(report)
        if report.passed and report.when == "call":
            self._finished.add(check)
            self._causes.pop(check, None)
            return outcome
        if report.failed or report.skipped:
            what = "failed" if report.failed else "was skipped"
            self._causes.setdefault(check, outcome.cause or f"{check} {what}.")
            return CheckResult(cause=outcome.cause, fatal=outcome.fatal)
        return None

    @property
    def heard(self) -> int:
        return len(self._finished) + len(self._causes)

    @property
    def all_heard(self) -> bool:
        return self.heard == len(self._selection.selected)

    @property
    def all_finished(self) -> bool:
        return len(self._finished) == len(self._selection.selected)

    def tallies(self) -> dict[str, Tally]:
        topics = self._selection.selected
        selected = Counter(topics.values())
        finished = Counter(topics[check] for check in self._finished)
        causes = {topics[check]: self._causes[check] for check in sorted(self._causes)[::-1]}
        return {
            topic: Tally(planned, selected[topic], finished[topic], causes.get(topic))
            for topic, planned in sorted(self._selection.planned.items())
        }
