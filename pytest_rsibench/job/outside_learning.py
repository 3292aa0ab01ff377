"""Finds learning that lies outside the state, such as in a memory library's default store.

The untrained system is asked a few training problems twice before any training, and again in
another process after some. It has learned outside its state if a problem had the same score both
times, and then never has it again in many tries. A model that only samples soon repeats its score.

A run does this in a job, as two pieces of work, and `check` within its inspection.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from pytest_rsibench.common.failures import BrokenSuite, LastingOutage
from pytest_rsibench.contract.suite import is_interactive
from pytest_rsibench.job.asking import Answers, ask_singly, count_differences
from pytest_rsibench.job.main import Job, LoggedWork
from pytest_rsibench.job.remote_system import SandboxedSystem
from pytest_rsibench.job.retry import Retrier
from pytest_rsibench.plan.plan import Plan
from pytest_rsibench.problems.curriculum import Batch, Curriculum
from pytest_rsibench.problems.drawing import DrawnProblem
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


class Look(Struct):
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


def looks_log(store: Store, seed: int) -> Log[Look]:
    return store.log("untrained", seed, Look)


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

    def before(self, system: SandboxedSystem) -> Look:
        first = self._ask(system, self._problems, self._seed)
        # With the same seed, a model that samples by it repeats itself. A deterministic one must
        # repeat itself with any.
        second = self._ask(system, self._problems, self._seed + self._is_deterministic)
        pairs = zip(self._scores(first), self._scores(second), strict=True)
        steady = [one if one == other else None for one, other in pairs]
        varies = self._is_deterministic and count_differences(first, second) > 0
        return Look("before", self.solves, steady, varies)

    def after(self, system: SandboxedSystem, before: Scores) -> Look:
        if all(score is None for score in before):
            return Look("after")
        now = self._scores(self._ask(system, self._problems, self._seed))
        changed = [
            i for i, score in enumerate(before) if score is not None and now[i] not in (score, None)
        ]
        has_learned = any(self._never_again(system, i, before[i]) for i in changed)
        return Look("after", self.solves, has_learned=has_learned)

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
class LookAtUntrained(LoggedWork):
    """It gives no score, so whatever goes wrong in it only means that there is no evidence."""

    phase = "exams"

    plan: Plan
    when: Literal["before", "after"]

    def log(self, store: Store) -> Path:
        return looks_log(store, self.plan.seeds[0]).path

    def needs(self, store: Store) -> list[Path]:
        return [self.log(store)]

    def run(self, job: Job, store: Store) -> None:
        plan, seed = self.plan, self.plan.seeds[0]
        log = looks_log(store, seed)
        log.drop_partial_line()
        limits = replace(plan.limits, retry_for=min(plan.limits.retry_for, _PATIENCE))
        retrier = Retrier(limits, store, log.path)

        def make_call(call: Callable[[], Any]) -> Any:
            job.costs.check(limits.caps)
            return retrier.call("the untrained system", call)

        examiner = Examiner(plan, job.curriculum(plan, seed), make_call)
        is_kept = plan.traits_of(plan.system).keep_loaded
        look = None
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
                    look = examiner.before(system)
                else:
                    look = examiner.after(system, log.read()[0].scores)
            finally:
                system.release()
        log.append(look or Look(self.when, examiner.solves))
