"""The few calls that the audits need for themselves. A job makes them, in a run and in `check`.

One probe finds learning that lies outside the state, such as in a memory library's default store.
The untrained system is asked a few training problems twice before any training, and again in
another process after some. It has learned outside its state if a problem had the same score both
times, and then never has it again in many tries. A model that only samples soon repeats its score.

The other probe finds a scorer that gives credit for no answer at all. It calls no system.
"""

import pickle
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from pytest_rsibench.common import plain_data
from pytest_rsibench.common.failures import BrokenSuite, LastingOutage
from pytest_rsibench.common.outages import Outage
from pytest_rsibench.contract import Suite, Task
from pytest_rsibench.contract.suite import is_interactive
from pytest_rsibench.dispatch.dispatcher import Dispatcher
from pytest_rsibench.job.asking import Answers, ask_singly, count_differences
from pytest_rsibench.job.main import Job, LoggedWork
from pytest_rsibench.job.remote_system import SandboxedSystem
from pytest_rsibench.job.retry import Retrier
from pytest_rsibench.plan.arms import SYSTEM
from pytest_rsibench.plan.plan import Plan
from pytest_rsibench.problems.curriculum import Batch, Curriculum
from pytest_rsibench.problems.drawing import DrawnProblem, draw, first_seeds
from pytest_rsibench.sandbox.sandbox import Faulted
from pytest_rsibench.store.store import Log, Store

PROBLEMS = 3
USUAL_SOLVES = 3 * PROBLEMS
_CONFIRMATIONS = 24
"""Sampling gives one score twice, and then not in 25 tries, at most 0.1% of the time."""

LEARNS_OUTSIDE = (
    "The untrained system scored otherwise once another process had trained. So it learns outside "
    "its state, as in a memory library's default store, which leaks between seeds and arms. Keep "
    "that store in workdir, and return its Path from get_state()."
)
_PATIENCE = 30.0
"""Seconds to wait in an outage. No score depends on these calls, so no run should wait for long."""

MakeCall = Callable[[Callable[[], Any]], Any]
Scores = list[float | None]
"""A score for each problem, or None where it has no score or its score varies."""

_MOST_TASKS = 2
"""A scorer may be a paid judge, so it is tried on few."""
_DRAWS = 8
_SCORER_PROBLEMS = 3
_CREDIT = 0.5


class UntrainedScores(Struct):
    """What the untrained system did before training, or after it."""

    when: Literal["before", "after"]
    solves: int = 0
    scores: Scores = []
    varies: bool = False
    """Whether a system that declares itself deterministic gave two answers to one problem."""
    has_learned: bool = False

    @property
    def key(self) -> str:
        return self.when


def untrained_log(store: Store, seed: int) -> Log[UntrainedScores]:
    return store.log("untrained", seed, UntrainedScores)


