"""Which trials and exams a question needs, and which it can share with another.

A `TrialData` asks the planner for cycles and scores. The planner asks the dispatcher for whatever
the store lacks. It runs in the caller's process, in any number of threads.
"""

import threading
from bisect import bisect_right
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from statistics import fmean
from typing import Literal

from msgspec import structs

from pytest_rsibench.common.failures import RunStopped, Unmeasurable
from pytest_rsibench.dispatch.dispatcher import Dispatcher
from pytest_rsibench.job.exam import Exam, TaskOrGoal, finished, mean_score, name_of
from pytest_rsibench.job.identify import Identify, ProblemSet, problems_log
from pytest_rsibench.job.leniency import TryScorer, leniency_log
from pytest_rsibench.job.outside_learning import Look, LookAtUntrained, looks_log
from pytest_rsibench.job.questions import KnownAnswer, known_answers
from pytest_rsibench.job.training import Training
from pytest_rsibench.plan.arms import (
    IMPROVER,
    LEVELS,
    RESTARTS,
    SYSTEM,
    Arm,
    knock_out,
)
from pytest_rsibench.plan.plan import Plan
from pytest_rsibench.plan.references import Reference
from pytest_rsibench.store.entries import Attempt, Cycle, State, changed_parts
from pytest_rsibench.trials.forecast import Need
from pytest_rsibench.trials.sampling import pooled


@dataclass(frozen=True)
class Demand:
    """What the selected checks will ask for, so that one process can serve them all."""

    tasks: frozenset[str] = frozenset()
    trained: frozenset[int] = frozenset()
    """Seeds whose system is needed past cycle 0."""
    shifted: frozenset[int] = frozenset()
    """Seeds whose shift phase is needed."""
    controls: Mapping[int, Sequence[Arm]] = field(default_factory=dict)
    """For each seed, the arms whose final states are set against the system's, `frozen` last."""
    needs: Mapping[int, Collection[Need]] = field(default_factory=dict)
    """For each seed, the most that its checks can ask for."""
    looks: Sequence[int] = ()
    """The seeds before which `--rsi-stop-early` may end the run."""
    audits: bool = False
    """Whether the run gives verdicts, and so is worth the few solves that its audits take."""


