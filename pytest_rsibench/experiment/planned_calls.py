"""Counts the calls of a run that the checks' own trials and exams leave out.

`dry_run` prints them, in the main process. Whatever adds a call to a run adds its count here.
"""

from collections.abc import Collection

from pytest_rsibench.plan.plan import Plan
from pytest_rsibench.trials.forecast import Calls


def second_phase(plan: Plan, names: Collection[str]) -> list[Calls]:
    """The calls that are made only if they can change a finding of these axes and claims."""
    calls: list[Calls] = []
    return calls
