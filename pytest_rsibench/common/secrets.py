"""Takes keys and passwords out of text that is stored or shown. Used in every process.

A secret is recognised in two ways. Some are known by value, and are masked wherever they stand:
those in the environment, and those that `remember` found in a run's options. Others are known by
their place, in a URL or after a flag such as `--api-key`.

`masker` does the masking. `reports.text.visible` applies it to all that is printed, and
`record.files` to every text of a record.
"""

import html
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any
from urllib.parse import quote, quote_plus, unquote

HIDDEN = "[secret]"

Mask = Callable[[str], str]

SECRET_NAME = r"(?:\w*_)?(?:api_?key|secret(?:_key)?|password|(?:access|api|auth|hf)_token)"
"""A pattern for the name of an argument, or a dict's key, that holds a secret."""

_VARIABLE = re.compile(
    r"(?:(?:^|_)(?:KEY|TOKEN|PASS)|APIKEY|SECRET|PASSWORD|PASSWD|PASSPHRASE)(?:_?\d+)?$",
    re.IGNORECASE,
)

_FLAG = r"""
    (?<![\w-])--
    # These name a model's tokens, or switch something off.
    (?!(?:[\w-]*[-_])?(?:no|max|min|per|bos|eos|pad|unk|sep|cls|mask|stop)[-_]token)(?!no[-_])
    (?:[\w-]{1,40}[-_])?
    (?:(?:api|secret|access|private|auth)[-_]?key|token|secret|password|passwd|passphrase)
"""
_IS_FLAG = re.compile(_FLAG, re.IGNORECASE | re.VERBOSE)
_AFTER_FLAG = re.compile(
    _FLAG
    + r"""
    (?:=|[ \t]+(?!-)|\\*["'],[ ]*(?=\\*["'][^-]))  # The last is for a command written as a list.
    (?P<quote>\\*["'])?
    (?P<secret>(?(quote)
        [^\n]{1,400}?(?=(?P=quote))
        |[^\s"'`]*[^\s"'`\\.,;:)]
    ))
    """,
    re.IGNORECASE | re.VERBOSE,
)
# Digits and then a query are a port, and no password.
_IN_URL = re.compile(r"""://(?P<user>[^\s/:"\[]*):(?!\d+[?#,'])(?P<secret>[^\s/"]+)@""")
# In a program's source these would match much honest code, so only options are searched for them.
_IN_COMMAND = re.compile(
    r"""(?:
        \b(?:[A-Z0-9_]+_)?(?:KEY|APIKEY|TOKEN|SECRET|PASSWORD)=\\*["']?
        |(?i:[?&](?:[\w-]+[-_])?(?:key|apikey|token|secret|password)=)
        |(?i:\bbearer[ ]|api-key:[ ]?)
    )(?P<secret>[^\s"'\\&]+)""",
    re.VERBOSE,
)

# A placeholder, a variable's name, or a model's special token.
_STAND_IN = re.compile(r"\[secret\].*|\$[A-Z_][A-Z0-9_]*|\$?\{.*\}|\$\(.*|<.*>")
_PATH = re.compile(r"(?:~|\.{1,2})?/[\w./-]*")
_BASE64 = re.compile(r"(?=.*[a-z])(?=.*[A-Z])(?=.*\d)[A-Za-z0-9/]{32,}")
# What follows a flag in a sentence about that flag.
_PROSE = re.compile(
    "a|and|are|argument|as|cannot|flag|for|if|in|instead|is|missing|must|needs|not|on|option|or"
    "|required|requires|the|to|was|when|with"
)

_SHORTEST = 8
"""A shorter value, such as `none` for a local server, could be an ordinary word."""
_SHORT_BUT_NO_WORD = re.compile(r"(?=.*\d)(?=.*[A-Za-z]).{6,}")
_SHORTEST_PIECE = 6
"""Characters that are left of a secret where text was cut. Fewer could match by chance."""
_SHORTEST_CUT_TEXT = 200
"""Characters. Only a longer text may be the start or the end of something that was cut."""

_remembered: set[str] = set()


def without_secrets(text: str, only: Sequence[str] | None = None) -> str:
    """The text, with `HIDDEN` for each secret. A second call changes nothing.

    With `only`, just those values are masked. That is for text which is still to be compared.
    """
    if only is None:
        return masker()(text)
    for secret in only:
        text = text.replace(secret, HIDDEN)
    return text


def masker() -> Mask:
    """`without_secrets` for a caller with many texts. It reads the environment only once."""
    secrets = known_secrets()

    def mask(text: str) -> str:
        text = without_secrets(text, only=secrets)
        if "..." in text or len(text) > _SHORTEST_CUT_TEXT:
            text = _without_pieces(text, secrets)
        if "--" in text or "://" in text:
            text = _without_placed(text)
        return text

    return mask


def data_without_secrets(data: Any, mask: Mask) -> Any:
    """Lists and dicts of JSON's types, with every text in them masked."""
    if isinstance(data, str):
        return mask(data)
    if isinstance(data, dict):
        return {
            data_without_secrets(key, mask): data_without_secrets(value, mask)
            for key, value in data.items()
        }
    if isinstance(data, list | tuple):
        items: list[Any] = []
        for item in data:
            follows_flag = items and isinstance(items[-1], str) and _IS_FLAG.fullmatch(items[-1])
            if follows_flag and isinstance(item, str) and not item.startswith("-"):
                items.append(HIDDEN)
            else:
                items.append(data_without_secrets(item, mask))
        return items
    return data


