"""Finds the version of a history that the control `version:NAME` stands for.

The main process calls it when it reads the options, makes the plan, or opens a stored run.
"""

import os
import re
from collections.abc import Iterable

from pytest_rsibench.contract.errors import InputError, suggest
from pytest_rsibench.plan.arms import VERSION, Arm
from pytest_rsibench.plan.kinds import History, Kind
from pytest_rsibench.plan.versions import Version, shortened

MEANING = "an earlier version, examined together with the last"


def version_controls(controls: Iterable[str], kind: Kind) -> dict[str, Arm]:
    """The arms of those controls that name a version, by name.

    Raises InputError unless each names one version between the first and the last.
    """
    return {
        control: Arm(control, MEANING, trains=False, stays_at=_position(control, kind))
        for control in controls
        if control.startswith(VERSION)
    }


def _position(control: str, kind: Kind) -> int:
    if not isinstance(kind, History):
        raise InputError(
            f"The control {control} names a version, and this run trains its system, so it has "
            "none. Give the versions with --rsi-history, or leave the control out. For a factory "
            "in a module called version, write path/version.py:name."
        )
    name = control.removeprefix(VERSION)
    runs = list(kind.runs.values())
    positions = {
        position
        for run in runs
        for position, version in enumerate(run)
        if _is_called(version, name)
    }
    if not positions:
        between = [version.name for version in runs[0][1:-1]]
        remedy = "There are only two, and they are always compared. Leave the control out."
        if between:
            remedy = f"Name one between the first and the last. {suggest(name, between)}"
        raise InputError(f"{control}: there is no version {name!r}. {remedy}")
    # A version that is given twice has one content, and so is not in doubt.
    if any(len({run[position].digest for position in positions}) > 1 for run in runs):
        raise InputError(
            f"{control}: {len(positions)} different versions have that name. Give each a name of "
            "its own."
        )
    if 0 in positions:
        raise InputError(
            f"{control} is the first version, which the last is always set against. Leave it out. "
            "The gate for that is --rsi-require=improves."
        )
    if len(runs[0]) - 1 in positions:
        raise InputError(
            f"{control} is the last version, which cannot be set against itself. Name one between "
            "the first and the last."
        )
    return min(positions)


def _is_called(version: Version, name: str) -> bool:
    """Whether `name` is the version's, as the reports show it or as it was typed."""
    if version.name in (name, shortened(name.removeprefix("name:")), name.removeprefix("git:")):
        return True
    # A shell completes a folder's name with a slash, and a path may have {seed} for the digits.
    pattern = re.escape(os.path.normpath(name)).replace(re.escape("{seed}"), r"\d+")
    return re.fullmatch(pattern, version.name) is not None