class Examiner:
    """Asks an untrained system the problems that training offers first."""

    def __init__(
        self, plan: Plan, curriculum: Curriculum, make_call: MakeCall = lambda call: call()
    ) -> None:
        self._seed, self._retry_on, self._make_call = plan.seeds[0], plan.limits.retry_on, make_call
        self._is_deterministic = plan.traits_of(plan.system).deterministic
        # An oracle or an episode may be used up by the first try.
        batch = curriculum.batch(Batch(1))
        self._problems = [one for one in batch if not is_interactive(one.task)][:PROBLEMS]
        self.solves = 0

    def before(self, system: SandboxedSystem) -> UntrainedScores:
        first = self._ask(system, self._problems, self._seed)
        # With the same seed, a model that samples by it repeats itself. A deterministic one must
        # repeat itself with any.
        second = self._ask(system, self._problems, self._seed + self._is_deterministic)
        pairs = zip(self._scores(first), self._scores(second), strict=True)
        steady = [one if one == other else None for one, other in pairs]
        varies = self._is_deterministic and count_differences(first, second) > 0
        return UntrainedScores("before", self.solves, steady, varies)

    def after(self, system: SandboxedSystem, before: Scores) -> UntrainedScores:
        if all(score is None for score in before):
            return UntrainedScores("after")
        now = self._scores(self._ask(system, self._problems, self._seed))
        changed = [
            i for i, score in enumerate(before) if score is not None and now[i] not in (score, None)
        ]
        has_learned = any(self._never_again(system, i, before[i]) for i in changed)
        return UntrainedScores("after", self.solves, has_learned=has_learned)

    def _never_again(self, system: SandboxedSystem, index: int, score: float | None) -> bool:
        problem = self._problems[index]
        for _ in range(_CONFIRMATIONS):
            [answer] = self._ask(system, [problem], self._seed, first_index=index)
            if self._score(problem, answer) in (score, None):
                return False
        return True

    def _ask(
        self,
        system: SandboxedSystem,
        problems: Sequence[DrawnProblem],
        seed: int,
        first_index: int = 0,
    ) -> Answers:
        answers: Answers = []
        for index, problem in enumerate(problems, first_index):
            answers += self._make_call(partial(ask_singly, system, [problem], seed, index))
            self.solves += 1
        return answers

    def _scores(self, answers: Answers) -> Scores:
        return [self._score(*pair) for pair in zip(self._problems, answers, strict=True)]

    def _score(self, problem: DrawnProblem, answer: object) -> float | None:
        if not isinstance(answer, bytes):
            return None
        score: float = self._make_call(partial(problem.score, answer, self._retry_on)).score
        return score


@dataclass(frozen=True)
class AskUntrained(LoggedWork):
    """It gives no score, so whatever goes wrong in it only means that there is no evidence."""

    phase = "exams"

    plan: Plan
    when: Literal["before", "after"]

    def log(self, store: Store) -> Path:
        return untrained_log(store, self.plan.seeds[0]).path

    def needs(self, store: Store) -> list[Path]:
        return [self.log(store)]

    def run(self, job: Job, store: Store) -> None:
        plan, seed = self.plan, self.plan.seeds[0]
        log = untrained_log(store, seed)
        log.drop_partial_line()
        limits = replace(plan.limits, retry_for=min(plan.limits.retry_for, _PATIENCE))
        retrier = Retrier(limits, store, log.path)

        def make_call(call: Callable[[], Any]) -> Any:
            job.costs.check(limits.caps)
            return retrier.call("the untrained system", call)

        examiner = Examiner(plan, job.curriculum(plan, seed), make_call)
        is_kept = plan.traits_of(plan.system).keep_loaded
        found = None
        with suppress(Faulted, LastingOutage, BrokenSuite):
            system = make_call(
                lambda: SandboxedSystem(
                    job,
                    plan.system,
                    plan.limits,
                    seed,
                    store,
                    keep_for="exams" if is_kept else None,
                )
            )
            try:
                if self.when == "before":
                    found = examiner.before(system)
                else:
                    found = examiner.after(system, log.read()[0].scores)
            finally:
                system.release()
        log.append(found or UntrainedScores(self.when, examiner.solves))


class Leniency(Struct):
    found: str
    fault: str = ""
    """Why the scorer's scores would mean nothing, and the remedy."""


def leniency_log(store: Store, plan: Plan) -> Log[Leniency]:
    return store.log("scorer", plan.seeds[0], Leniency)


@dataclass(frozen=True)
class TryScorer(LoggedWork):
    phase = "exams"

    plan: Plan

    def log(self, store: Store) -> Path:
        return leniency_log(store, self.plan).path

    def needs(self, store: Store) -> list[Path]:
        return [self.log(store)]

    def run(self, job: Job, store: Store) -> None:
        plan, log = self.plan, leniency_log(store, self.plan)
        log.drop_partial_line()
        suite = job.curriculum(plan, plan.seeds[0]).suite
        log.append(Leniency(leniency(suite, lambda: job.costs.check(plan.limits.caps))))


