"""Hashes the source of the user's checks, so that a later run can tell if an axis was redefined.

`Collection` calls it wherever pytest collects. The hashes go into the record's provenance.
"""

import inspect
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import pytest

from pytest_rsibench.plan.source_hashes import hash_files, is_own, source_files
from pytest_rsibench.plugin.items import is_built_in, topic_of


def check_sources(items: Iterable[pytest.Item]) -> dict[str, dict[str, str]]:
    """For each axis of the user's, the hashes of its tests, their fixtures and what they import."""
    by_axis: defaultdict[str, set[Path]] = defaultdict(set)
    for item in items:
        axis = topic_of(item)
        if axis and not is_built_in(item):
            by_axis[axis] |= {item.path, *_fixture_files(item)}
    return {axis: hash_files(source_files(files)) for axis, files in by_axis.items()}


def _fixture_files(item: pytest.Item) -> set[Path]:
    """The project's files that define the test's fixtures, such as a judge in a conftest.py."""
    # pytest has no public way to ask for a fixture's definition before the test is set up.
    fixtures = getattr(getattr(item, "_fixtureinfo", None), "name2fixturedefs", {})
    files = set()
    for definitions in fixtures.values():
        for definition in definitions:
            code = getattr(inspect.unwrap(definition.func), "__code__", None)
            if code and is_own(Path(code.co_filename)):
                files.add(Path(code.co_filename))
    return files
