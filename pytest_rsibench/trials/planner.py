"""Which trials and exams a question needs, and which it can share with another.

A `TrialData` asks the planner for cycles and scores. The planner asks the dispatcher for whatever
the store lacks. It runs in the caller's process, in any number of threads, and decides no order:
`trials.exam_order` does that.
"""

from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from statistics import fmean

from msgspec import structs

from pytest_rsibench.common.failures import RunStopped, Unmeasurable
from pytest_rsibench.dispatch.dispatcher import Dispatcher
from pytest_rsibench.job.exam import (
    ASKED_AGAIN,
    Exam,
    Side,
    TaskOrGoal,
    finished,
    mean_score,
    name_of,
)
from pytest_rsibench.job.identify import Identify, ProblemSet, problems_log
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
from pytest_rsibench.sandbox.call_costs import total_cost
from pytest_rsibench.store.answers import Readable, readable_answer
from pytest_rsibench.store.entries import Attempt, Cost, Cycle, State, changed_parts
from pytest_rsibench.store.store import Store
from pytest_rsibench.trials.forecast import Need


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
    has_gates: bool = False
    for_claims: Mapping[int, Collection[Arm]] = field(default_factory=dict)
    """For each seed, the arms that a claim or a contrast needs. Only they take the whole exam."""


class Planner:
    def __init__(self, plan: Plan, dispatcher: Dispatcher, demand: Demand) -> None:
        self.plan, self.dispatcher, self._demand = plan, dispatcher, demand

    def cycles(self, arm: Arm, seed: int, last: int) -> list[Cycle]:
        """Cycles 0 to `last` of an arm. One that equals another arm is not run."""
        if not arm.trains:
            state = self.cycles(SYSTEM, seed, arm.stays_at)[-1].state
            return [Cycle(number, state) for number in range(last + 1)]
        given = self.plan.kind.given_states(seed)
        if given:
            return [Cycle(number, state) for number, state in enumerate(given[: last + 1])]
        training = Training(self.plan, SYSTEM if arm.pooling else arm, seed, last)
        if arm.is_fresh_run:
            return self._restart(training)
        if arm.chooses_round:
            return self._best_round(training)
        if arm.denies_parts:
            return self._knock_out(training)
        if arm.placebo or arm.silent or not arm.sets_goals:
            return self._denied_practice(training)
        return self._train(training)

    def train(self, arm: Arm, seed: int, last: int) -> None:
        """Do an arm's training and no exam, which choosing among separate rounds would take."""
        if arm.chooses_round:
            self._train(Training(self.plan, arm, seed, last))
        else:
            self.cycles(arm, seed, last)

    def improver_changed(self, seed: int) -> bool:
        """Whether training left a change in any part that holds how the system learns."""
        first, *_, last = self.cycles(SYSTEM, seed, self.plan.sizes.cycles)
        return any(self.plan.levels.get(part) in IMPROVER for part in changed_parts([first, last]))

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
        self,
        arm: Arm,
        seed: int,
        state: State,
        tasks: Sequence[TaskOrGoal],
        limit: int | None = None,
    ) -> dict[str, list[Attempt]]:
        """A state's attempts at each task, or at its first `limit` problems.

        An arm that samples has one attempt for all its samples.
        """
        if not arm.pooling:
            return self._sample(arm, seed, state, tasks, limit)
        samples = self.samples(arm, seed, state, tasks, limit)
        attempts = {}
        for task in samples[0]:
            by_problem = zip(*(sample[task] for sample in samples), strict=True)
            attempts[task] = [_pooled(arm, tries, self.dispatcher.store) for tries in by_problem]
        return attempts

    def samples(
        self, arm: Arm, seed: int, state: State, tasks: Sequence[TaskOrGoal], limit: int | None
    ) -> list[dict[str, list[Attempt]]]:
        """The first sample is the state's usual exam, and all arms share the others."""
        return self.dispatcher.map(
            partial(self._sample, arm, seed, state, tasks, limit), range(arm.samples)
        )

    def examine_together(
        self,
        seed: int,
        states: Sequence[tuple[Arm, State]],
        tasks: Sequence[TaskOrGoal],
        limit: int | None,
    ) -> None:
        """Have these states examined side by side, on whichever problems they have not yet met."""
        sides = [Side(self.plan.factory_for(arm, seed, state), state) for arm, state in states]
        # Arms that reach the same state share one side.
        distinct = {side.attempts(self.dispatcher.store, seed).path: side for side in sides}
        self._examine(seed, list(distinct.values()), tasks, limit)

    def ask_again(
        self, arm: Arm, seed: int, state: State, problems: Collection[tuple[str, int]]
    ) -> None:
        """Have a deterministic system answer these problems once more, into a log of their own."""
        self.ask_together(arm, seed, [state], problems, ASKED_AGAIN)

    def ask_together(
        self,
        arm: Arm,
        seed: int,
        states: Sequence[State],
        problems: Collection[tuple[str, int]],
        sample: int,
    ) -> None:
        """Have these states answer only these problems, side by side, as a further sample."""
        sides = tuple(Side(self.plan.factory_for(arm, seed, one), one, sample) for one in states)
        logs = [side.attempts(self.dispatcher.store, seed) for side in sides]
        tasks = tuple(sorted({task for task, _ in problems}))
        exam = Exam(self.plan, seed, sides, tasks, only=frozenset(problems))

        def answered() -> list[set[tuple[str, int]]]:
            return [{attempt.key for attempt in log.read()} for log in logs]

        def missing(done: list[set[tuple[str, int]]]) -> Exam | None:
            return None if all(keys.issuperset(problems) for keys in done) else exam

        paths = tuple(log.path for log in logs)
        self.dispatcher.obtain(paths, answered, missing, locks=paths)

    @property
    def wanted_tasks(self) -> list[str]:
        """The held-out tasks that the selected checks examine."""
        return [task for task in self.plan.heldout if task in self._demand.tasks]

    def _sample(
        self,
        arm: Arm,
        seed: int,
        state: State,
        tasks: Sequence[TaskOrGoal],
        limit: int | None,
        sample: int = 0,
    ) -> dict[str, list[Attempt]]:
        side = Side(self.plan.factory_for(arm, seed, state), state, sample)
        [done] = self._examine(seed, [side], tasks, limit)
        return {name: done[name] for name in map(name_of, tasks)}

    def _examine(
        self, seed: int, sides: Sequence[Side], tasks: Sequence[TaskOrGoal], limit: int | None
    ) -> list[dict[str, list[Attempt]]]:
        """For each side, its attempts at these tasks and at any others that it has finished."""
        store, failures = self.dispatcher.store, self.dispatcher.failures
        logs = [side.attempts(store, seed) for side in sides]
        names = sorted(map(name_of, tasks))

        def missing(done: list[dict[str, list[Attempt]]]) -> Exam | None:
            lacking = []
            for side, log, finished_tasks in zip(sides, logs, done, strict=True):
                steps = [(log.path, name) for name in names if name not in finished_tasks]
                # A task that is broken fails only the checks that need it.
                for step in steps:
                    if step in failures:
                        raise failures[step].with_traceback(None)
                if steps:
                    lacking.append(replace(side, answered=self._answered(side, seed)))
            if not lacking:
                return None
            todo = set(tasks)
            for task in self._rest_of_split(names):
                if not any((log.path, task) in failures for log in logs):
                    todo.add(task)
            exam = Exam(self.plan, seed, tuple(lacking), tuple(sorted(todo, key=name_of)), limit)
            # The problems are kept first, so that no answer is ever stored without its input.
            with unless_unmeasurable():
                self.problem_ids(seed, [*map(ProblemSet, exam.tasks)])
            return exam

        return self.dispatcher.obtain(
            (*(log.path for log in logs), limit),
            lambda: [finished(log.read(), limit) for log in logs],
            missing,
            locks=[self._lock_of(side, seed) for side in sides],
        )

    def _rest_of_split(self, names: Collection[str]) -> set[str]:
        """The tasks of the same split that other checks will want a state's scores on."""
        splits = (set(self.plan.heldout), set(self.plan.shifted))
        return set().union(*(split for split in splits if split & set(names))) & self._demand.tasks

    def _lock_of(self, side: Side, seed: int) -> Path:
        # The seeds' exams of one deterministic state wait for one another, to share answers.
        if self.plan.traits_of(side.factory).deterministic:
            seed = self.plan.seeds[0]
        return side.attempts(self.dispatcher.store, seed).path

    def _answered(self, side: Side, seed: int) -> dict[str, KnownAnswer]:
        """The answers that this state has given at the other seeds, if it is deterministic."""
        answered: dict[str, KnownAnswer] = {}
        if self.plan.traits_of(side.factory).deterministic:
            for other in self.plan.seeds:
                if other != seed:
                    answered |= known_answers(side.attempts(self.dispatcher.store, other))
        return answered

    def _train(self, training: Training) -> list[Cycle]:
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
        """An arm that is denied feedback or goals. If the system used none, its trial will do."""
        arm, seed, last = training.arm, training.seed, training.last
        system = self.cycles(SYSTEM, seed, max(last, self.plan.sizes.cycles))
        if not any(c.used_feedback if arm.sets_goals else c.valid_proposals for c in system):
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


