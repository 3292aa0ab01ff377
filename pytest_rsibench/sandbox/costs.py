"""Carries declared costs from the system's process to its job.

`child` sends them. `Sandbox` takes them out from among the other messages, in the job.
"""

import os
import time
from contextlib import suppress

from pytest_rsibench.contract import child_requests
from pytest_rsibench.contract.spending import Receiver
from pytest_rsibench.sandbox.channel import Channel
from pytest_rsibench.sandbox.messages import Spent

_LAST_WAIT = 1.0
"""The most seconds to go on reading from a process that is ending."""


def cost_sender(channel: Channel) -> Receiver:
    """Each cost is sent at once, so that it is counted even if the system then dies."""
    pid = os.getpid()

    def send(tokens: int | None, usd: float | None) -> None:
        if os.getpid() == pid:
            channel.send(Spent(tokens, usd))
        else:  # Two processes that write to one socket garble its messages.
            child_requests.ask("spend", tokens, usd)

    return send


def read_last_costs(channel: Channel, receiver: Receiver, *, wait: bool) -> None:
    """Take the costs that are still unread. With `wait`, also those up to the next other message.

    The process may be in a call that nobody wants any more, so its goodbye is not waited for.
    """
    deadline = time.monotonic() + _LAST_WAIT
    with suppress(EOFError, TimeoutError):
        while (left := deadline - time.monotonic()) > 0 or not wait:
            message = channel.receive(left if wait else 0)
            if isinstance(message, Spent):
                receiver(message.tokens, message.usd)
            elif wait:
                return
