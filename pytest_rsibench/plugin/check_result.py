"""What a check sends to the controller, on its test report."""

import json
from typing import Self

import msgspec
import pytest

from pytest_rsibench.axes.measurement import Measurement
from pytest_rsibench.common.failures import StoppedBy

_ATTRIBUTE = "rsibench"


class CheckResult(msgspec.Struct):
    measurements: list[Measurement] = []
    cause: str | None = None
    """Why there was nothing to measure."""
    fatal: bool = False
    """Whether that stops the whole run."""
    stopped_by: StoppedBy | None = None
    settled_after: int | None = None
    """If the check was skipped because the run stopped early, after how many seeds."""

    def attach(self, report: pytest.TestReport) -> None:
        # One ASCII string is all that xdist can be relied on to carry.
        setattr(report, _ATTRIBUTE, json.dumps(msgspec.to_builtins(self)))

    @classmethod
    def detach(cls, report: pytest.TestReport) -> Self:
        """Take it off again: pytest keeps every report until the end."""
        return msgspec.convert(json.loads(vars(report).pop(_ATTRIBUTE, "{}")), cls)
