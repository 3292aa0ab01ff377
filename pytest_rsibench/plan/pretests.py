"""Takes the problems that failed their pretest out of a suite, and names them.

`SuiteSource.load` calls it in every process that loads the suite, so all draw the same problems.
"""

import copy
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from msgspec import structs

from pytest_rsibench.common.failures import printable
from pytest_rsibench.contract import Suite
from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.contract.pretest import Pretest
from pytest_rsibench.contract.suite import SPLITS

_MOST_NAMED = 20


def after_pretests(suite: Suite, pretests: Sequence[Pretest]) -> Suite:
    """Raises InputError if too few problems are left."""
    if not pretests:
        return suite
    by_task: defaultdict[str, dict[int, Pretest]] = defaultdict(dict)
    for one in pretests:
        by_task[one.task][one.index] = one
    flawed = [one for one in pretests if one.flaw]
    remedy = "Mend their tests or their solutions, or remove their rows."
    if 2 * len(flawed) > len(pretests):
        raise InputError(
            f"More than half of the problems cannot be used. {_named(flawed)} {remedy}"
        )
    # Making a new Suite would insist on a training task, which a history's need not have.
    usable, rows = copy.copy(suite), {}
    for split in SPLITS:
        tasks: list[Any] = []
        for task in getattr(suite, split):
            if task.name in by_task and hasattr(task, "_after_pretests"):
                task = task._after_pretests(by_task[task.name])
            if getattr(task, "distinct_problems", None) != 0:
                tasks.append(task)
        if getattr(suite, split) and not tasks:
            raise InputError(f"No {split} problem can be used. {_named(flawed)} {remedy}")
        vars(usable)[split] = tuple(tasks)
        if tasks and suite._data:
            rows[split] = sum(task.distinct_problems for task in tasks)
    if flawed and suite._data:
        notice = f"Left out: {len(flawed):,} of {len(pretests):,} problems. {_named(flawed)}"
        notices = {**suite._data.notices, "problems-left-out": notice}
        vars(usable)["_data"] = structs.replace(suite._data, rows=rows, notices=notices)
    return usable


def _named(flawed: Sequence[Pretest]) -> str:
    sentences = []
    for one in flawed[:_MOST_NAMED]:
        cause = f" ({one.cause})" if one.cause else ""
        sentences.append(f"{one.name} {one.flaw}{cause}.")
    if len(flawed) > _MOST_NAMED:
        sentences.append(f"There are {len(flawed) - _MOST_NAMED:,} more.")
    return printable(" ".join(sentences))
