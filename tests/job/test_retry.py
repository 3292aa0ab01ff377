"""The pauses between tries, on a clock of the test's own."""

import math
import random
from types import SimpleNamespace

import pytest

from pytest_rsibench.common.failures import LastingOutage
from pytest_rsibench.common.outages import Outage
from pytest_rsibench.job import retry
from pytest_rsibench.plan.limits import Limits


@pytest.fixture
def pauses(monkeypatch):
    """The pauses that a call which never succeeds is given."""

    def pauses(retry_after=None, **limits):
        def fail():
            raise Outage("down", retry_after, "")

        made = []
        monkeypatch.setattr(retry, "_wait", made.append)
        monkeypatch.setattr(retry, "time", SimpleNamespace(monotonic=lambda: math.fsum(made)))
        with pytest.raises(LastingOutage, match="down"):
            retry.Retrier(Limits(**limits)).call("solve()", fail)
        return made

    return pauses


def test_pauses_grow_to_a_cap_and_end_at_the_deadline(pauses):
    state, made = random.getstate(), pauses()
    assert sum(made) == pytest.approx(300)
    for number, pause in enumerate(made[:20]):
        assert 0.5 <= pause / min(0.1 * 1.6**number, 20) <= 1
    assert random.getstate() == state
    assert pauses() != made


def test_retry_after_is_honoured_unless_it_passes_the_deadline(pauses):
    assert [int(pause) for pause in pauses(retry_after=120)] == [120, 120]
    assert pauses(retry_after=301) == pauses(retry_for=0) == []