def leniency(suite: Suite, check_caps: Callable[[], None] = lambda: None) -> str:
    """A sentence on what gets credit that should not. Empty if nothing does."""
    for task in list(suite.heldout)[:_MOST_TASKS]:
        with suppress(BrokenSuite, Outage):  # The exams report these.
            what = _credited(task, check_caps)
            if what:
                return (
                    f"The scorer of task {task.name!r} gives credit to {what}, so a system can "
                    "gain without answering. Make it stricter, as the scorer `answer` is."
                )
    return ""


def _credited(task: Task, check_caps: Callable[[], None]) -> str | None:
    """One problem can give credit by chance, so it takes all of a few with different answers."""
    if is_interactive(task) or getattr(task, "_has_folders", False):
        return None
    drawn = (draw(task, seed) for seed in first_seeds(task, _DRAWS))
    by_answer = {str(problem.expected): problem for problem in drawn if _is_in_words(problem)}
    if len(by_answer) < 2:
        return None
    replies: dict[str, Callable[[DrawnProblem], object]] = {
        "an empty answer": lambda problem: "",
        "the input itself": lambda problem: str(pickle.loads(problem.input)),
        "a list of every likely answer": lambda problem: _listing(problem, by_answer),
    }

    def gets_credit(problem: DrawnProblem, reply: object) -> bool:
        check_caps()
        return problem.score(plain_data.pack(reply)).score >= _CREDIT

    problems = list(by_answer.values())[:_SCORER_PROBLEMS]
    for what, reply_to in replies.items():
        if all(gets_credit(problem, reply_to(problem)) for problem in problems):
            return what
    return None


def _listing(problem: DrawnProblem, answers: Iterable[str]) -> str:
    """An input that holds its answer may hold the other options too, which are as likely."""
    given = str(pickle.loads(problem.input))
    if str(problem.expected) in given:
        return ", ".join([given, *answers])
    return ", ".join(answers)


def _is_in_words(problem: DrawnProblem) -> bool:
    """Whether a system could be expected to answer it in text."""
    if isinstance(problem.expected, str):
        return True
    is_scalar = isinstance(problem.expected, int | float | list)
    return is_scalar and isinstance(pickle.loads(problem.input), str)


def scorer_fault(plan: Plan, store: Store) -> str:
    """Why the scorer voids the run, and the remedy. It is empty if the scorer does not."""
    return "".join(line.fault for line in leniency_log(store, plan).read())


class Probes:
    """Has each probe made once in a run. `trials.exam_order` says when, in the main process."""

    def __init__(self, plan: Plan, dispatcher: Dispatcher) -> None:
        self._plan, self._dispatcher = plan, dispatcher
        self._untrained = untrained_log(dispatcher.store, plan.seeds[0])

    def before_training(self) -> None:
        def missing(done: list[UntrainedScores]) -> AskUntrained | None:
            # A run of an earlier version may be resumed with its training under way.
            trials = (self._dispatcher.store.trial(SYSTEM.name, one) for one in self._plan.seeds)
            if done or any(trial.path.exists() for trial in trials):
                return None
            return AskUntrained(self._plan, "before")

        if self._plan.kind.trains:
            self._dispatcher.obtain(self._untrained.path, self._untrained.read, missing)

    def after_training(self) -> None:
        def missing(done: list[UntrainedScores]) -> AskUntrained | None:
            is_due = [line.when for line in done] == ["before"]
            return AskUntrained(self._plan, "after") if is_due else None

        self._dispatcher.obtain(self._untrained.path, self._untrained.read, missing)

    def have_found_fault(self) -> bool:
        """Whether a probe has shown the run to be void, so that no further call is worth making."""
        tries = leniency_log(self._dispatcher.store, self._plan).read()
        has_learned = any(line.has_learned for line in self._untrained.read())
        return has_learned or any(line.fault for line in tries)

    def try_scorer(self) -> None:
        log = leniency_log(self._dispatcher.store, self._plan)
        work = TryScorer(self._plan)
        self._dispatcher.obtain(log.path, log.read, lambda done: None if done else work)
