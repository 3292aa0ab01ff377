"""Which axis, seed and task a test belongs to, and how to deselect tests."""

from collections.abc import Callable, Mapping
from typing import Any

import pytest

from pytest_rsibench.axes.measurement import Axis
from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.experiment.protocol import Check
from pytest_rsibench.record.evidence import contrast_topic

PREFIX = "rsibench"
"""Stands where a file's name would, in the ids of built-in checks and gates."""

FIXTURES = frozenset({"rsi_seed", "rsi_task", "rsi_system", "rsi_control", "rsi_score"})


def is_check(item: pytest.Item) -> bool:
    return not FIXTURES.isdisjoint(getattr(item, "fixturenames", ()))


def is_built_in(item: pytest.Item) -> bool:
    return item.nodeid.startswith(f"{PREFIX}::")


def parameters(item: pytest.Item) -> Mapping[str, Any]:
    return item.callspec.params if hasattr(item, "callspec") else {}


def check_of(item: pytest.Item) -> Check:
    given = parameters(item)
    name = given.get("control", item.name.partition("[")[0].removeprefix("test_"))
    task = getattr(given.get("rsi_task"), "name", given.get("rsi_task"))
    return Check(name if is_built_in(item) else "", given.get("rsi_seed", -1), task)


def topic_of(item: pytest.Item) -> str | None:
    """The axis or the contrast that a test scores."""
    if (marker := item.get_closest_marker("rsi_axis")) is not None:
        names = [*marker.args, *marker.kwargs.values()]
        if len(names) != 1:
            raise InputError(f'{item.nodeid}: rsi_axis takes one name, as in rsi_axis("thrift").')
        return Axis(names[0]).name
    if is_built_in(item):
        return contrast_topic(check_of(item).name)
    return None


def deselect(
    config: pytest.Config, items: list[pytest.Item], unwanted: Callable[[pytest.Item], bool]
) -> None:
    dropped = [item for item in items if unwanted(item)]
    if dropped:
        config.hook.pytest_deselected(items=dropped)
        items[:] = [item for item in items if not unwanted(item)]
