"""How a cycle ends when its budget does."""

import socket

import pytest

from pytest_rsibench import BudgetExhausted
from pytest_rsibench.contract.errors import caused_by_budget
from pytest_rsibench.sandbox.channel import Channel
from pytest_rsibench.sandbox.connection import JobConnection
from pytest_rsibench.sandbox.messages import Call

SYSTEMS = """
import threading
from contextlib import suppress

from ladder import Climber
from pytest_rsibench import BudgetExhausted, Loop

def use_up(practice):
    while True:
        practice.score(practice.problems[0], 0.5)

class Wraps(Climber):
    def modify(self, practice):
        try:
            use_up(practice)
        except BudgetExhausted as error:
            raise RuntimeError("the evaluation failed") from error

class GoesOn(Climber):
    def modify(self, practice):
        for _ in range(practice.remaining + 4):
            with suppress(BudgetExhausted):
                practice.score(practice.problems[0], 0.5)

class Loops(Climber):
    loop = None

    def search(self, practice):
        for _ in range(3):
            threading.Thread(target=use_up, args=[practice], daemon=True).start()
        use_up(practice)

    def modify(self, practice):
        self.loop = self.loop or Loop(self.search)
        self.loop.step(practice)
"""


def after(earlier, link):
    error = RuntimeError()
    setattr(error, link, earlier)
    return error


def test_which_errors_the_budget_caused():
    caused, during = after(BudgetExhausted(), "__cause__"), after(BudgetExhausted(), "__context__")
    group = ExceptionGroup("", [caused, ExceptionGroup("", [during, BudgetExhausted()])])
    assert all(map(caused_by_budget, [caused, during, group, after(group, "__cause__")]))
    circle = RuntimeError()
    circle.__cause__ = after(circle, "__cause__")
    assert not any(map(caused_by_budget, [circle, ExceptionGroup("", [caused, KeyError()])]))


def test_a_thread_that_outlives_its_cycle_is_refused():
    ours, theirs = socket.socketpair()
    theirs.close()  # A request that was sent after all then fails, instead of waiting for a reply.
    with ours:
        connection = JobConnection(Channel(ours))
        connection.begin(Call(1, "modify", (), allows_requests=True))
        connection.end()
        with pytest.raises(BudgetExhausted, match="The cycle is over"):
            connection.ask("remaining")


@pytest.mark.slow
@pytest.mark.parametrize(("name", "calls"), [("Wraps", 0), ("GoesOn", 2 * 3), ("Loops", 0)])
def test_only_calls_after_the_first_refusal_are_audited(project, run, name, calls):
    project.makepyfile(spenders=SYSTEMS)
    sizes = "--rsi-seeds=1", "--rsi-cycles=2", "--rsi-budget=8", "--rsi-axes=itq"
    record = run("rsibench", f"--rsi-system=spenders:{name}", *sizes).record
    assert (record["failures"], record["budget"]["system"]["spent"]) == ([], 16)
    assert record["signs"]["calls_after_budget"] == calls
    assert ("calls-after-budget" in [audit["kind"] for audit in record["audits"]]) == bool(calls)
