"""What an axis or a claim declares about itself.

Collection, the scheduler, `--rsi-plan`, `check`, the record and the reports all read these
definitions, so none of them names an axis. They are used in the caller's process.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from pytest_rsibench.axes.measurement import Measurement, Reading, not_measured
from pytest_rsibench.axes.pooling import Summary, pool_with_means
from pytest_rsibench.axes.preconditions import cannot_guess, require_working, working_control
from pytest_rsibench.plan.arms import FROZEN, SYSTEM, Arm
from pytest_rsibench.plan.plan import Plan
from pytest_rsibench.store.entries import Cycle, Failure
from pytest_rsibench.trials.forecast import Need, exams
from pytest_rsibench.trials.trial import TrialData


@dataclass(frozen=True, kw_only=True)
class Definition:
    name: str
    title: str
    """For the reports: an axis's word or two, or a claim's question."""
    measure: Callable[..., Reading]
    """One check's figures, from a trial and, if there is a `split`, one of its tasks."""
    needs: Callable[[Plan, Arm], Iterable[Need]]
    """The most exams that `measure` can ask for at one seed, when it is given that arm's trial."""
    split: Literal["heldout", "shifted"] | None = None
    """Each seed has one check or, with this, a check for each task of the split."""
    obstacle: Callable[[Plan], str | None] = lambda plan: None
    """Why it cannot be measured in this run, and the remedy."""
    prospect: Callable[[Cycle], str | None] = lambda cycle: None
    """For `check`: why a system whose cycles are like this one would not earn it."""
    is_gain: bool = True
    """Whether it is set against the untrained system, which must then be able to guess."""
    rank: int = 50
    """A seed's checks run from the lowest rank up, so that those which need more arms come last."""
    since_scoring: int = 1
    """The scoring version that last redefined it. Older figures cannot be compared with it."""
    plan_note: str = ""
    """Printed below the table of `--rsi-plan`."""
    fits_histories: bool = False
    """Whether it can be measured on versions that already exist."""

    def why_not(self, plan: Plan) -> str | None:
        """Why it cannot be measured in this run."""
        if plan.history and not self.fits_histories:
            return "It needs the system to be trained here, and a history only has its versions."
        return self.obstacle(plan)

    def read(self, trial: TrialData, task: str | None) -> Reading:
        """Carry out one check. Raises Unmeasurable if the system or the suite does not work."""
        if reason := self.why_not(trial.plan):
            return not_measured(reason)
        tasks = [task] if task and self.split == "heldout" else trial.plan.heldout
        require_working(trial, tasks)
        if self.is_gain and (reason := cannot_guess(trial, tasks)):
            return not_measured(reason)
        args = [task] if self.split else []
        ours = self.measure(trial, *args)
        controls = {
            arm.name: self.measure(working_control(trial, arm, tasks), *args)
            for arm in self.controls(trial.plan)
        }
        curves = {
            f"curve of {name}": theirs.details["curve"]
            for name, theirs in controls.items()
            if "curve" in theirs.details
        }
        details = ours.details | curves
        if trial.planner.problem_limit:
            details["problem_limit"] = trial.planner.problem_limit
        return replace(ours, details=details, controls=controls)

    def controls(self, plan: Plan) -> list[Arm]:
        """The controls that are measured in the same way as the system, to be shown beside it."""
        return []

    def all_needs(self, plan: Plan) -> list[Need]:
        """The most exams that `read` can ask for at one seed."""
        if self.why_not(plan):
            return []
        arms = [SYSTEM, *(arm for arm in self.controls(plan) if arm != FROZEN)]
        declared = (need for arm in arms for need in self.needs(plan, arm))
        cycles = [0, plan.sizes.cycles] if self.is_gain else [plan.sizes.cycles]
        return [*exams(plan, SYSTEM, cycles), *declared]


@dataclass(frozen=True, kw_only=True)
class AxisDefinition(Definition):
    meaning: str = ""
    """What it measures, for a reader who has never seen it."""
    advice: str = ""
    """What to try if it falls short of a gate."""
    summarize: Callable[[Sequence[Measurement]], Summary] = pool_with_means
    """The axis, from every check's measurement."""
    settle: Callable[[Sequence[Measurement], Sequence[Failure]], Sequence[Measurement]] | None = (
        None
    )
    """Revises the measurements at the end, when all seeds and all failures are known."""
    summarize_scoring_1: Callable[[Sequence[Measurement]], Summary] | None = None
    """For verifying a record of that version, if `summarize` has changed since."""
    value_spans_seeds: bool = False
    """Whether `settle` makes one seed's value depend on the others, so a rerun cannot match it."""
    has_own_arms: bool = False
    """Whether it runs further arms. To measure a control on it would take yet more of them."""
    stepwise: bool = False
    """Whether its score moves in steps, so that a baseline holds until its step is ruled out."""
    report_note: str = ""
    """Printed beside its score, if that is above 0."""
    curve: Literal["training", "shift"] | None = None
    """The phase whose curve the reports draw from its details."""

    def controls(self, plan: Plan) -> list[Arm]:
        shown = (arm for arm in plan.controls if arm.has_curve)
        return [arm for arm in shown if not arm.trains or not self.has_own_arms]


class FurtherTest(NamedTuple):
    """Something more that must be significantly above 0 for a claim to be supported."""

    name: str
    """Of its column in the cells, and of its contrast, as `claim:name`."""
    control: str
    failure: str
    """What it means if it is not."""


@dataclass(frozen=True, kw_only=True)
class ClaimDefinition(Definition):
    earned: str
    """What can be said of a system that earns it, as in "it improves"."""
    caveat: Callable[[Sequence[Measurement], int], str | None] = lambda measurements, sign: None
    """Why a contrast whose significant sign is -1, 0 or 1 must be called inconclusive anyway."""
    further: tuple[FurtherTest, ...] = ()
