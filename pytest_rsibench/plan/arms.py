"""Defines the arms of an experiment, the system and its controls, and parses their names.

The main process chooses the arms, and sends them to jobs as part of the work.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from pytest_rsibench.contract.errors import InputError, suggest
from pytest_rsibench.plan.references import Reference

LEVELS = range(5)
OPERATORS = 3
MOST_SAMPLES = 1024
VERSION = "version:"
"""Begins the name of a control that is one of a history's versions."""
_SAMPLED = re.compile(r"(vote|pass):(-?\d*|K)")
IMPROVER = (1, 2, 4)
"""The levels whose parts hold how a system learns, rather than what it has learned."""


@dataclass(frozen=True)
class Arm:
    """The system, or a control. Its fields say how it differs from the system."""

    name: str
    meaning: str = ""
    """A plain sentence for the reports."""
    trains: bool = True
    """Whether the arm is trained. If it is not, it always has the state of `stays_at`."""
    schedule: Literal["in turn", "all at once", "separate rounds", "after the shift"] = "in turn"
    """How it gets the cycles' problems and budget.

    Separate rounds each start from the first state, and the best is kept. After the shift, it is a
    fresh run on the cycles of the shift phase.
    """
    placebo: bool = False
    """Whether its feedback says nothing of its answers."""
    silent: bool = False
    """Whether its every request for feedback is refused, as if the budget were used up."""
    sets_goals: bool = True
    level: int | None = None
    parts: frozenset[str] = frozenset()
    """These parts, and those of `level`, are put back to their first values after each cycle."""
    factory: Reference | None = None
    """The factory of a control that the user wrote. Other arms use the system's factory."""
    improver: "Arm | None" = None
    """For a fresh run: the trained arm whose improver it starts with, if not the first improver."""
    pooling: Literal["vote", "pass"] | None = None
    """If set, each problem is answered `samples` times, and the commonest or the best counts."""
    samples: int = 1
    stays_at: int = 0
    """For an arm that is not trained: the system's cycle, or version, whose state it has."""

    @property
    def has_curve(self) -> bool:
        """Whether it builds on each of the system's cycles in turn, and so has its checkpoints."""
        return self.schedule == "in turn" and not self.pooling and not self.is_later_version

    @property
    def is_later_version(self) -> bool:
        """Whether it is a version of a history, other than the first."""
        return self.stays_at > 0

    @property
    def chooses_round(self) -> bool:
        return self.schedule == "separate rounds"

    @property
    def is_fresh_run(self) -> bool:
        return self.schedule == "after the shift"

    @property
    def denies_parts(self) -> bool:
        return self.level is not None or bool(self.parts)

    def last_cycle(self, cycles: int, shift_cycles: int) -> int:
        """The number of its last cycle of training, in a run of these sizes."""
        if self.schedule == "all at once":
            return 1
        return shift_cycles if self.is_fresh_run else cycles

    def batches(self, number: int, cycles: int) -> range:
        """The cycles of the curriculum whose problems and budget it gets in its cycle `number`."""
        if self.schedule == "all at once":
            return range(1, cycles + 1)
        first = number + cycles if self.is_fresh_run else number
        return range(first, first + 1)

    def denied(self, parts: Iterable[str], levels: Mapping[str, int]) -> frozenset[str]:
        """Those of `parts` that this arm resets to their first values after each cycle."""
        return frozenset(p for p in parts if p in self.parts or levels.get(p, 0) == self.level)


SYSTEM = Arm("system", "the system itself, trained as usual")
FROZEN = Arm("frozen", "the same system with no training", trains=False)
ONE_SHOT = Arm(
    "one-shot", "the system given all its problems and budget in one cycle", schedule="all at once"
)
PLACEBO = Arm(
    "placebo", "the system trained on feedback that says nothing of its answers", placebo=True
)
SILENT = Arm("silent", "the system trained with every request for feedback refused", silent=True)
BEST_ROUND = Arm(
    "best-round",
    "the best of as many separate runs of one cycle, each from the start",
    schedule="separate rounds",
)
NO_GOALS = Arm("no-goals", "the system trained with its own goals refused", sets_goals=False)