@contextmanager
def unless_unmeasurable() -> Iterator[None]:
    """Skip work that fails. The checks that need it will report the failure."""
    try:
        yield
    except RunStopped:
        raise
    except Unmeasurable:
        pass


def _pooled(arm: Arm, samples: Sequence[Attempt], store: Store) -> Attempt:
    """One attempt made of several samples of a problem, for the controls `vote:K` and `pass:K`."""
    if arm.pooling == "pass":
        chosen = max(samples, key=lambda sample: sample.score)
    else:
        chosen = _commonest(samples, store)
    cost = total_cost(Cost(sample.tokens, sample.usd) for sample in samples)
    chosen = structs.replace(chosen, tokens=cost.tokens, usd=cost.usd)
    # A sample that crashed might have been right, so no gain may count over such a problem.
    crash = next((sample for sample in samples if sample.crashed), None)
    return structs.replace(chosen, faults=crash.faults) if crash and chosen.score < 1 else chosen


def _commonest(samples: Sequence[Attempt], store: Store) -> Attempt:
    """A reply in which no answer can be read has no vote. A tie goes to the earliest."""
    answers = [_as_read(sample, store) for sample in samples]
    votes = Counter(answer for answer in answers if answer is not None)
    return samples[answers.index(votes.most_common(1)[0][0])] if votes else samples[0]


def _as_read(attempt: Attempt, store: Store) -> Hashable:
    if attempt.failed or attempt.answer is None:
        return None
    if attempt.reading != "":
        return attempt.reading
    answer = readable_answer(store, attempt, Readable())
    if not isinstance(answer, str):
        return attempt.answer.blob or attempt.answer.data
    # With its score, so that answers which the scorer tells apart are never counted together.
    return " ".join(answer.casefold().split()).rstrip("."), attempt.score
