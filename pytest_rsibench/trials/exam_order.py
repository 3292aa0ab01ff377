"""What a run asks, of whom, and in what order. It runs in the caller's process.

Every check, built in or the user's own, goes through the first two steps before it reads a score.
Whichever check comes first carries them out, and the others wait for it.

1. `before_training`, once in a run: the scorer is tried, and then the untrained system is asked a
   few training problems. For a history, the versions are searched for leaked problems instead.
2. `examine_final_states`, once for each seed:
   a. The system and its controls are trained. A system that is kept loaded trains every seed first.
   b. Once the first seed is trained, the untrained system is asked those problems again, once.
   c. The system's last state and each control's are examined together on the held-out tasks, in the
      order of `plan.schedule`. These are the exams that verdicts and gates rest on. An arm that
      only an axis needs answers just the first of their problems, which are the curve's.
   d. After the last seed, or the last before a look: if seeds shared a control's answers, some of
      the problems on which it was behind are asked of it again.
3. Each check then asks the planner for whatever else it needs: the checkpoints between the first
   state and the last, the shifted tasks, goals, and arms of its own. Those that it sets against
   each other are examined together too, and the rest alone.
4. Once a claim's plain test is supported on all seeds, its second phase is trained, then examined.

Once step 1 or 2b has shown the run to be void, no later step is taken.
"""

import threading
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from pytest_rsibench.plan.arms import SYSTEM, Arm
from pytest_rsibench.plan.seeding import derive
from pytest_rsibench.stats.paired import TIE
from pytest_rsibench.store.entries import Attempt, State
from pytest_rsibench.trials.forecast import Need
from pytest_rsibench.trials.planner import Demand, Planner, unless_unmeasurable

MOST_ASKED_AGAIN = 20


class AuditProbes(Protocol):
    """The calls that the audits need. Each method makes its calls only once in a run."""

    def try_scorer(self) -> None: ...

    def before_training(self) -> None: ...

    def after_training(self) -> None: ...

    def have_found_fault(self) -> bool: ...


class _Behind(NamedTuple):
    """A problem on which a control scored less than the system, at one seed."""

    arm: Arm
    seed: int
    attempt: Attempt