def _fresh_run(name: str, meaning: str, improver: Arm | None = None, placebo: bool = False) -> Arm:
    meaning = f"a fresh run on the shifted tasks, with {meaning}"
    return Arm(name, meaning, schedule="after the shift", improver=improver, placebo=placebo)


RESTART = _fresh_run("restart", "the untrained way of learning")
RESTART_TRAINED = _fresh_run("restart+improver", "the trained way of learning", SYSTEM)
RESTART_FROM_PLACEBO = _fresh_run(
    "restart+placebo-improver", "the placebo's way of learning", PLACEBO
)
PLACEBO_RESTART = _fresh_run("placebo-restart", "placebo feedback", placebo=True)
PLACEBO_RESTART_TRAINED = _fresh_run(
    "placebo-restart+improver", "the trained way of learning and placebo feedback", SYSTEM, True
)
RESTARTS = (
    RESTART,
    RESTART_TRAINED,
    RESTART_FROM_PLACEBO,
    PLACEBO_RESTART,
    PLACEBO_RESTART_TRAINED,
)
"""The fresh runs of the claim `recursive`."""

NAMED = {arm.name: arm for arm in (FROZEN, PLACEBO, SILENT, BEST_ROUND, NO_GOALS, ONE_SHOT)}
"""The controls that `--rsi-control` takes by name alone."""


def knock_out(level: int) -> Arm:
    meaning = f"the system with every change to its parts of level {level} undone"
    return Arm(f"deny:L{level}", meaning, level=level)


def own_control(name: str, factory: Reference | None = None) -> Arm:
    return Arm(name, "another system, trained on the same problems and budget", factory=factory)


def every_arm(controls: Iterable[Arm]) -> list[Arm]:
    """The system, the controls, and each other arm that a built-in check can run."""
    arms = [SYSTEM, *controls, *map(knock_out, LEVELS), *NAMED.values(), *RESTARTS]
    by_name: dict[str, Arm] = {}
    for arm in arms:
        by_name.setdefault(arm.name, arm)
    return list(by_name.values())


def names_a_factory(control: str) -> bool:
    if control.startswith(("deny:", VERSION)) or _SAMPLED.fullmatch(control):
        return False
    return control.startswith(("command(", "harbor(")) or ":" in control


def _sampled(text: str, pooling: str, count: str) -> Arm:
    if not count.isdigit() or not 2 <= int(count) <= MOST_SAMPLES:
        raise InputError(f"{text}: give from 2 to {MOST_SAMPLES:,} samples, as in {pooling}:8.")
    if pooling == "vote":
        meaning = f"the untrained system's most common answer of {count}"
        return Arm(text, meaning, trains=False, pooling="vote", samples=int(count))
    meaning = f"the untrained system, with both sides given the best of {count} answers"
    return Arm(text, meaning, trains=False, pooling="pass", samples=int(count))


def parse_control(text: str, levels: Mapping[str, int]) -> Arm:
    """The built-in arm that `--rsi-control` names, for a system with these parts."""
    if text in NAMED:
        return NAMED[text]
    if match := _SAMPLED.fullmatch(text):
        return _sampled(text, match[1], match[2])
    if ":" not in text:
        raise InputError(
            f"There is no control {text!r}. {suggest(text, NAMED)} "
            "The others are deny:PART, deny:L3, vote:K, pass:K, version:NAME and "
            "pkg.module:factory."
        )
    if match := re.fullmatch(r"deny:L(\d+)", text):
        if int(match[1]) not in levels.values():
            raise InputError(
                f"{text}: the system has no part of level {match[1]}. Its levels are {levels}."
            )
        return knock_out(int(match[1]))
    parts = [part.strip() for part in text.removeprefix("deny:").split(",")]
    for part in parts:
        if part not in levels:
            raise InputError(f"{text}: the system has no part {part!r}. {suggest(part, levels)}")
    meaning = f"the system with every change to {', '.join(parts)} undone"
    return Arm(text, meaning, parts=frozenset(parts))
