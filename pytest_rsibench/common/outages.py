"""Tells an unavailable service from a crash, without importing any client library.

The system's process calls it on the system's errors, and a job on those of a scorer or an oracle.
"""

import math
import re
import socket
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, timedelta
from typing import Any

from pytest_rsibench.common.failures import headline, users_traceback
from pytest_rsibench.common.openai_streams import stream_error
from pytest_rsibench.contract.errors import Unavailable

_STATUSES = frozenset({402, 408, 429, *range(500, 600)})

_HTTPX = {"NetworkError", "ProxyError", "RemoteProtocolError", "TimeoutException"}
_MODEL_CLIENT = {"APIConnectionError", "APITimeoutError", "RateLimitError"}
_CLIENT_ERRORS = {
    "aiohttp": {"ClientConnectionError", "ClientPayloadError"},
    "botocore": {"ConnectionError", "HTTPClientError", "ThrottlingException"},
    "dspy": {"LMRateLimitError", "LMServerError", "LMTimeoutError", "LMTransportError"},
    "google": {"DeadlineExceeded", "ResourceExhausted", "RetryError", "ServiceUnavailable"},
    "http": {"IncompleteRead"},
    "requests": {"ChunkedEncodingError", "ConnectionError", "RetryError", "Timeout"},
    "urllib3": {"MaxRetryError", "ProtocolError", "TimeoutError"},
    **dict.fromkeys(("httpcore", "httpcore2", "httpx", "httpx2"), _HTTPX),
    **dict.fromkeys(("anthropic", "groq", "litellm", "openai", "together"), _MODEL_CLIENT),
}
"""By top-level package, the names of its base classes for connections, timeouts and rate limits."""

_ERROR_CODES = {
    *("api_error", "billing_error", "overloaded_error", "rate_limit_error", "timeout_error"),
    *("insufficient_quota", "rate_limit_exceeded", "server_error", "server_is_overloaded"),
    *("internalserverexception", "modelnotreadyexception", "modelstreamerrorexception"),
    *("modeltimeoutexception", "serviceunavailableexception", "throttlingexception"),
}
"""Anthropic's, OpenAI's and Bedrock's, in lower case. In a stream they come after a status 200."""
_NO_CREDIT = re.compile(r"credit balance is too low|reached your specified (\w+ )?API usage limit")
"""Anthropic says these with the status of a bad request."""
_QUOTED_CODE = re.compile(r"\bResponseError\(code='(\w+)'")
"""Code that reads OpenAI's `response.failed` event itself raises an error that quotes it."""

_named_types: Collection[str] = ()


class AccessDenied(Unavailable):
    """A service refused an adapter's key. Waiting would not help, so the run stops at once."""


class Outage(Exception):
    """A call failed because a service was unavailable, and so counts as not yet made."""

    def __init__(
        self, message: str, retry_after: float | None, detail: str, denied: bool = False
    ) -> None:
        super().__init__(message, retry_after, detail, denied)
        self.denied = denied
        self.message, self.retry_after, self.detail = message, retry_after, detail


def type_name(kind: type) -> str:
    """What stands for an error's class in another process, which then need not import it."""
    return f"{kind.__module__}:{kind.__name__}"


def always_retry_on(names: Collection[str]) -> None:
    """Set `retry_on` for this whole process, so that adapters see the outages that the job does."""
    global _named_types
    _named_types = names


def retry_on_of_process() -> Collection[str]:
    return _named_types


def outage_behind(error: BaseException, retry_on: Collection[str] = ()) -> Outage | None:
    """The outage that caused an error, if one did. `retry_on` has further `type_name`s."""
    retry_on = {*retry_on, *_named_types}
    causes = [cause for cause in _chain(error) if _is_outage(cause, retry_on)]
    if not causes:
        return None
    waits = [wait for cause in causes if (wait := _retry_after(cause)) is not None]
    message = " ".join(headline(causes[0]).split())
    denied = any(isinstance(cause, AccessDenied) for cause in causes)
    return Outage(message, max(waits, default=None), users_traceback(error), denied)


def _chain(error: BaseException) -> Iterator[BaseException]:
    """The error and all that a traceback would show with it, each once."""
    seen, waiting = set(), [error]
    while waiting:
        error = waiting.pop()
        if id(error) in seen:
            continue
        seen.add(id(error))
        yield error
        if error.__cause__ is not None:
            waiting.append(error.__cause__)
        elif error.__context__ is not None and not error.__suppress_context__:
            waiting.append(error.__context__)
        if isinstance(error, BaseExceptionGroup):
            waiting += error.exceptions


def _is_outage(error: BaseException, retry_on: Collection[str]) -> bool:
    if isinstance(error, Unavailable | ConnectionError | TimeoutError | socket.gaierror):
        return True
    for kind in type(error).__mro__:
        package = str(kind.__module__).partition(".")[0]
        if kind.__name__ in _CLIENT_ERRORS.get(package, ()) or type_name(kind) in retry_on:
            return True
    statuses = [status for status in _statuses(error) if isinstance(status, int)]
    if statuses and _NO_CREDIT.search(headline(error)):
        return True
    if any(status >= 400 for status in statuses):
        return not _STATUSES.isdisjoint(statuses)
    return any(str(code).lower() in _ERROR_CODES or code in _STATUSES for code in _codes(error))


def _codes(error: BaseException) -> Iterator[str | int]:
    """The kinds of error that the body of a provider's reply names."""
    body = _get(error, "body")
    in_botocore = _get(_get(error, "response"), "Error")
    for holder in (body, _get(body, "error"), in_botocore, stream_error(error)):
        for name in ("type", "code", "Code"):
            code = _get(holder, name)
            if isinstance(code, str | int):
                yield code
    yield from _QUOTED_CODE.findall(headline(error))


def _statuses(error: BaseException) -> Iterator[object]:
    for holder in _holders(error):
        for name in ("status_code", "status", "http_status", "HTTPStatusCode"):
            yield _get(holder, name)
    # Elsewhere `code` is seldom an HTTP status: SystemExit has one, for example.
    if str(type(error).__module__).startswith("google."):
        yield _get(error, "code")


def _holders(error: BaseException) -> tuple[object, ...]:
    """The objects in which clients keep an error's status and headers. The last is botocore's."""
    response = _get(error, "response")
    return error, response, _get(response, "ResponseMetadata")


def _retry_after(error: BaseException) -> float | None:
    headers: dict[str, object] = {}
    for holder in _holders(error):
        with suppress(Exception):
            found = _get(holder, "headers") or _get(holder, "HTTPHeaders")
            headers |= {name.lower(): value for name, value in found.items()}
    if (milliseconds := _seconds(headers.get("retry-after-ms"))) is not None:
        return milliseconds / 1000
    return _seconds(headers.get("retry-after", _get(error, "retry_after")))


def _seconds(value: Any) -> float | None:
    """A number, a timedelta or an HTTP date, as a wait from now. None for anything else."""
    if value is None:
        return None
    with suppress(Exception):
        seconds = value.total_seconds() if isinstance(value, timedelta) else float(value)
        return None if math.isnan(seconds) else max(seconds, 0.0)
    from email.utils import parsedate_to_datetime  # It is slow to import, and seldom needed.

    with suppress(Exception):
        date = parsedate_to_datetime(value)
        return max(date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time(), 0.0)
    return None


def _get(holder: object, name: str) -> Any:
    # A property of the user's error may itself raise.
    with suppress(Exception):
        return holder.get(name) if isinstance(holder, Mapping) else getattr(holder, name, None)
    return None
