"""Which axes and checks a run has. It is known only once the tests are collected."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Self

import msgspec

from pytest_rsibench.axes.measurement import Axis
from pytest_rsibench.contract.errors import InputError, suggest
from pytest_rsibench.experiment.request import Request
from pytest_rsibench.record.schema import Settings
from pytest_rsibench.store.store import write_atomically


class Selection(msgspec.Struct):
    axes: list[Axis] = []
    planned: dict[str, int] = {}
    """The number of checks of each topic, before any was deselected."""
    selected: dict[str, str | None] = {}
    """The topic of each selected check, by its id."""
    error: str | None = None
    """A usage error, which an xdist worker cannot raise itself."""

    @property
    def topics(self) -> set[str]:
        """The axes, claims and controls that have a selected check."""
        return {topic.removeprefix("contrast:") for topic in self.selected.values() if topic}

    def save(self, path: Path) -> None:
        write_atomically(path, msgspec.json.encode(self))

    @classmethod
    def load(cls, path: Path) -> Self:
        return msgspec.json.decode(path.read_bytes(), type=cls)

    def settings(self, request: Request, sizes: dict[str, int]) -> Settings:
        """The request, now that its axis names can be checked."""
        if self.error:
            raise InputError(self.error)
        known = [axis.name for axis in self.axes]
        _check("--rsi-axes", request.axes or (), known)
        _check("--rsi-weight", request.weights, known)
        _check("--rsi-min", request.minimums, [*known, "composite", "all"])
        asked = [name for name in known if name in (request.axes or known)]
        minimums = dict(request.minimums)
        if "all" in minimums:
            minimums = dict.fromkeys(asked, minimums.pop("all")) | minimums
        return Settings(
            axes=asked,
            weights={axis.name: request.weights.get(axis.name, axis.weight) for axis in self.axes},
            titles={axis.name: axis.title for axis in self.axes if axis.title},
            controls=list(request.controls),
            claims=list(request.claims),
            required=list(request.required),
            sizes=sizes,
            chain_axes=request.chain_axes,
            minimums={name: minimums[name] for name in (*known, "composite") if name in minimums},
            gate_on=request.gate_on,
            suite=request.suite,
            timeout=request.limits.timeout,
            memory=request.limits.memory,
            forbid=list(request.limits.forbid),
            allow_write=[os.path.relpath(path) for path in request.limits.writable],
        )


def _check(flag: str, names: Iterable[str], known: list[str]) -> None:
    for name in names:
        if name not in known:
            raise InputError(f"{flag}: there is no axis {name!r}. {suggest(name, known)}")
