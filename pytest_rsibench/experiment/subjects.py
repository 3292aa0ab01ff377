"""What a run's built-in checks measure: axes, claims and controls.

The three are kept apart, because a name alone does not say which is meant: a user's own axis may
be named `learns`. Collection, `run()` and `rescore` use this module, in the main process.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from pytest_rsibench.axes import AXES
from pytest_rsibench.axes.claims import CLAIMS
from pytest_rsibench.experiment.protocol import Check, Run
from pytest_rsibench.record.evidence import contrast_topic


@dataclass(frozen=True)
class Subject:
    """A built-in axis, a claim or a control."""

    kind: Literal["axis", "claim", "control"]
    name: str
    split: str | None = None
    """The split that has a check for each of its tasks. With None, a seed has one check."""

    @property
    def topic(self) -> str:
        """What the record calls its measurements."""
        return self.name if self.kind == "axis" else contrast_topic(self.name)

    @property
    def test_name(self) -> str:
        """The name of its test function. All controls share one."""
        return "test_control" if self.kind == "control" else f"test_{self.name}"

    def checks(self, seed: int, tasks: Mapping[str, Sequence[str]]) -> list[Check]:
        """Its checks at one seed. `tasks` has the names of each split's tasks."""
        if self.split is None:
            return [Check(self.name, seed)]
        return [Check(self.name, seed, task) for task in tasks_of(tasks, self.split)]

    def check_id(self, check: Check, last_seed: int) -> str:
        """The id that pytest gives one of its checks."""
        words = [seed_id(check.seed, last_seed)]
        if self.kind == "control":
            words.append(self.name)
        elif check.task:
            words.append(check.task)
        parameters = "-".join(words).encode("unicode_escape").decode()
        return f"rsibench::{self.test_name}[{parameters}]"


def subjects_of(run: Run) -> list[Subject]:
    """All that the run was asked to measure, in running order."""
    request = run.request
    subjects = []
    for name, split in run.experiment.facts.checks.items():
        if name in CLAIMS:
            if name in request.claims:
                subjects.append(Subject("claim", name, split))
        elif request.axes is None or name in request.axes:
            subjects.append(Subject("axis", name, split))
    # The contrast with `frozen` is the claim `improves`.
    return subjects + [Subject("control", name) for name in request.controls if name != "frozen"]


def subject_of(topic: str, controls: Collection[str]) -> Subject | None:
    """What a record's topic measured, or None if that was a user's own axis."""
    if topic in AXES:
        return Subject("axis", topic, AXES[topic].split)
    for name, claim in CLAIMS.items():
        if topic == contrast_topic(name):
            return Subject("claim", name, claim.split)
    for name in controls:
        if topic == contrast_topic(name):
            return Subject("control", name)
    return None


def tasks_of(tasks: Mapping[str, Sequence[str]], split: str) -> Sequence[str]:
    """A split's tasks. An empty split still gets one check per seed, which says what is missing."""
    return tasks.get(split) or ["no-task"]


def seed_id(seed: int, last_seed: int) -> str:
    """A seed as tests' ids have it, padded so that they sort in order."""
    return f"seed{seed:0{max(3, len(str(last_seed)))}}"
