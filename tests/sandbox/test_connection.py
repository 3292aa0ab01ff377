"""What the system's process asks of the job, over a real socket."""

import socket
from contextlib import closing

from pytest_rsibench.sandbox.channel import Channel
from pytest_rsibench.sandbox.connection import JobConnection
from pytest_rsibench.sandbox.messages import Call, Reply


def test_the_remaining_budget_is_asked_for_only_at_the_start_of_a_cycle():
    ours, theirs = map(Channel, socket.socketpair())
    with closing(ours) as job, closing(theirs):
        connection = JobConnection(theirs)
        # A reply is there for every question, so a needless one fails the test and does not hang.
        for value, remaining in [(10, 10), (0.5, 9), *[(20, 20)] * 4]:
            job.send(Reply(value, remaining=remaining))
        heard = []
        for cycle, questions in enumerate(
            [["remaining"] * 2 + ["score", "remaining"], ["remaining"]]
        ):
            connection.begin(Call(cycle, "modify", (), True))
            heard += [connection.ask(question) for question in questions]
            connection.end()
        assert heard == [10, 10, 0.5, 9, 20]
