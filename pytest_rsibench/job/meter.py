"""Answers the system's calls to `practice` and to a problem, and enforces their budgets.

It runs in a job. Training and exams pass a meter to the sandbox, which calls it with each request
that arrives from the system's process. The meters of the controls offer the same training problems
as the system's and, but for `silent`, charge the same units.
"""

import random
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from pytest_rsibench.common import plain_data
from pytest_rsibench.common.failures import headline
from pytest_rsibench.common.outages import outage_behind
from pytest_rsibench.contract import BudgetExhausted
from pytest_rsibench.contract.suite import has_episodes, has_harbor_trials, has_oracle
from pytest_rsibench.contract.system import REVEALING
from pytest_rsibench.job.harbor_trials import Report, TrialRunner
from pytest_rsibench.job.retry import Retrier, score_patiently
from pytest_rsibench.plan.limits import Limits
from pytest_rsibench.problems.curriculum import Batch, Curriculum
from pytest_rsibench.problems.drawing import SHAPE_ERRORS, DrawnProblem, Judgement, suites_fault
from pytest_rsibench.problems.episode import BadAction, Episode, Step
from pytest_rsibench.problems.identity import content_id
from pytest_rsibench.sandbox.messages import Reply, SystemRequest
from pytest_rsibench.sandbox.system_host import Offer, Ticket
from pytest_rsibench.store.entries import Cycle, Goal
from pytest_rsibench.store.store import Store

_NO_RETRIES = Retrier(Limits(retry_for=0))


class _Refused(Exception):
    """Carries an error that is to be raised in the system's process."""


class _Handler:
    """Dispatches each request from the system to the method of the same name.

    An outage of the scorer or the oracle is waited out here, so the system never sees it.
    """

    def __init__(self, retrier: Retrier, runner: TrialRunner | None) -> None:
        self._retrier, self._runner = retrier, runner
        self._episodes: dict[Ticket | None, Episode] = {}

    def __call__(self, request: SystemRequest) -> Reply:
        try:
            return Reply(getattr(self, request.name)(*request.args))
        except plain_data.NotPlain as error:
            return Reply(None, error)
        except _Refused as refusal:
            return Reply(None, refusal.args[0])

    def step(self, ticket: Ticket | None, packed: bytes) -> Step:
        episode = self._episodes.get(ticket)
        if episode is None or episode.is_over:
            raise _Refused(
                RuntimeError("This problem has no episode under way. Call reset() first.")
            )
        action = self._action(episode, plain_data.unpack(packed))
        try:
            return self._retrier.call("the environment", lambda: episode.step(action))
        except BadAction as error:
            raise _Refused(ValueError(str(error))) from None

    def close_episodes(self) -> None:
        """Close the environments that the system has left open."""
        for episode in self._episodes.values():
            episode.abandon()

    def _start_episode(self, ticket: Ticket | None, problem: DrawnProblem) -> object:
        start = partial(Episode, problem, self._retrier.retry_on)
        episode = self._retrier.call("the environment", start)
        self._episodes[ticket] = episode
        return episode.first

    def _action(self, episode: Episode, chosen: object) -> object:
        return chosen

    def _check_episodes(self, problem: DrawnProblem) -> None:
        if not has_episodes(problem.task):
            raise _Refused(
                RuntimeError("This problem's task is no environment: it has no episodes.")
            )

    def _trial_of(self, problem: DrawnProblem) -> tuple[TrialRunner, Path]:
        """What runs this system's Harbor trials, and the folder of the problem's task."""
        if self._runner is None or not has_harbor_trials(problem.task):
            raise _Refused(RuntimeError("A trial takes harbor(...) and a folder of Harbor tasks."))
        return self._runner, problem.task._harbor_folder(problem.expected)  # type: ignore[attr-defined]

    def _check_queries(self, problem: DrawnProblem, asked: int) -> None:
        if not has_oracle(problem.task):
            raise _Refused(RuntimeError("This problem's task has no oracle: it lacks query()."))
        most = problem.task.queries  # type: ignore[attr-defined]
        if asked >= most:
            raise _Refused(BudgetExhausted(f"This problem's {most} queries are used up."))

    def _consult(self, problem: DrawnProblem, packed: bytes) -> object:
        return self._retrier.call("the oracle", lambda: self._ask_oracle(problem, packed))

    def _ask_oracle(self, problem: DrawnProblem, packed: bytes) -> object:
        x = plain_data.unpack(packed)
        with suites_fault(f"query() of task {problem.task.name!r}"):
            try:
                return problem.task.query(x, problem.expected)  # type: ignore[attr-defined]
            except Exception as error:
                outage = outage_behind(error, self._retrier.retry_on)
                if not outage and not isinstance(error, SHAPE_ERRORS):
                    raise
                rejection = headline(error)
        raise outage or _Refused(ValueError(f"The oracle rejected the query: {rejection}"))