class ExamOrder:
    """Any number of threads may use it. Without `probes`, no call is made for an audit."""

    def __init__(self, planner: Planner, demand: Demand, probes: AuditProbes | None = None) -> None:
        self.planner, self._plan, self._demand = planner, planner.plan, demand
        # The probes belong to the first seed, so a run of other seeds alone has none.
        self._probes = probes if self._plan.seeds[0] in demand.controls else None
        self._tasks = [task for task in self._plan.heldout if task in demand.tasks]
        self._seed_locks = {seed: threading.Lock() for seed in demand.controls}
        self._examined: set[tuple[int, int | None]] = set()
        self._training_ahead = threading.Lock()
        self._trained_ahead: set[int] = set()

    @property
    def is_void(self) -> bool:
        """Whether a probe has shown that no further call could lead to a verdict."""
        return self._probes is not None and self._probes.have_found_fault()

    def before_training(self) -> None:
        if self._probes is None:
            return
        with unless_unmeasurable():
            self._probes.try_scorer()
        if not self.is_void:
            with unless_unmeasurable():
                self._probes.before_training()

    def examine_final_states(self, seed: int, problem_limit: int | None) -> None:
        """Examine the system and its controls, before any other exam of this seed."""
        self._train_ahead(seed)
        if seed not in self._seed_locks or not self._tasks:
            return
        with self._seed_locks[seed]:
            if (seed, problem_limit) in self._examined:
                return
            states = self._final_states(seed)
            if self._probes:
                self._final_state(SYSTEM, self._plan.seeds[0])
                with unless_unmeasurable():
                    self._probes.after_training()
            if self.is_void:
                return
            self._examine_earlier_seeds(seed, problem_limit)
            with unless_unmeasurable():
                self._examine_together(seed, states, problem_limit)
                seeds = self._seeds_of_stage(seed)
                if self._probes and seed == seeds[-1]:
                    self._ask_shared_exams_again(seeds, problem_limit)
            self._examined.add((seed, problem_limit))

    def _examine_together(
        self, seed: int, states: Sequence[tuple[Arm, State]], problem_limit: int | None
    ) -> None:
        """Arms that only an axis needs leave the exam once they have met the curve's problems."""
        staying = [one for one in states if self._limit(one[0], seed, problem_limit) is None]
        if len(staying) < len(states):
            limit = problem_limit or self._plan.sizes.curve_limit
            self.planner.examine_together(seed, states, self._tasks, limit)
        if staying:
            self.planner.examine_together(seed, staying, self._tasks, None)

    def _limit(self, arm: Arm, seed: int, problem_limit: int | None) -> int | None:
        """How many of each task's problems an arm's last state meets. None stands for all."""
        if arm in self._demand.for_claims.get(seed, ()):
            return problem_limit
        return problem_limit or self._plan.sizes.curve_limit

    def _examine_earlier_seeds(self, seed: int, problem_limit: int | None) -> None:
        """Keep exams that cannot overlap in the seeds' order, in which outages are looked for."""
        shares_exams = self._plan.traits_of(self._plan.system).deterministic
        if not shares_exams and not self.planner.dispatcher.has_one_job:
            return
        for earlier in sorted(self._seed_locks):
            if earlier < seed and (earlier, problem_limit) not in self._examined:
                self.examine_final_states(earlier, problem_limit)

    def _ask_shared_exams_again(self, seeds: Sequence[int], problem_limit: int | None) -> None:
        """An outage in an exam that seeds share would count once for each of them."""
        if len(self._plan.seeds) < 2 or not any(
            t.deterministic for t in self._plan.traits.values()
        ):
            return
        for seed in seeds[:-1]:
            self.examine_final_states(seed, problem_limit)
        controls = dict.fromkeys(arm for seed in seeds for arm in self._demand.controls[seed])
        behind = [one for arm in controls for one in self._behind(arm, seeds, problem_limit)]
        # The answers that most seeds have used weigh most, so those are asked again first.
        uses = Counter((one.arm, one.attempt.input_hash) for one in behind)
        first_uses = {(one.arm, one.attempt.input_hash): one for one in reversed(behind)}
        chosen = sorted(first_uses, key=lambda key: (-uses[key], derive(seeds[0], "again", key[1])))
        problems: dict[tuple[Arm, int], list[tuple[str, int]]] = {}
        for key in chosen[:MOST_ASKED_AGAIN]:
            arm, seed, attempt = first_uses[key]
            problems.setdefault((arm, seed), []).append(attempt.key)
        for (arm, seed), keys in problems.items():
            self.planner.ask_again(arm, seed, self._last_state(arm, seed), keys)

    def _behind(self, arm: Arm, seeds: Sequence[int], problem_limit: int | None) -> list[_Behind]:
        """Where a control is behind, if seeds share its answers and a result may rest on that."""

        def attempts(side: Arm, seed: int) -> list[Attempt]:
            state = self._last_state(side, seed)
            limit = self._limit(arm, seed, problem_limit)
            by_task = self.planner.attempts(side, seed, state, self._tasks, limit)
            return [attempt for some in by_task.values() for attempt in some]

        behind, lead, is_shared = [], 0.0, False
        for seed in seeds:
            if arm.pooling or arm not in self._demand.controls[seed]:
                continue
            for ours, theirs in zip(attempts(SYSTEM, seed), attempts(arm, seed), strict=True):
                lead += ours.score - theirs.score
                is_shared |= theirs.reused
                if ours.score > theirs.score and theirs.input_hash and not theirs.crashed:
                    behind.append(_Behind(arm, seed, theirs))
        return behind if is_shared and (lead > TIE or self._demand.has_gates) else []

    def _seeds_of_stage(self, seed: int) -> list[int]:
        """The seeds that lie between the same two looks of an early stop as this one."""
        looks = self._demand.looks
        stage = bisect_right(looks, seed)
        return [one for one in sorted(self._seed_locks) if bisect_right(looks, one) == stage]

    def _final_states(self, seed: int) -> list[tuple[Arm, State]]:
        """Train the system and its controls, and give the last state of each that works."""
        arms = [SYSTEM, *self._demand.controls[seed]]
        states = self.planner.dispatcher.map(lambda arm: self._final_state(arm, seed), arms)
        return [(arm, state) for arm, state in zip(arms, states, strict=True) if state is not None]

    def _last_state(self, arm: Arm, seed: int) -> State:
        return self.planner.cycles(arm, seed, self._plan.last_training_cycle(arm))[-1].state

    def _final_state(self, arm: Arm, seed: int) -> State | None:
        """Train the arm to its end. The result is None if it cannot be trained."""
        with unless_unmeasurable():
            return self._last_state(arm, seed)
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

    def train_for(self, seed: int, *needs: Need) -> None:
        """Do the training that leads up to these exams, and none of the exams."""
        for need in needs:
            self._train_for(seed, need)

    def _train_for(self, seed: int, need: Need) -> None:
        with unless_unmeasurable():
            cycles = self.planner.cycles(SYSTEM, seed, self._plan.sizes.cycles)
            if all(cycle.failed for cycle in cycles[1:]):
                return  # The checks may find that there is nothing to measure.
            if need.if_improver_changed and not self.planner.improver_changed(seed):
                return
            self.planner.train(need.arm, seed, need.cycle)


def _training_order(need: Need) -> tuple[str, bool, int]:
    """A sort key. Of an arm's needs, the last is the longest that is sure to be asked for."""
    return need.arm.name, not need.if_improver_changed, need.cycle
