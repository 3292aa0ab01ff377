"""One seed's training, cycle by cycle, and the held-out problems that it fixed and broke."""

from dataclasses import dataclass
from statistics import fmean
from typing import Any, NamedTuple

from pytest_rsibench.common import plain_data
from pytest_rsibench.job.exam import finished, mean_score
from pytest_rsibench.plan.arms import SYSTEM
from pytest_rsibench.plan.versions import PART
from pytest_rsibench.stats.paired import TIE
from pytest_rsibench.store.entries import Attempt, Cycle, Printed, State
from pytest_rsibench.store.store import Log
from pytest_rsibench.stored_runs.changes import MOST_LINES, Change, change
from pytest_rsibench.stored_runs.problems import Transcripts, fault_text, was_not_kept
from pytest_rsibench.stored_runs.stored_run import StoredRun


@dataclass(frozen=True)
class Step:
    cycle: Cycle
    score: float | None
    """On the held-out tasks, or on the shifted ones after the shift. None if not examined."""
    gain: float | None
    """Since the last cycle that has a score on the same tasks."""
    shifted: bool
    changed: list[str]
    name: str
    """"cycle 3", or a version's own name."""


class Outcome(NamedTuple):
    """A problem whose score differs between the untrained and the trained system."""

    task: str
    position: int
    input: Any
    expected: Any
    answers: tuple[Any, Any]
    scores: tuple[float, float]
    feedback: str
    """The scorer's words on the answer that scored less."""


class Timeline:
    def __init__(self, run: StoredRun, seed: int | None = None) -> None:
        self.run, self._transcripts = run, Transcripts(run)
        self.seed, self._cycles = run.trial(seed)
        self.end = min(run.plan.sizes.cycles, len(self._cycles) - 1)
        """The last cycle of training that the run has."""
        self.steps = self._steps()
        before, after = (self._heldout(self._cycles[number]) for number in (0, self.end))
        self._pairs = [(before[key], after[key]) for key in before if key in after]
        self.compared = len(self._pairs)
        self.kept_answers = not any(map(was_not_kept, [*before.values(), *after.values()]))

    def changes(self, step: Step, *, whole: bool = False) -> list[Change]:
        """Text and files come first, since they are what people can read."""
        before, after = map(self._parts, (self._cycles[step.cycle.number - 1], step.cycle))
        found = [
            change(self.run.store, p, before.get(p), after.get(p), whole=whole)
            for p in step.changed
        ]
        return sorted(found, key=lambda one: list(MOST_LINES).index(one.kind))

    def exam_output(self, step: Step) -> str:
        path = self.run.store.exam(self.run.plan.system, self.seed, step.cycle.state).path
        return "\n".join(line.output for line in Log(path, Printed).read())

    def outcomes(
        self, *, fixed: bool, most: int, step: Step | None = None
    ) -> tuple[list[Outcome], int]:
        """The problems whose score rose, or else fell, by the most; and how many there are.

        That is from the first state to the last or, with a step, since the exam before that step.
        """
        sign = 1 if fixed else -1
        compared = self._pairs if step is None else self._pairs_at(step)
        pairs = [(a, b) for a, b in compared if sign * (b.score - a.score) > TIE]
        pairs.sort(key=lambda pair: sign * (pair[0].score - pair[1].score))
        return [self._outcome(*pair) for pair in pairs[:most]], len(pairs)

    def _pairs_at(self, step: Step) -> list[tuple[Attempt, Attempt]]:
        examined = [one for one in self.steps[: step.cycle.number] if one.score is not None]
        if step.score is None or step.shifted or not examined:
            return []
        before, after = self._heldout(examined[-1].cycle), self._heldout(step.cycle)
        return [(before[key], after[key]) for key in before if key in after]

    def _parts(self, cycle: Cycle) -> State:
        """A version's files are its parts. One that is a single text is called "text"."""
        if self.run.plan.kind.trains:
            return cycle.state
        files = plain_data.unpack(self.run.store.get(cycle.state[PART]))
        return {name or "text": content for name, content in files.items()}

    def _name(self, cycle: Cycle) -> str:
        return self.run.plan.kind.step_name(self.seed, cycle.number)

    def _outcome(self, before: Attempt, after: Attempt) -> Outcome:
        first, last = (
            self._transcripts.answer(attempt) if attempt.answer else f"<{fault_text(attempt)}>"
            for attempt in (before, after)
        )
        problem = self._transcripts.problem(self.seed, after)
        worse = min(before, after, key=lambda attempt: attempt.score)
        return Outcome(
            *after.key, *problem, (first, last), (before.score, after.score), worse.feedback
        )

    def _steps(self) -> list[Step]:
        plan, steps, last = self.run.plan, [], None
        for before, cycle in zip([self._cycles[0], *self._cycles], self._cycles, strict=False):
            shifted = cycle.number > plan.sizes.cycles and bool(plan.shifted)
            if shifted and before.number == plan.sizes.cycles:
                last = self._score(before, plan.shifted)
            score = self._score(cycle, plan.shifted if shifted else plan.heldout)
            gain = None if score is None or last is None else score - last
            differing = self._parts(before).items() ^ self._parts(cycle).items()
            changed = sorted({part for part, _ in differing})
            steps.append(Step(cycle, score, gain, shifted, changed, self._name(cycle)))
            last = last if score is None else score
        return steps

    def _score(self, cycle: Cycle, tasks: tuple[str, ...]) -> float | None:
        done = finished(self.run.attempts(SYSTEM, self.seed, cycle), self.run.problem_limit)
        return fmean(mean_score(done[task]) for task in tasks) if done.keys() >= {*tasks} else None

    def _heldout(self, cycle: Cycle) -> dict[tuple[str, int], Attempt]:
        attempts = self.run.attempts(SYSTEM, self.seed, cycle)
        return {a.key: a for a in attempts if a.task in self.run.plan.heldout}
