"""Keeping every job busy, while pytest takes the checks one at a time."""

import inspect
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from pytest_rsibench import Trial
from pytest_rsibench.plugin.items import is_built_in, parameters
from pytest_rsibench.plugin.scorer import Scorer

# Most threads wait for a trial that another has asked for, so each job needs several.
_THREADS_PER_JOB = 10


def prefetch(
    checks: Sequence[pytest.Item], trial: Callable[[str, int], Trial], jobs: int
) -> ThreadPoolExecutor:
    """Rehearse the checks in the background. When pytest runs them, their work is in the store."""
    groups: dict[tuple[int, str], list[pytest.Function]] = {}
    for check in checks:
        if isinstance(check, pytest.Function) and "rsi_system" in check.fixturenames:
            name = check.originalname if is_built_in(check) else ""
            may_skip = any(map(check.get_closest_marker, ("skip", "skipif")))
            if "rsi_seed" in parameters(check) and not may_skip:
                groups.setdefault((parameters(check)["rsi_seed"], name), []).append(check)
    threads = ThreadPoolExecutor(jobs * _THREADS_PER_JOB if jobs > 1 else 2, "rsibench")
    for (seed, _), group in sorted(groups.items(), key=lambda entry: entry[0][0]):
        threads.submit(_rehearse, group, trial("system", seed))
    return threads


def _rehearse(checks: list[pytest.Function], system: Trial) -> None:
    # An error is remembered, and fails the check itself.
    with suppress(Exception):
        if not is_built_in(checks[0]):
            # A user's test may have effects, so only its trial is run ahead.
            system.spent  # noqa: B018
            return
        for check in checks:
            fixtures = {**parameters(check), "rsi_system": system, "rsi_score": Scorer(check)}
            wanted = inspect.signature(check.function).parameters
            check.function(**{name: fixtures[name] for name in wanted})
