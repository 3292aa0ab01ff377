"""What a run asks, of whom, and in what order. It runs in the caller's process.

Every check, built in or the user's own, goes through the first two steps before it reads a score.
Whichever check comes first carries them out, and the others wait for it.

1. `before_training`, once in a run: the untrained system is asked a few training problems.
2. `examine_final_states`, once for each seed:
   a. The system and its controls are trained. A system that is kept loaded trains every seed first.
   b. The system's last state and each control's are examined on the held-out tasks, one after
      another. These are the exams that verdicts and gates rest on.
   c. At the first seed, the untrained system is asked again, and the scorer is tried.
3. Each check then asks the planner for whatever else it needs: the checkpoints between the first
   state and the last, the shifted tasks, goals, and arms of its own. Where it sets such exams
   against each other, it takes them `in_turn`.
"""

import threading
from bisect import bisect_right
from collections.abc import Callable
from typing import Protocol, TypeVar

from pytest_rsibench.plan.arms import SYSTEM, Arm
from pytest_rsibench.store.entries import State
from pytest_rsibench.trials.forecast import Need
from pytest_rsibench.trials.planner import Demand, Planner, unless_unmeasurable

Side = TypeVar("Side")


class AuditProbes(Protocol):
    """The calls that the audits need. Each method makes its calls only once in a run."""

    def before_training(self) -> None: ...

    def after_training(self) -> None: ...

    def try_scorer(self) -> None: ...


class ExamOrder:
    """Any number of threads may use it. Without `probes`, no call is made for an audit."""

    def __init__(self, planner: Planner, demand: Demand, probes: AuditProbes | None = None) -> None:
        self.planner, self._plan, self._demand = planner, planner.plan, demand
        # The probes belong to the first seed, so a run of other seeds alone has none.
        self._probes = probes if self._plan.seeds[0] in demand.controls else None
        self._seed_locks = {seed: threading.Lock() for seed in demand.controls}
        self._examined: set[tuple[int, int | None]] = set()
        self._training_ahead = threading.Lock()
        self._trained_ahead: set[int] = set()

    def before_training(self) -> None:
        if self._probes:
            with unless_unmeasurable():
                self._probes.before_training()

    def examine_final_states(self, seed: int, problem_limit: int | None) -> None:
        """Examine the system and its controls, before any other exam of this seed."""
        self._train_ahead(seed)
        tasks = [task for task in self._plan.heldout if task in self._demand.tasks]
        if seed not in self._seed_locks or not tasks:
            return
        with self._seed_locks[seed]:
            if (seed, problem_limit) in self._examined:
                return
            arms = _in_order([SYSTEM, *self._demand.controls[seed]], seed)
            states = self.planner.dispatcher.map(lambda arm: self._final_state(arm, seed), arms)
            for arm, state in zip(arms, states, strict=True):
                if state is not None:
                    with unless_unmeasurable():
                        self.planner.attempts(arm, seed, state, tasks, problem_limit)
            self._examined.add((seed, problem_limit))
            if self._probes and seed == self._plan.seeds[0]:
                with unless_unmeasurable():
                    self._probes.after_training()
                with unless_unmeasurable():
                    self._probes.try_scorer()

    def in_turn(self, seed: int, sides: list[Callable[[], Side]]) -> list[Side]:
        """Examine the sides of a contrast one after another, and return what each gave."""
        results = [side() for side in _in_order(sides, seed)]
        return _in_order(results, seed)

    def _final_state(self, arm: Arm, seed: int) -> State | None:
        """Train the arm to its end. The result is None if it cannot be trained."""
        with unless_unmeasurable():
            return self.planner.cycles(arm, seed, self._plan.last_training_cycle(arm))[-1].state
        return None

    def _train_ahead(self, seed: int) -> None:
        """For a system that is kept loaded, do the training that is due before this seed's exams.

        A job loads the system again whenever it turns from training to exams, or back. So every
        seed is trained first, up to the next look that could end the run.
        """
        if not self._plan.traits_of(self._plan.system).keep_loaded:
            return
        looks, needs = self._demand.looks, self._demand.needs
        stage = bisect_right(looks, seed)
        with self._training_ahead:
            if stage in self._trained_ahead:
                return
            seeds = [one for one in sorted(needs) if bisect_right(looks, one) == stage]
            longest: dict[str, tuple[int, Need]] = {}
            for one in seeds:
                for need in sorted(needs[one], key=_training_order):
                    longest[f"{one} {need.arm.name}"] = one, need
            # Every control goes by the system's trial, so those come first.
            share_out = self.planner.dispatcher.share_out
            share_out(lambda one: self._final_state(SYSTEM, one), {str(one): one for one in seeds})
            share_out(lambda pair: self._train_for(*pair), longest)
            self._trained_ahead.add(stage)

    def _train_for(self, seed: int, need: Need) -> None:
        with unless_unmeasurable():
            cycles = self.planner.cycles(SYSTEM, seed, self._plan.sizes.cycles)
            if all(cycle.failed for cycle in cycles[1:]):
                return  # The checks may find that there is nothing to measure.
            if need.if_improver_changed and not self.planner.improver_changed(seed):
                return
            self.planner.train(need.arm, seed, need.cycle)


def _in_order(sides: list[Side], seed: int) -> list[Side]:
    """Odd seeds take the sides in reverse.

    A provider that fails or slows as time goes by, unseen by us if the system swallows its errors,
    then favours neither side.
    """
    return sides[::-1] if seed % 2 else sides


def _training_order(need: Need) -> tuple[str, bool, int]:
    """A sort key. Of an arm's needs, the last is the longest that is sure to be asked for."""
    return need.arm.name, not need.if_improver_changed, need.cycle
