"""The options, parsed and checked."""

import math
import os
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pytest

from pytest_rsibench.contract.errors import InputError, suggest
from pytest_rsibench.plan.limits import FORBIDDABLE, Limits
from pytest_rsibench.plugin import flag, options
from pytest_rsibench.record.claims import CLAIMS
from pytest_rsibench.reports.formats import FORMATS, require
from pytest_rsibench.stats.paired import fewest_seeds
from pytest_rsibench.store.run_folder import LATEST

_PACKAGE = Path(__file__).resolve().parents[1]
_UNITS = {"k": 2**10, "m": 2**20, "g": 2**30, "t": 2**40}


@dataclass(frozen=True)
class Request:
    """What the user asked for. Axis names are checked later, once the tests are collected."""

    system: str
    protocol: str | None
    chain_axes: bool
    suite: str | None
    controls: tuple[str, ...]
    axes: tuple[str, ...] | None
    weights: dict[str, float]
    claims: tuple[str, ...]
    required: tuple[str, ...]
    seeds: tuple[int, ...]
    sizes: dict[str, int]
    """Only those that were given."""
    minimums: dict[str, float]
    gate_on: Literal["score", "lower"]
    baseline: Path | None
    max_drop: float
    limits: Limits
    jobs: int
    cluster: str | None
    folder: Path
    keep: int
    resume: str | None
    outputs: dict[str, Path]


def parse(config: pytest.Config) -> Request:
    given = _Options(config)
    first = given.whole("first_seed", least=0) or 0
    folder = given.path("dir") or config.rootpath / ".rsibench"
    sizes = ("cycles", "budget", "problems", "checkpoints")
    seeds = given.whole("seeds") or 10
    required = _claims(given, "require")
    if required and seeds < fewest_seeds():
        raise InputError(
            f"--rsi-require={required[0]} can never pass with --rsi-seeds={seeds}: no result of "
            f"so few is significant. Use at least {fewest_seeds()} seeds."
        )
    claims = {"improves", *required, *_claims(given, "claims")}
    resume = given.text("resume")
    return Request(
        system=given.text("system") or "",
        protocol=given.choice("protocol", ("measured", "reported")),
        chain_axes=options.read(config, "chain_axes"),
        suite=given.text("suite"),
        controls=tuple(dict.fromkeys(options.read(config, "control") or ["frozen"])),
        axes=given.names("axes") or None,
        weights=given.pairs("weight", "above 0", lambda weight: 0 < weight < math.inf),
        seeds=tuple(range(first, first + seeds)),
        claims=tuple(claim for claim in CLAIMS if claim in claims),
        required=required,
        sizes={name: size for name in sizes if (size := given.whole(name)) is not None},
        minimums=given.pairs("min", "from 0 to 1", lambda score: 0 <= score <= 1),
        gate_on="lower" if given.choice("gate_on", ("score", "lower")) == "lower" else "score",
        baseline=given.path("baseline"),
        max_drop=given.share("max_drop"),
        limits=Limits(
            timeout=given.seconds("timeout"),
            memory=given.size("memory"),
            forbid=given.choices("forbid", FORBIDDABLE),
            protected=tuple(
                path.resolve()
                for path in (config.rootpath, config.invocation_params.dir, folder, _PACKAGE)
                if path != Path(path.anchor)
            ),
            writable=given.paths("allow_write"),
        ),
        jobs=_cores() if given.text("jobs") == "auto" else given.whole("jobs") or 1,
        cluster=given.text("cluster"),
        folder=folder,
        keep=given.whole("keep") or 10,
        resume={"true": LATEST, "false": None}.get(str(resume).lower(), resume),
        outputs={name: path for name in FORMATS if (path := given.output(name))},
    )


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _claims(given: "_Options", name: str) -> tuple[str, ...]:
    named = given.choices(name, (*CLAIMS, "all"))
    return CLAIMS if "all" in named else named


class _Options:
    """Reads an option as one type or another."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config

    def text(self, name: str) -> str | None:
        value = options.read(self._config, name) or ""
        return (value if isinstance(value, str) else ",".join(value)).strip() or None

    def names(self, name: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys((self.text(name) or "").replace(",", " ").split()))

    def choices(self, name: str, known: Collection[str]) -> tuple[str, ...]:
        for word in (words := self.names(name)):
            if word not in known:
                raise InputError(f"{flag(name)} does not take {word!r}. {suggest(word, known)}")
        return words

    def choice(self, name: str, known: Collection[str]) -> str | None:
        if len(words := self.choices(name, known)) > 1:
            raise InputError(f"{flag(name)} takes {' or '.join(known)}, not both.")
        return words[0] if words else None

    def whole(self, name: str, least: int = 1) -> int | None:
        if (text := self.text(name)) is None:
            return None
        if not text.isdecimal() or int(text) < least:
            raise InputError(f"{flag(name)} must be a whole number, {least} or more, not {text!r}.")
        return int(text)

    def seconds(self, name: str) -> float | None:
        if (text := self.text(name)) is None:
            return None
        if not 0 < _number(text) < math.inf:
            raise InputError(f"{flag(name)} must be a number of seconds above 0, not {text!r}.")
        return float(text)

    def share(self, name: str) -> float:
        if not 0 <= (share := _number(text := self.text(name) or "0")) < 1:
            raise InputError(f"{flag(name)} must be a score from 0 to below 1, not {text!r}.")
        return share

    def size(self, name: str) -> int | None:
        if (text := self.text(name)) is None:
            return None
        match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([kmgt]?)i?b?", text.lower())
        if not match or not float(match[1]):
            raise InputError(f"{flag(name)} must be a size such as 512M or 4G, not {text!r}.")
        return int(float(match[1]) * _UNITS[match[2] or "m"])

    def pairs(self, name: str, rule: str, allowed: Callable[[float], bool]) -> dict[str, float]:
        """NAME=NUMBER entries. The command line overrides the file name by name."""
        found: dict[str, float] = {}
        for source in (options.in_file, options.on_command_line):
            entries = " ".join(source(self._config, name) or ())
            layer = {}
            for entry in filter(None, re.split(r"\s+|,(?!\d)", re.sub(r" *= *", "=", entries))):
                key, _, text = entry.partition("=")
                if not key or not allowed(_number(text)):
                    raise InputError(
                        f"{flag(name)}={entry}: write an axis and a number {rule}, "
                        f"as in {flag(name)}=itq=0.5."
                    )
                layer[key] = float(text)
            if "all" in layer:
                found = {key: value for key, value in found.items() if key == "composite"}
            found |= layer
        return found

    def path(self, name: str) -> Path | None:
        return None if (text := self.text(name)) is None else self._locate(name, text)

    def paths(self, name: str) -> tuple[Path, ...]:
        return tuple(self._locate(name, text) for text in options.read(self._config, name) or ())

    def output(self, name: str) -> Path | None:
        """A file to write at the end. Finding out then that it cannot be would be too late."""
        if (path := self.path(name)) is not None:
            require(name)
            holder = next((parent for parent in path.parents if parent.exists()), path)
            if path.is_dir() or not holder.is_dir() or not os.access(holder, os.W_OK):
                raise InputError(f"{flag(name)}: cannot write the file {path}. Name another.")
        return path

    def _locate(self, name: str, text: str) -> Path:
        """A path in the configuration file is relative to that file."""
        config = self._config
        typed = options.on_command_line(config, name) is not None
        base = (
            config.invocation_params.dir if typed or not config.inipath else config.inipath.parent
        )
        return (base / Path(text).expanduser()).resolve()


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
