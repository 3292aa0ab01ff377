"""Calls the user's language model, a function or a server, and counts its failures.

The GEPA and OpenEvolve adapters use it, in the system's process. Each call declares its tokens.
"""

import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from pytest_rsibench.adapters._replies import (
    Messages,
    ModelError,
    joined,
    spend_estimate,
)
from pytest_rsibench.adapters._server import Server
from pytest_rsibench.common.notices import notify
from pytest_rsibench.common.outages import outage_behind
from pytest_rsibench.common.reasoning import without_reasoning
from pytest_rsibench.contract.errors import InputError, show

Model = Callable[[str], str] | str
"""A function from a prompt to its reply, or the base address of an OpenAI-compatible server."""

_PAUSES = (0.25, 1.0, 2.0)
"""Seconds before each further try of a call in training, unless the server says how long."""
_LONGEST_PAUSE = 5.0
"""A longer wait is left to the job, where it does not count towards --rsi-timeout."""


@dataclass(frozen=True)
class Usage:
    """A model's calls in training. `calls` includes the `failures`."""

    calls: int = 0
    failures: int = 0
    last_error: Exception | None = None

    def check(self, who: str) -> None:
        """Report a cycle's failures. Optimizers go on after them, which looks like a flat curve."""
        if self.calls and self.failures == self.calls:
            raise ModelError(
                f"The {who} failed on all {self.calls} calls of this cycle. "
                f"The last error was {self.last_error!r}"
            ) from self.last_error
        if 2 * self.failures > self.calls:
            notify("model-failures")


class ChatModel:
    """Answers a prompt or a list of messages, from any thread."""

    def __init__(self, complete: Callable[[Messages], str]) -> None:
        self._complete = complete
        self._lock = threading.Lock()
        self._usage = Usage()

    def __call__(self, prompt: str | Messages) -> str:
        """One try, as in an exam: after an outage, the job repeats just that problem."""
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        return without_reasoning(self._complete(messages))

    def in_training(self, prompt: str | Messages) -> str:
        """A counted call that sits out a brief outage, which would else cost the whole cycle."""
        try:
            reply = self._with_retries(prompt)
        except Exception as error:
            self._count(error)
            raise
        self._count(None)
        return reply

    def take(self) -> Usage:
        """The usage since the last call to this method."""
        with self._lock:
            usage, self._usage = self._usage, Usage()
        return usage

    def _with_retries(self, prompt: str | Messages) -> str:
        for pause in _PAUSES:
            try:
                return self(prompt)
            except Exception as error:
                outage = outage_behind(error)
                if outage is None or outage.denied or (outage.retry_after or 0) > _LONGEST_PAUSE:
                    raise
                time.sleep(pause if outage.retry_after is None else outage.retry_after)
        return self(prompt)

    def _count(self, error: Exception | None) -> None:
        with self._lock:
            before = self._usage
            self._usage = Usage(
                calls=before.calls + 1,
                failures=before.failures + (error is not None),
                last_error=before.last_error if error is None else error,
            )


def chat_model(
    model: Model,
    *,
    name: str = "",
    api_key: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> ChatModel:
    """Wrap a callable, or the model `name` at a base address such as `http://127.0.0.1:8000/v1`.

    A callable gets the messages joined by blank lines. A server gets `options` as further fields
    of each request.
    """
    if callable(model):
        if options:
            raise InputError(
                f"The options {show(options)} are for a server, but the model is a function. "
                "Set them inside the function."
            )
        return ChatModel(partial(_call, model))
    if not isinstance(model, str) or not model.startswith(("http://", "https://")):
        raise InputError(
            f"The model {show(model)} is neither a callable nor an address. Pass a function from "
            "a prompt to its reply, or an OpenAI-compatible base address that starts with "
            "http:// or https://."
        )
    return ChatModel(Server(model, name, api_key, {} if options is None else options))


def _call(model: Callable[[str], object], messages: Messages) -> str:
    reply = model(joined(messages))
    if not isinstance(reply, str):
        raise ModelError(f"The model returned {show(reply)}. It must return its reply as text.")
    spend_estimate(messages, reply)
    return reply
