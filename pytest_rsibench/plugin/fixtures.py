"""The five fixtures. With no system named, each skips its test."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from pytest_rsibench import Task, Trial
    from pytest_rsibench.plugin.bench import Bench
    from pytest_rsibench.plugin.scorer import Scorer

NAMES = frozenset({"rsi_seed", "rsi_task", "rsi_system", "rsi_control", "rsi_score"})
BENCH: pytest.StashKey[Bench] = pytest.StashKey()


def is_check(item: pytest.Item) -> bool:
    return not NAMES.isdisjoint(getattr(item, "fixturenames", ()))


def _bench(request: pytest.FixtureRequest) -> Bench:
    if BENCH not in request.config.stash:
        pytest.skip("no system to measure: pass --rsi-system=pkg:factory")
    return request.config.stash[BENCH]


def _parameter(request: pytest.FixtureRequest) -> Any:
    if not hasattr(request, "param"):
        pytest.fail(
            f"{request.fixturename} is parametrized, so it must be an argument of a plain pytest "
            "test, and cannot be used by a unittest class or through getfixturevalue().",
            pytrace=False,
        )
    return request.param


@pytest.fixture
def rsi_seed(request: pytest.FixtureRequest) -> int:
    """Each seed of the run in turn."""
    _bench(request)
    return int(_parameter(request))


@pytest.fixture
def rsi_task(request: pytest.FixtureRequest) -> Task:
    """Each held-out task in turn."""
    return _bench(request).task(_parameter(request))


@pytest.fixture
def rsi_system(request: pytest.FixtureRequest, rsi_seed: int) -> Trial:
    """The system's trial at this seed, run on demand."""
    return _bench(request).trial("system", rsi_seed)


@pytest.fixture
def rsi_control(request: pytest.FixtureRequest, rsi_seed: int) -> Trial:
    """The first control's trial at this seed, run on demand."""
    bench = _bench(request)
    return bench.trial(bench.run.request.controls[0], rsi_seed)


@pytest.fixture
def rsi_score(request: pytest.FixtureRequest) -> Scorer:
    """Call `rsi_score(value, out_of=1, **details)` to record a figure for the test's axis."""
    return _bench(request).scorer(request.node)