class ExamMeter(_Handler):
    """Answers queries to one exam problem's oracle, or plays its one episode."""

    def __init__(
        self,
        problem: DrawnProblem,
        retrier: Retrier = _NO_RETRIES,
        runner: TrialRunner | None = None,
    ) -> None:
        super().__init__(retrier, runner)
        self._report: Report | None = None
        self._problem = problem
        self._asked = 0
        self._drawn_as = content_id(problem)

    @property
    def altered(self) -> bool:
        """Whether queries changed the expected answer, as they do if that is a simulator."""
        return self._asked > 0 and content_id(self._problem) != self._drawn_as

    def query(self, ticket: Ticket | None, packed: bytes) -> object:
        if ticket is not None:
            raise _Refused(RuntimeError("A training problem cannot be queried in an exam."))
        self._check_queries(self._problem, self._asked)
        self._asked += 1
        return self._consult(self._problem, packed)

    def reset(self, ticket: Ticket | None) -> object:
        if ticket is not None:
            raise _Refused(RuntimeError("A training problem cannot be played in an exam."))
        self._check_episodes(self._problem)
        if self._episodes:
            raise _Refused(BudgetExhausted("An exam's episode is played once, and cannot restart."))
        return self._start_episode(None, self._problem)

    def trial(self, ticket: Ticket | None, state: bytes) -> Report:
        """Run the problem's Harbor trial. The system declares its cost, and raises its outage."""
        runner, folder = self._trial_of(self._problem)
        self._report = runner.run(folder, state)
        return self._report

    def answer(self, given: bytes) -> bytes:
        """What is to be scored: an episode's return, a Harbor trial's report, or else `given`."""
        if has_harbor_trials(self._problem.task):
            return plain_data.pack(self._report)
        if not has_episodes(self._problem.task):
            return given
        episode = self._episodes.get(None)
        if episode is None:
            return plain_data.pack(None)
        episode.close()
        return plain_data.pack(episode.total)


class PracticeMeter(_Handler):
    """Answers one cycle's `practice` calls, and records what they spent in `cycle`."""

    def __init__(
        self,
        curriculum: Curriculum,
        store: Store,
        cycle: Cycle,
        asked: Counter[Ticket],
        retrier: Retrier = _NO_RETRIES,
        runner: TrialRunner | None = None,
    ) -> None:
        self._curriculum, self._store, self._cycle, self._asked = curriculum, store, cycle, asked
        super().__init__(retrier, runner)
        self._offered: dict[Batch, list[DrawnProblem]] = {}
        self._asked_here: Counter[Ticket] = Counter()
        self.scores: list[float] = []

    def __call__(self, request: SystemRequest) -> Reply:
        reply = super().__call__(request)
        reply.remaining = self.remaining()
        return reply

    def refund_queries(self) -> None:
        """Give back this cycle's queries, since it is to start again."""
        self._asked.subtract(self._asked_here)

    def offer(self, batch: Batch) -> list[Offer]:
        if batch not in self._offered:
            self._offered[batch] = self._curriculum.batch(batch)
            self._cycle.problems += len(self._offered[batch])
        return [((*batch, i), drawn.input) for i, drawn in enumerate(self._offered[batch])]

    def reset(self, ticket: Ticket) -> object:
        problem = self._problem(ticket)
        self._check_episodes(problem)
        self._charge()
        earlier = self._episodes.get(ticket)
        if earlier:
            earlier.close()
        return self._start_episode(ticket, problem)

    def score(self, ticket: Ticket, packed: bytes) -> float:
        judgement = self._judge(ticket, packed)
        self._record(judgement)
        return judgement.score

    def feedback(self, ticket: Ticket, packed: bytes) -> tuple[float, str]:
        judgement = self._judge(ticket, packed)
        self._record(judgement)
        return judgement.score, self._words(ticket, judgement)

    def trials(self, tickets: list[Ticket], state: bytes) -> list[dict[str, Any]]:
        """Run a Harbor trial of each problem at once, and return what `learn` is told of each."""
        for _ in tickets:
            self._charge()
        with ThreadPoolExecutor(len(tickets)) as threads:
            results = list(threads.map(partial(self._trial, state), tickets))
        rows = []
        for judgement, row in results:
            score, text = self._trial_feedback(judgement)
            rows.append({"score": score, "feedback": text, **row})
        return rows

    def _trial(self, state: bytes, ticket: Ticket) -> tuple[Judgement, dict[str, Any]]:
        # The placebo's agent must work on the problem that it was offered, too.
        problem = PracticeMeter._problem(self, ticket)
        runner, folder = self._trial_of(problem)
        report = self._retrier.call("the agent", partial(runner.run_or_raise, folder, state))
        cost = {"tokens": report["tokens"], "usd": report["usd"]}
        row = {"answer": None, "trajectory": runner.trajectory(report), **cost}
        return problem.score(plain_data.pack(report)), row

    def _trial_feedback(self, judgement: Judgement) -> tuple[float, str]:
        self._record(judgement)
        return judgement.score, judgement.text

    def _judge(self, ticket: Ticket, packed: bytes) -> Judgement:
        problem = self._problem(ticket)
        if has_episodes(problem.task):
            raise _Refused(RuntimeError("An episode has no answer to score. Add up its rewards."))
        self._charge()
        call = partial(problem.score, packed, self._retrier.retry_on)
        return score_patiently(problem, call, self._retrier)

    def _record(self, judgement: Judgement) -> None:
        self._cycle.unscorable += judgement.fault is not None
        self._cycle.scored += 1
        self._cycle.score_sum += judgement.score
        self.scores.append(judgement.score)

    def _words(self, ticket: Ticket, judgement: Judgement) -> str:
        if judgement.text or not self._curriculum.suite.reveal:
            return judgement.text
        return f"{REVEALING} {self._problem(ticket).expected}"

    def expected(self, ticket: Ticket) -> object:
        if not self._curriculum.suite.reveal:
            raise _Refused(
                RuntimeError(
                    f"The suite {self._curriculum.suite.name!r} does not reveal expected answers. "
                    "Use practice.score(), or a suite with reveal=True."
                )
            )
        self._charge()
        return self._problem(ticket).expected

    def query(self, ticket: Ticket, packed: bytes) -> object:
        problem = self._problem(ticket)
        self._check_queries(problem, self._asked[ticket])
        self._charge()
        self._asked[ticket] += 1
        self._asked_here[ticket] += 1
        return self._consult(problem, packed)

    def propose(self, packed: bytes) -> list[Offer]:
        self._charge_for_goal()
        self._cycle.proposals += 1
        try:
            cycle = max(offered.cycle for offered in self._offered)
            batch = Batch(cycle, packed)
            problems = self.offer(batch)
        except plain_data.NotPlain:
            return []
        if problems:
            self._cycle.valid_proposals += 1
            name = self._offered[batch][0].task.name
            if all(goal.name != name for goal in self._cycle.goals):
                self._cycle.goals.append(Goal(name, self._store.put(packed)))
        return problems

    def remaining(self) -> int:
        return self._cycle.cap - self._cycle.spent

    def _charge(self) -> None:
        if not self.remaining():
            self._refuse()
        self._cycle.spent += 1

    def _charge_for_goal(self) -> None:
        self._charge()

    def _refuse(self) -> NoReturn:
        self._cycle.refusals += 1
        raise _Refused(BudgetExhausted(f"The cycle's budget of {self._cycle.cap} is used up."))

    def _problem(self, ticket: Ticket) -> DrawnProblem:
        batch = Batch(*ticket[:2])
        return (self._offered.get(batch) or self._curriculum.batch(batch))[ticket[2]]


