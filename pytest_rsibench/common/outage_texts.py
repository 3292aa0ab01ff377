"""Tells from what a command printed whether its service was unavailable.

A command raises no exception whose class could say so, and agents' command lines exit 1 on a rate
limit as they do on any other error. The adapter `command` calls this in the system's process. The
main process chooses the run's patterns, which travel among its `retry_on` as `text:PATTERN`.
"""

import json
import re
from collections.abc import Collection, Iterable

from pytest_rsibench.contract.errors import InputError

PREFIX = "text:"

# A bare number may be an answer or a line of a traceback, so a status needs a word before it.
_STATUS = r"(?:error|status|status_?code|code|http(?:/[\d.]+)?|rejected)\W{1,4}"
_RATE_LIMIT = (
    rf"{_STATUS}429\b|too many requests|\brate[ -]limit(?:ed)?\b|rate_?limit_?(?:error|exceeded)"
    r"|throttlingexception|resource_exhausted"
)
_OVERLOAD = (
    rf"{_STATUS}(?:502|503|504|529)\b|api error\W{{1,4}}500\b|\boverloaded(?:_error)?\b"
    r"|service (?:is )?(?:temporarily )?unavailable|bad gateway|gateway time-?out"
    r"|experiencing high (?:demand|load)|model is at capacity"
    r"|insufficient_system_resource|\bcode\W{1,4}server_error\b"
)
_EMPTY_QUOTA = (
    rf"{_STATUS}402\b|(?<!disk )quota (?:is |has been )?(?:exceeded|exhausted|used up|reached)"
    r"|exceeded your (?:current )?quota|insufficient[ _](?:quota|credits?)|out of (?:quota|credits)"
    r"|credit balance is too low|usage limit (?:reached|exceeded)|you.ve hit your (?:\w+ )?limit"
    r"|(?:you have )?reached your specified (?:\w+ )?api usage limit"
)
_LOST_CONNECTION = (
    r"connection ?(?:was )?(?:error|refused|reset|aborted|lost|failed|timed out)|lost connection"
    r"|\b(?:econnrefused|econnreset|etimedout|enotfound|eai_again)\b|socket hang up"
    r"|(?:unable|failed) to connect to|could not resolve host|temporary failure in name resolution"
    r"|stream disconnected before completion|error sending request|request timed out"
)
BUILT_IN = (_RATE_LIMIT, _OVERLOAD, _EMPTY_QUOTA, _LOST_CONNECTION)
"""One pattern for each kind of outage, so that a problem about one kind excuses only that kind."""

_ERROR_LABEL = re.compile(
    r"""\W*(?:[\w.]+\W{1,3}){0,2}[\w.]*(?:error|exception|fatal)\s*[:"'(\]\d]""", re.IGNORECASE
)
"""How an error's line starts, as in `API Error: `, `openai.RateLimitError: ` or `{"error"`."""
_LAST_LINES = 10
_LONGEST_ERROR = 2000
"""Characters. An output that is longer is more than an error."""


def check_pattern(entry: str, option: str) -> None:
    """Raise InputError unless this `text:PATTERN` can tell an error from other output."""
    try:
        matches_everything = matches(entry.removeprefix(PREFIX), "")
    except re.error as error:
        raise InputError(
            f"{option}: {entry} is no regular expression ({error}). "
            "Put a backslash before a character that stands for itself."
        ) from None
    if matches_everything:
        raise InputError(f"{option}: {entry} matches empty output. Give the words of the error.")


def patterns_in(retry_on: Iterable[str]) -> list[str]:
    return [entry.removeprefix(PREFIX) for entry in retry_on if entry.startswith(PREFIX)]


def with_patterns(retry_on: Iterable[str], patterns: Iterable[str]) -> tuple[str, ...]:
    """`retry_on`, with these patterns in place of those that it has."""
    classes = [entry for entry in retry_on if not entry.startswith(PREFIX)]
    return (*classes, *(PREFIX + pattern for pattern in patterns))


def matches(pattern: str, text: str) -> bool:
    return re.search(pattern, text, re.IGNORECASE | re.MULTILINE) is not None


def outage_line(
    patterns: Collection[str], given: str, output: str, errors: str, *, failed: bool
) -> str | None:
    """The line in which a command says that its service was unavailable, if it does.

    `given` is its input. A command has `failed` if it exited with an error, or printed no answer.
    Otherwise its standard error counts for nothing: it may tell of a try that later succeeded.
    """
    if failed:
        lines = [*_lines(output)[-_LAST_LINES:], *_lines(errors)[-_LAST_LINES:]]
    else:
        lines = _lines_if_only_errors(output, patterns)
    for line in reversed(lines):
        for pattern in patterns:
            if matches(pattern, line) and not matches(pattern, given):
                return line
    return None


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip()]


def _lines_if_only_errors(output: str, patterns: Collection[str]) -> list[str]:
    if len(output) > _LONGEST_ERROR:
        return []
    try:
        # A service's reply may be one error in JSON, spread over several lines.
        is_one_object = isinstance(json.loads(output), dict)
    except (ValueError, RecursionError):
        is_one_object = False
    lines = [" ".join(output.split())] if is_one_object else _lines(output)
    return lines if all(_is_error(line, patterns) for line in lines) else []


def _is_error(line: str, patterns: Collection[str]) -> bool:
    """Whether a line is an error's message, and not an answer that speaks of errors."""
    if _ERROR_LABEL.match(line):
        return True
    if any(matches(pattern, line) for pattern in patterns if pattern not in BUILT_IN):
        return True
    # A message with no label is short and starts with its cause, as "429 Too Many Requests" does.
    # A single word, such as "overloaded", may well be an answer.
    if not 2 <= len(line.split()) <= 12:
        return False
    built_in = [pattern for pattern in patterns if pattern in BUILT_IN]
    return any(matches(rf"^\W*(?:\d{{3}}\W+)?(?:{pattern})", line) for pattern in built_in)
