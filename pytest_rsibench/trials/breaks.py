"""Finds out which of the problems that scored lower in a later version are really broken.

A system that samples gets some problems wrong by chance, so two equal versions would seem to break
many. A problem whose score fell is therefore asked again of both versions. It is broken only if
each of three further answers of the earlier version scores more than each of the later one's.

An axis's check calls `ask_falls_again` in the main process, and `show` reads the logs with
`Repeats`. These answers have logs of their own, which no score, audit or verdict reads.
"""

from bisect import bisect_right
from collections import defaultdict
from contextlib import suppress
from itertools import pairwise
from statistics import fmean
from typing import Literal, NamedTuple

from pytest_rsibench.common.failures import Unmeasurable
from pytest_rsibench.plan.arms import SYSTEM
from pytest_rsibench.plan.plan import Plan
from pytest_rsibench.plan.schedule import problem_limits
from pytest_rsibench.plan.seeding import derive
from pytest_rsibench.stats.paired import TIE
from pytest_rsibench.store.entries import Attempt, State
from pytest_rsibench.store.store import REPEATS, Store
from pytest_rsibench.trials.planner import Planner

MOST_FALLS_ASKED = 20

Key = tuple[str, int]
"""A problem's task and its index."""

Finding = Literal["broken", "not repeated", "not asked again"]


class Fall(NamedTuple):
    """A problem that scored lower in one version than in the one that was examined before it."""

    before: int
    after: int
    key: Key


def needs_repeats(plan: Plan) -> bool:
    """Whether one lower score is too little to call a problem broken."""
    if plan.kind.trains or not plan.kind.calls_system:
        return False
    return not plan.traits_of(plan.system).deterministic


def most_repeats(plan: Plan) -> int:
    """The most solves that `ask_falls_again` makes in a run."""
    if not needs_repeats(plan):
        return 0
    steps = len(plan.sizes.training_checkpoints) - 1
    falls = min(MOST_FALLS_ASKED, steps * len(plan.heldout) * plan.sizes.problems)
    return falls * 2 * len(REPEATS)


class Repeats:
    """The further answers that a seed's versions have given. Each log is read once."""

    def __init__(self, plan: Plan, store: Store, seed: int) -> None:
        self._plan, self._store, self._seed = plan, store, seed
        self._states = plan.kind.given_states(seed)
        self._read: dict[int, dict[Key, list[float]]] = {}

    def finding(self, fall: Fall) -> Finding:
        before = self._scores(fall.before).get(fall.key, [])
        after = self._scores(fall.after).get(fall.key, [])
        if before and after and min(before) - max(after) <= TIE:
            return "not repeated"
        if len(before) == len(after) == len(REPEATS):
            return "broken"
        return "not asked again"

    def _scores(self, version: int) -> dict[Key, list[float]]:
        if version not in self._read:
            scores = defaultdict(list)
            for sample in REPEATS:
                log = self._store.exam(self._plan.system, self._seed, self._states[version], sample)
                for attempt in log.read():
                    if not attempt.unscored:
                        scores[attempt.key].append(attempt.score)
            self._read[version] = scores
        return self._read[version]


def ask_falls_again(planner: Planner, seed: int, problem_limit: int | None) -> None:
    """Ask the likeliest breaks of the first seed again, each until it fails to repeat."""
    plan, store = planner.plan, planner.dispatcher.store
    if not needs_repeats(plan) or seed != plan.seeds[0] or not planner.wanted_tasks:
        return
    states = plan.kind.given_states(seed)
    # Not even a cap or an outage here costs the verdict. A check that needs more work reports it.
    with suppress(Unmeasurable):
        falls = _likeliest_falls(planner, seed, states, problem_limit)
        for sample in REPEATS:
            repeats = Repeats(plan, store, seed)
            still_open: defaultdict[tuple[int, int], list[Key]] = defaultdict(list)
            for fall in falls:
                if repeats.finding(fall) == "not asked again":
                    still_open[fall.before, fall.after].append(fall.key)
            for pair, keys in still_open.items():
                planner.ask_together(SYSTEM, seed, [states[one] for one in pair], keys, sample)


def _likeliest_falls(
    planner: Planner, seed: int, states: list[State], problem_limit: int | None
) -> list[Fall]:
    """The falls after which a problem's score stays lowest, against what it was before them."""
    plan = planner.plan
    versions = plan.sizes.training_checkpoints
    by_problem: defaultdict[Key, list[Attempt]] = defaultdict(list)
    for version in versions:
        exam = planner.attempts(SYSTEM, seed, states[version], planner.wanted_tasks, problem_limit)
        for attempts in exam.values():
            for attempt in attempts:
                by_problem[attempt.key].append(attempt)
    # Each look of an early stop keeps the choice of the looks before it, so the limit holds.
    looks = problem_limits(len(plan.heldout), plan.sizes.problems) if plan.kind.stops_early else []
    ranks: dict[Fall, tuple[int, float, int]] = {}
    for key, attempts in by_problem.items():
        scores = [attempt.score for attempt in attempts]
        for place, (before, after) in enumerate(pairwise(attempts), start=1):
            if before.score - after.score > TIE and not after.unscored:
                fall = Fall(versions[place - 1], versions[place], key)
                change = fmean(scores[place:]) - fmean(scores[:place])
                ranks[fall] = bisect_right(looks, key[1]), change, derive(seed, "falls", *key)
    return sorted(ranks, key=ranks.__getitem__)[:MOST_FALLS_ASKED]