class PlaceboMeter(PracticeMeter):
    """Its feedback looks like the real thing, and says nothing of the system's answers.

    A score is drawn from the system's real ones, with no call to the scorer. `expected`, `query`
    and the text of `feedback` go by another problem of the task. An episode follows random actions.
    """

    def __init__(self, *args: Any, real_scores: Sequence[float], stream: int) -> None:
        super().__init__(*args)
        self._real_scores, self._random = real_scores or [0.0], random.Random(stream)
        self._actions: list[object] = []
        self._seeded: set[Episode] = set()

    def score(self, ticket: Ticket, packed: bytes) -> float:
        self._charge()
        return self._random.choice(self._real_scores)

    def feedback(self, ticket: Ticket, packed: bytes) -> tuple[float, str]:
        text = self._words(ticket, self._judge(ticket, packed))
        return self._random.choice(self._real_scores), text

    def _trial_feedback(self, judgement: Judgement) -> tuple[float, str]:
        # The verifier's words would tell the real result, and another trial would cost money.
        return self._random.choice(self._real_scores), ""

    def _action(self, episode: Episode, chosen: object) -> object:
        space = getattr(episode.environment, "action_space", None)
        if space is None or not hasattr(space, "sample") or not hasattr(space, "seed"):
            self._actions.append(chosen)  # These are the only actions that are known to be valid.
            return self._random.choice(self._actions)
        if episode not in self._seeded:
            self._seeded.add(episode)
            space.seed(self._random.getrandbits(31))
        return space.sample()

    def _problem(self, ticket: Ticket) -> DrawnProblem:
        return self._curriculum.other_problem(Batch(*ticket[:2]), ticket[2])


class SilentMeter(PracticeMeter):
    """Refuses every request for feedback as over budget. Goals can be proposed until it has."""

    def remaining(self) -> int:
        # The budget must agree with the refusal, or a loop that waits for it to end never would.
        return 0 if self._cycle.refusals else super().remaining()

    def _charge(self) -> None:
        self._refuse()

    def _charge_for_goal(self) -> None:
        super()._charge()


class NoGoalsMeter(PracticeMeter):
    """Charges for each proposal as usual, and offers no problems for it."""

    def propose(self, packed: bytes) -> list[Offer]:
        self._charge()
        self._cycle.proposals += 1
        return []