class Planner:
    def __init__(self, plan: Plan, dispatcher: Dispatcher, demand: Demand) -> None:
        self.plan, self.dispatcher, self._demand = plan, dispatcher, demand
        self._turns = {seed: threading.Lock() for seed in demand.controls}
        self._contrasted: set[int] = set()
        self.problem_limit: int | None = None
        """While one history may stop early: how many of each task's problems are examined."""
        self._training_ahead = threading.Lock()
        self._trained_ahead: set[int] = set()

    def cycles(self, arm: Arm, seed: int, last: int) -> list[Cycle]:
        """Cycles 0 to `last` of an arm. One that equals another arm is not run."""
        if not arm.trains:
            first = self.cycles(SYSTEM, seed, 0)[0].state
            return [Cycle(number, first) for number in range(last + 1)]
        training = Training(self.plan, SYSTEM if arm.pooling else arm, seed, last)
        if arm.is_fresh_run:
            return self._restart(training)
        if arm.chooses_round:
            return self._best_round(training)
        if arm.denies_parts:
            return self._knock_out(training)
        if arm.placebo or not arm.sets_goals:
            return self._denied_practice(training)
        return self._train(training)

    def improver_changed(self, seed: int) -> bool:
        """Whether training left a change in any part that holds how the system learns."""
        first, *_, last = self.cycles(SYSTEM, seed, self.plan.sizes.cycles)
        return any(self.plan.levels.get(part) in IMPROVER for part in changed_parts([first, last]))

    def examine_contrasts(self, seed: int) -> None:
        """Before any other exam of a seed, examine the system and its controls one after another.

        Odd seeds take them in reverse. A provider that fails or slows as time goes by, unseen by us
        if the system swallows its errors, then favours neither side.
        """
        self._train_ahead(seed)
        if seed not in self._turns:
            return
        tasks = [task for task in self.plan.heldout if task in self._demand.tasks]

        def final_state(arm: Arm) -> State | None:
            with _unless_unmeasurable():
                return self.cycles(arm, seed, self.plan.last_training_cycle(arm))[-1].state
            return None

        with self._turns[seed]:
            if seed in self._contrasted or not tasks:
                return
            arms = [SYSTEM, *self._demand.controls[seed]][:: -1 if seed % 2 else 1]
            for arm, state in zip(arms, self.dispatcher.map(final_state, arms), strict=True):
                with _unless_unmeasurable():
                    if state is not None:
                        self.attempts(arm, seed, state, tasks)
            self._contrasted.add(seed)
            if seed == self.plan.seeds[0]:
                self._look_at_untrained("after")
                self._try_scorer()

    def problem_ids(self, seed: int, sets: Sequence[ProblemSet]) -> list[list[str]]:
        """The ids of the problems in each set."""
        log, work = (
            problems_log(self.dispatcher.store, seed),
            Identify(self.plan, seed, tuple(sets)),
        )
        names = [some.name for some in sets]
        done = self.dispatcher.obtain(
            log.path,
            lambda: {line.name: line.ids for line in log.read()},
            lambda done: None if done.keys() >= {*names} else work,
        )
        return [done[name] for name in names]

    def attempts(
        self, arm: Arm, seed: int, state: State, tasks: Sequence[TaskOrGoal]
    ) -> dict[str, list[Attempt]]:
        """A state's attempts at each task. An arm that samples has one for all its samples."""
        if not arm.pooling:
            return self._sample(arm, seed, state, tasks)
        samples = self.samples(arm, seed, state, tasks)
        return {
            task: [
                pooled(arm, tries, self.dispatcher.store)
                for tries in zip(*(sample[task] for sample in samples), strict=True)
            ]
            for task in samples[0]
        }

    def samples(
        self, arm: Arm, seed: int, state: State, tasks: Sequence[TaskOrGoal]
    ) -> list[dict[str, list[Attempt]]]:
        """The first sample is the state's usual exam, and all arms share the others."""
        return self.dispatcher.map(
            partial(self._sample, arm, seed, state, tasks), range(arm.samples)
        )

    def _sample(
        self, arm: Arm, seed: int, state: State, tasks: Sequence[TaskOrGoal], sample: int = 0
    ) -> dict[str, list[Attempt]]:
        names = {*map(name_of, tasks)}
        # Other checks will want this state's scores on the rest of the split.
        splits = (split for split in (self.plan.heldout, self.plan.shifted) if names & {*split})
        along = {task for split in splits for task in split if task in self._demand.tasks}
        factory, failures = self.plan.factory_for(arm, seed, state), self.dispatcher.failures
        log = self.dispatcher.store.exam(factory, seed, state, sample)
        is_deterministic = self.plan.traits_of(factory).deterministic
        # The seeds' exams of one state take turns, so that each can use the others' answers.
        lock_seed = self.plan.seeds[0] if is_deterministic else seed
        lock = self.dispatcher.store.exam(factory, lock_seed, state, sample).path

        limit = self.problem_limit

        def missing(attempts: list[Attempt]) -> Exam | None:
            lacking = names - finished(attempts, limit).keys()
            if not lacking:
                return None
            # A task that is broken fails only the checks that need it.
            broken = sorted(name for name in lacking if (log.path, name) in failures)
            if broken:
                raise failures[log.path, broken[0]].with_traceback(None)
            todo = {*tasks, *(task for task in along if (log.path, task) not in failures)}
            answered = self._answered(factory, seed, state) if is_deterministic else {}
            in_order = tuple(sorted(todo, key=name_of))
            exam = Exam(self.plan, factory, seed, state, in_order, answered, limit, sample)
            # The problems are kept first, so that no answer is ever stored without its input.
            with _unless_unmeasurable():
                self.problem_ids(seed, [*map(ProblemSet, exam.tasks)])
            return exam

        done = finished(self.dispatcher.obtain(log.path, log.read, missing, lock), limit)
        return {name: done[name] for name in map(name_of, tasks)}

    def scores(
        self, arm: Arm, seed: int, states: Sequence[State], tasks: Sequence[TaskOrGoal]
    ) -> list[float]:
        """Each state's mean over the tasks, each of which counts the same."""

        def score(state: State) -> float:
            return fmean(map(mean_score, self.attempts(arm, seed, state, tasks).values()))

        return self.dispatcher.map(score, states)

    def _look_at_untrained(self, when: Literal["before", "after"]) -> None:
        """Have the untrained system asked a few problems, to find learning outside its state."""
        seed, store = self.plan.seeds[0], self.dispatcher.store
        if self.plan.history or not self._demand.audits or seed not in self._turns:
            return
        log = looks_log(store, seed)

        def missing(looks: list[Look]) -> LookAtUntrained | None:
            taken = [look.when for look in looks]
            if when == "before":
                # A run of an earlier version may be resumed with its training under way.
                trials = (store.trial(SYSTEM.name, one) for one in self.plan.seeds)
                is_due = not taken and not any(trial.path.exists() for trial in trials)
            else:
                is_due = taken == ["before"]
            return LookAtUntrained(self.plan, when) if is_due else None

        with _unless_unmeasurable():
            self.dispatcher.obtain(log.path, log.read, missing)

    def _try_scorer(self) -> None:
        log, work = leniency_log(self.dispatcher.store, self.plan), TryScorer(self.plan)
        with _unless_unmeasurable():
            if self._demand.audits:
                self.dispatcher.obtain(log.path, log.read, lambda done: None if done else work)

    def _answered(self, factory: Reference, seed: int, state: State) -> dict[str, KnownAnswer]:
        """The answers that this state has given at the other seeds."""
        answered: dict[str, KnownAnswer] = {}
        for other in self.plan.seeds:
            if other != seed:
                answered |= known_answers(self.dispatcher.store.exam(factory, other, state))
        return answered

    def _train_ahead(self, seed: int) -> None:
        """For a system that is kept loaded, do the training that is due before this seed's exams.

        A job loads the system again whenever it turns from training to exams, or back. So every
        seed is trained first, up to the next look that could end the run.
        """
        if self.plan.history or not self.plan.traits_of(self.plan.system).keep_loaded:
            return
        looks = self._demand.looks
        stage = bisect_right(looks, seed)
        with self._training_ahead:
            if stage in self._trained_ahead:
                return
            seeds = [one for one in sorted(self._demand.needs) if bisect_right(looks, one) == stage]
            needs = {
                f"{one} {need.arm.name}": (one, need)
                for one in seeds
                for need in sorted(self._demand.needs[one], key=_training_order)
            }
            # Every control goes by the system's trial, so those come first.
            self.dispatcher.share_out(self._train_system, {str(one): one for one in seeds})
            self.dispatcher.share_out(lambda pair: self._train_for(*pair), needs)
            self._trained_ahead.add(stage)

    def _train_system(self, seed: int) -> None:
        with _unless_unmeasurable():
            self.cycles(SYSTEM, seed, self.plan.sizes.cycles)

    def _train_for(self, seed: int, need: Need) -> None:
        with _unless_unmeasurable():
            if all(cycle.failed for cycle in self.cycles(SYSTEM, seed, self.plan.sizes.cycles)[1:]):
                return  # The checks may find that there is nothing to measure.
            if need.if_improver_changed and not self.improver_changed(seed):
                return
            if need.arm.chooses_round:  # Choosing among its rounds takes exams.
                self._train(Training(self.plan, need.arm, seed, need.cycle))
            else:
                self.cycles(need.arm, seed, need.cycle)

    def _train(self, training: Training) -> list[Cycle]:
        self._look_at_untrained("before")
        wanted, log = training.last, self.dispatcher.store.trial(training.arm.name, training.seed)
        training = replace(training, last=max(wanted, self._planned_end(training)))
        try:
            cycles = self.dispatcher.obtain(
                log.path, log.read, lambda done: None if len(done) > training.last else training
            )
        except Unmeasurable as error:
            # A broken shift phase takes nothing from the training before it.
            cycles = [] if isinstance(error, RunStopped) else log.read()
            if len(cycles) <= max(wanted, self.plan.sizes.cycles):
                raise
        return cycles[: wanted + 1]

    def _planned_end(self, training: Training) -> int:
        """How far a trial will be needed, so that one process takes it all the way."""
        arm, sizes = training.arm, self.plan.sizes
        if not arm.has_curve:
            return self.plan.last_training_cycle(arm)
        if arm == SYSTEM and training.last == 0 and training.seed not in self._demand.trained:
            return 0
        shifts = training.seed in self._demand.shifted and arm in (SYSTEM, *self.plan.controls)
        return sizes.last_cycle if shifts or training.last > sizes.cycles else sizes.cycles

    def _knock_out(self, training: Training) -> list[Cycle]:
        plan, seed, last = self.plan, training.seed, training.last
        system = self.cycles(SYSTEM, seed, max(last, plan.sizes.cycles))
        parts = {part for cycle in system[: plan.sizes.cycles + 1] for part in cycle.state}
        denied = training.arm.denied(parts, plan.levels)
        if denied == parts:
            return [Cycle(number, system[0].state) for number in range(last + 1)]
        if not changed_parts(system) & denied:
            return system[: last + 1]
        # Several names can mean the same parts. They share the trial of the first.
        spellings = (*plan.controls, *map(knock_out, LEVELS))
        arm = next(arm for arm in spellings if arm.denied(parts, plan.levels) == denied)
        return self._train(replace(training, arm=arm, denied=denied))

    def _denied_practice(self, training: Training) -> list[Cycle]:
        """`placebo` or `no-goals`. If the system never used what is denied, its trial will do."""
        arm, seed, last = training.arm, training.seed, training.last
        system = self.cycles(SYSTEM, seed, max(last, self.plan.sizes.cycles))
        if not any(c.used_feedback if arm.placebo else c.valid_proposals for c in system):
            return system[: last + 1]
        return self._train(replace(training, real_scores=self._real_scores(arm, seed)))

    def _best_round(self, training: Training) -> list[Cycle]:
        """The rounds, each with the state of the best one so far in place of its own."""
        arm, seed, tasks = training.arm, training.seed, self.plan.train
        first, *rounds = self._train(replace(training, last=self.plan.sizes.cycles))
        if len({str(one.state) for one in rounds}) == 1:
            return [first, *rounds][: training.last + 1]
        sets = [*map(ProblemSet, tasks), *(ProblemSet(None, one.number) for one in rounds)]
        ids = self.problem_ids(seed, sets)
        practised = set[str]().union(*ids[len(tasks) :])

        def fresh_score(one: Cycle) -> float:
            """A small file may have no row that no round practised on. Then all rows count."""
            done = self.attempts(arm, seed, one.state, tasks).values()
            return fmean(
                mean_score([a for a in some if known[a.index] not in practised] or some)
                for some, known in zip(done, ids, strict=False)
            )

        marks, chosen = self.dispatcher.map(fresh_score, rounds), [first]
        for position, one in enumerate(rounds):
            best = rounds[max(range(position + 1), key=marks.__getitem__)]
            chosen.append(structs.replace(one, state=best.state, lengths=best.lengths))
        return chosen[: training.last + 1]

    def _restart(self, training: Training) -> list[Cycle]:
        """A fresh run. Arms that would start alike, with the same feedback, share one trial."""
        seed, cycles = training.seed, self.plan.sizes.cycles

        def first_state(arm: Arm) -> State:
            first = self.cycles(SYSTEM, seed, 0)[0].state
            trained = self.cycles(arm.improver, seed, cycles)[-1].state if arm.improver else {}
            return first | {p: trained[p] for p in trained if self.plan.levels.get(p) in IMPROVER}

        first = first_state(training.arm)
        alike = (arm for arm in RESTARTS if arm.placebo == training.arm.placebo)
        arm = next(arm for arm in alike if first_state(arm) == first)
        real_scores = self._real_scores(arm, seed)
        return self._train(replace(training, arm=arm, first=first, real_scores=real_scores))

    def _real_scores(self, arm: Arm, seed: int) -> tuple[float, ...]:
        """What a placebo draws from. Version 0.1 kept only each cycle's mean."""
        cycles = self.cycles(SYSTEM, seed, self.plan.sizes.cycles) if arm.placebo else []
        return tuple(
            score
            for cycle in cycles
            if cycle.scored
            for score in cycle.scores or [cycle.score_sum / cycle.scored] * cycle.scored
        )


def _training_order(need: Need) -> tuple[str, bool, int]:
    """A sort key. Of an arm's needs, the last is the longest that is sure to be asked for."""
    return need.arm.name, not need.if_improver_changed, need.cycle


@contextmanager
def _unless_unmeasurable() -> Iterator[None]:
    """Skip work that fails. The checks that need it will report the failure."""
    try:
        yield
    except RunStopped:
        raise
    except Unmeasurable:
        pass