def remember(option: object) -> None:
    """Find the secrets in an option, or in a list or dict of options, and mask them from now on."""
    if isinstance(option, str):
        found = _placed(option, (_IN_URL, _AFTER_FLAG, _IN_COMMAND))
        _remembered.update(match["secret"] for match in found if _is_distinct(match))
    elif isinstance(option, Mapping):
        remember(list(option.values()))
    elif isinstance(option, list | tuple):
        for item in option:
            remember(item)


def remember_masked(text: str, masked: str) -> None:
    """Remember what an earlier process hid in `text`. Its environment may have been another."""
    pattern = "(.+?)".join(map(re.escape, masked.split(HIDDEN)))
    match = re.fullmatch(pattern, text, re.DOTALL)
    if match:
        _remembered.update(filter(_can_be_searched_for, match.groups()))


def known_secrets() -> Sequence[str]:
    """Each way of writing each secret that is known by its value, the longest first."""
    return _known(tuple(os.environ.items()), frozenset(_remembered))


def is_secret_name(name: str) -> bool:
    return bool(re.fullmatch(SECRET_NAME, name, re.IGNORECASE))


@lru_cache(maxsize=1)
def _known(environment: tuple[tuple[str, str], ...], remembered: frozenset[str]) -> Sequence[str]:
    values = set(remembered)
    for name, value in environment:
        if _VARIABLE.search(name) and not _is_honest(value.strip()):
            # A key of several lines may be shown line by line.
            lines = [value.strip(), *map(str.strip, value.splitlines())]
            values.update(filter(_can_be_searched_for, lines))
        found = _placed(value, [_IN_URL])
        values.update(match["secret"] for match in found if _is_distinct(match))
    return _spellings(values)


def _spellings(values: Iterable[str]) -> Sequence[str]:
    """The values, as they are and as Python, JSON, a URL, HTML or a shell would escape them."""
    found = set()
    for value in values:
        raw = value.encode(errors="backslashreplace")
        found |= {value, quote(raw), quote(raw, safe=""), quote_plus(raw), html.escape(value)}
        found |= {unquote(value), value.replace("'", "'\"'\"'")}
    # Twice, since a message that quotes a value is often quoted in turn.
    for _ in range(2):
        for value in list(found):
            for write in (repr, ascii):
                # Python escapes a single quote only in text that has a double one too.
                found |= {write(value)[1:-1], write(f'"{value}')[2:-1]}
            found |= {json.dumps(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1]}
    usable = filter(_can_be_searched_for, found)
    return tuple(sorted(usable, key=lambda value: (-len(value), value)))


def _can_be_searched_for(value: str) -> bool:
    if value in HIDDEN:
        return False
    return len(value) >= _SHORTEST or bool(_SHORT_BUT_NO_WORD.fullmatch(value))


def _is_distinct(match: re.Match[str]) -> bool:
    """Whether this secret can be masked in other places too, without hiding honest text."""
    # As in postgres://postgres:postgres@localhost.
    repeats_user = match["secret"] == match.groupdict().get("user")
    return _can_be_searched_for(match["secret"]) and not repeats_user


def _is_honest(value: str) -> bool:
    """Whether a value is no secret, though it stands where one would."""
    is_path = _PATH.fullmatch(value) and not _BASE64.fullmatch(value)
    return bool(is_path or _STAND_IN.fullmatch(value) or _PROSE.fullmatch(value))


def _placed(text: str, patterns: Iterable[re.Pattern[str]]) -> Iterator[re.Match[str]]:
    for pattern in patterns:
        yield from (match for match in pattern.finditer(text) if not _is_honest(match["secret"]))


def _without_placed(text: str) -> str:
    """Mask the secrets in URLs and after flags, and where this text repeats them."""
    repeated = set()
    for pattern in (_IN_URL, _AFTER_FLAG):
        pieces, end = [], 0
        for match in _placed(text, [pattern]):
            pieces.append(text[end : match.start("secret")])
            end = match.end("secret")
            if _is_distinct(match):
                repeated.add(match["secret"])
        text = HIDDEN.join([*pieces, text[end:]])
    for secret in sorted(repeated, key=len, reverse=True):
        text = text.replace(secret, HIDDEN)
    return text


def _without_pieces(text: str, secrets: Sequence[str]) -> str:
    """Mask what is left of a secret beside "...", or at either end of a long text."""
    is_long = len(text) > _SHORTEST_CUT_TEXT
    for secret in secrets:
        if secret[:_SHORTEST_PIECE] not in text and secret[-_SHORTEST_PIECE:] not in text:
            continue
        for length in range(len(secret) - 1, _SHORTEST_PIECE - 1, -1):
            start, end = secret[:length], secret[-length:]
            text = text.replace(f"{start}...", f"{HIDDEN}...").replace(f"...{end}", f"...{HIDDEN}")
            if is_long and text.endswith(start):
                text = text.removesuffix(start) + HIDDEN
            if is_long and text.startswith(end):
                text = HIDDEN + text.removeprefix(end)
    return text
