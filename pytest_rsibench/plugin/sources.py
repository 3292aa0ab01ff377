"""Where pytest takes options from, and the misspelt ones that it would pass over in silence.

`plugin` asks this whether the run concerns it at all, and `plugin.options` reads the rest. Every
pytest process imports it, so it stays light.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import os
import shlex
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Iterable

    import pytest


def overrides(config: pytest.Config) -> dict[str, str]:
    """The keys that start with `rsi` and were set by `-o KEY=VALUE`, with their values."""
    entries = [entry.partition("=") for entry in config.getoption("override_ini") or ()]
    return {key: value for key, _, value in entries if _looks_like_ours(key)}


def configured(config: pytest.Config) -> dict[str, Any]:
    """The keys that start with `rsi`, in the file or after `-o`, with their values as written."""
    # pytest has no public list of a file's keys. Version 9 renamed it, and wrapped each value.
    table = vars(config).get("_inicfg", vars(config).get("inicfg", {}))
    ours = {key: getattr(table[key], "value", table[key]) for key in table if _looks_like_ours(key)}
    return ours | overrides(config)


def unknown_keys(config: pytest.Config) -> list[str]:
    """The keys that start with `rsi`, and that neither this plugin nor another has declared."""
    unknown = []
    for key in configured(config):
        try:
            config.getini(key)
        except Exception as error:
            # pytest's look-up of the declaration failed. Any other error is about the value.
            if isinstance(error.__cause__, KeyError):
                unknown.append(key)
    return unknown


def typed(config: pytest.Config) -> list[str]:
    """The words of the command line, with those of each `@file` in its place."""
    return _expanded(config, map(str, config.invocation_params.args))


def one_dash_flags(config: pytest.Config) -> list[str]:
    """Flags such as `-rsi-require`, which pytest takes for its own `-r` and some letters."""
    added = [*config.getini("addopts"), *shlex.split(os.environ.get("PYTEST_ADDOPTS", ""))]
    words = [*_expanded(config, added), *typed(config)]
    if "--" in words:
        words = words[: words.index("--")]
    return [word.partition("=")[0] for word in words if word.startswith("-rsi")]


def _expanded(config: pytest.Config, words: Iterable[str]) -> list[str]:
    found = []
    for word in words:
        file = config.invocation_params.dir / word[1:]
        if word.startswith("@") and file.is_file():
            found += _expanded(config, os.fsdecode(file.read_bytes()).splitlines())
        else:
            found.append(word)
    return found


def _looks_like_ours(key: str) -> bool:
    return key.lstrip("-").lower().startswith("rsi")
