"""`--rsi-only`: the tests that use an rsi_ fixture, and no others."""

import re
from collections.abc import Callable, Generator
from pathlib import Path

import pytest

from pytest_rsibench.plugin.items import FIXTURES, is_check

_MENTION = re.compile("|".join(FIXTURES).encode())


class OnlyChecks:
    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        # A file that cannot be imported matters only if it may hold a check.
        report = yield
        if report.passed or isinstance(collector, pytest.Session) or _mentions(collector.path):
            return report
        return pytest.CollectReport(report.nodeid, "passed", None, [])

    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> None:
        deselect(config, items, lambda item: not is_check(item))


def deselect(
    config: pytest.Config, items: list[pytest.Item], unwanted: Callable[[pytest.Item], bool]
) -> None:
    if dropped := [item for item in items if unwanted(item)]:
        config.hook.pytest_deselected(items=dropped)
        items[:] = [item for item in items if not unwanted(item)]


def _mentions(path: Path) -> bool:
    files = path.rglob("*.py") if path.is_dir() else [path]
    return any(_MENTION.search(file.read_bytes()) for file in files)
