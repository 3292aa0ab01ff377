"""Which gains earn credit, problem by problem. The axes and claims use it in the main process.

A gain does not count if the control crashed on that problem, or if training drew the same problem.
The problem stays in the denominator either way.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from msgspec import Struct

from pytest_rsibench.axes.measurement import Cells, Reading
from pytest_rsibench.job.exam import TaskOrGoal, name_of
from pytest_rsibench.job.identify import ProblemSet
from pytest_rsibench.stats.paired import TIE
from pytest_rsibench.store.entries import Attempt
from pytest_rsibench.trials.trial import TrialData

SEEN, LEAK, CONTROL_CRASH, SYSTEM_CRASH = "seen", "leak", "control_crash", "system_crash"
"""The keys of `Measurement.counts`. LEAK counts those of the SEEN problems whose gain was not 0."""


class ProblemTable:
    """A row for each of one seed's exam problems of these tasks. Each task counts the same.

    A row is compared with the problems of training up to `last_cycle`, by default its end.
    """

    def __init__(
        self, trial: TrialData, tasks: Sequence[TaskOrGoal], last_cycle: int | None = None
    ) -> None:
        self._tasks = tasks
        last = last_cycle or trial.plan.sizes.cycles
        training = [ProblemSet(None, cycle) for cycle in range(1, last + 1)]
        training += (ProblemSet(goal, c.number) for c in trial.cycles() for goal in c.goals)
        ids = trial.planner.problem_ids(trial.seed, [*map(ProblemSet, tasks), *training])
        examined, practised = ids[: len(tasks)], set[str]().union(*ids[len(tasks) :])
        examined = [some[: trial.problem_limit] for some in examined]
        self._is_binary, self._has_groups = True, False
        self.names = [name_of(t) for t, some in zip(tasks, examined, strict=True) for _ in some]
        self._problems = [problem for some in examined for problem in some]
        self._weights = [1 / len(tasks) / len(some) for some in examined for _ in some]
        self._rows: defaultdict[str, set[int]] = defaultdict(set)
        self._rows[SEEN] = {row for row, one in enumerate(self._problems) if one in practised}

    def attempts(self, trial: TrialData, cycle: int | None = None) -> list[Attempt]:
        """An arm's attempt at each row, after a cycle or at the end of its training."""
        done = trial.attempts(self._tasks, trial.end if cycle is None else cycle)
        attempts = [attempt for some in done.values() for attempt in some]
        if any(attempt.group for attempt in attempts):
            self._group(attempts)
        self._is_binary &= all(attempt.score in (0, 1) for attempt in attempts)
        return attempts

    def gains(self, ours: Iterable[float], theirs: Sequence[Attempt]) -> list[float]:
        """The gain that counts, on each row."""
        gains = []
        for row, (score, attempt) in enumerate(zip(ours, theirs, strict=True)):
            rule = None
            if attempt.crashed:
                rule = CONTROL_CRASH
            elif row in self._rows[SEEN]:
                rule = LEAK
            if rule and abs(score - attempt.score) > TIE:
                self._rows[rule].add(row)
            gains.append(0.0 if rule else score - attempt.score)
        return gains

    def mean_gain(self, trial: TrialData, cycles: Sequence[int], details: Struct) -> Reading:
        """The mean gain over the untrained state after these cycles, out of its headroom."""
        start, *later = (self.attempts(trial, cycle) for cycle in (0, *cycles))
        for exam in later:
            self._count_crashes(exam)
        means = (math.fsum(scores(row)) / len(row) for row in zip(*later, strict=True))
        columns = {"value": self.gains(means, start), "out_of": headroom(start)}
        if not trial.plan.kind.trains:  # The record chooses the best version by these.
            columns["weight"] = [1.0] * len(start)
            for cycle, exam in zip(cycles, later, strict=True):
                columns[f"version {cycle}"] = self.gains(scores(exam), start)
        return self.reading(details, columns)

    def lead(
        self, trial: TrialData, control: TrialData, over: Sequence[Attempt] | None = None
    ) -> list[float]:
        """The gains over a control when both are trained, or those `over` other attempts.

        Either way there is none where the control crashed. If only the control's training crashed,
        that may be why it is behind, so no task has a lead.
        """
        ours, theirs = trial.in_turn(lambda: self.attempts(trial), lambda: self.attempts(control))
        if over is not None:
            theirs = [
                one if one.crashed else other for one, other in zip(theirs, over, strict=True)
            ]
        gains = self.gains(scores(ours), theirs)
        if not _training_crashed_alone(trial, control):
            return gains
        totals: defaultdict[str, float] = defaultdict(float)
        for name, gain in zip(self.names, gains, strict=True):
            totals[name] += gain
        void = {row for row, name in enumerate(self.names) if totals[name] > TIE and gains[row]}
        self._rows[CONTROL_CRASH] |= void
        return [0.0 if row in void else gain for row, gain in enumerate(gains)]

    def less_lead(
        self, lead: Sequence[float], times: int, ahead: TrialData, behind: TrialData, cycle: int
    ) -> list[float]:
        """`lead`, less so many times that of `ahead` over `behind` after a cycle.

        Both are controls here. A crash of either would shrink what is taken off or pass for a lead,
        so such a row has no gain.
        """
        ours, theirs = ahead.in_turn(
            lambda: self.attempts(ahead, cycle), lambda: self.attempts(behind, cycle)
        )
        weakened = cycle > 0 and _training_crashed_alone(behind, ahead)
        left = []
        for row, (gain, one, other) in enumerate(zip(lead, ours, theirs, strict=True)):
            if one.crashed or other.crashed or weakened:
                self._rows[CONTROL_CRASH] |= {row} if gain else set()
                left.append(0.0)
            else:
                left.append(
                    0.0 if row in self._rows[SEEN] else gain - times * (one.score - other.score)
                )
        return left

    def without_crashes(self, gains: Sequence[float], ours: Sequence[Attempt]) -> dict[str, Any]:
        """Columns that leave out the rows on which the system crashed."""
        self._count_crashes(ours)
        answered = [float(not attempt.crashed) for attempt in ours]
        value = [gain * kept for gain, kept in zip(gains, answered, strict=True)]
        return {"answered value": value, "answered out_of": answered}

    def mean(self, column: Iterable[float]) -> float:
        return math.fsum(self._weighted(column))

    def reading(
        self,
        details: Struct | dict[str, Any],
        columns: Mapping[str, Sequence[float]],
        *,
        strata: bool = True,
    ) -> Reading:
        """The check's figures. They are the means of the columns `value` and `out_of` (or 1).

        Without `strata`, the tasks count as one, which is right if each seed has its own.
        """
        columns = {"out_of": [1.0] * len(self.names), **columns}
        cells = Cells(
            tasks=[name if strata else "" for name in self.names],
            problems=list(self._problems),
            draws=[1] * len(self.names),
            columns={name: self._weighted(column) for name, column in columns.items()},
            is_binary=self._is_binary,
        )
        return Reading(
            self.mean(columns["value"]) if "value" in columns else None,
            self.mean(columns["out_of"]),
            details,
            cells=_by_group(cells) if self._has_groups else cells,
            counts={rule: len(rows) for rule, rows in sorted(self._rows.items()) if rows},
        )

    def _group(self, attempts: Sequence[Attempt]) -> None:
        """Name each row by its group, and give each of a task's groups the same weight."""
        self._has_groups = True
        self._problems = [
            attempt.group or problem
            for attempt, problem in zip(attempts, self._problems, strict=True)
        ]
        rows = list(zip(self.names, self._problems, strict=True))
        sizes = Counter(rows)
        groups = Counter(task for task, _ in sizes)
        self._weights = [1 / len(self._tasks) / groups[row[0]] / sizes[row] for row in rows]

    def _count_crashes(self, ours: Sequence[Attempt]) -> None:
        self._rows[SYSTEM_CRASH] |= {row for row, attempt in enumerate(ours) if attempt.crashed}

    def _weighted(self, column: Iterable[float]) -> list[float]:
        return [figure * weight for figure, weight in zip(column, self._weights, strict=True)]


def _by_group(cells: Cells) -> Cells:
    """One cell for the rows of each group."""
    rows: dict[tuple[str, str | None], list[int]] = {}
    for row, key in enumerate(zip(cells.tasks, cells.problems, strict=True)):
        rows.setdefault(key, []).append(row)
    return Cells(
        tasks=[task for task, _ in rows],
        problems=[group for _, group in rows],
        draws=[1] * len(rows),
        columns={
            name: [math.fsum(column[row] for row in some) for some in rows.values()]
            for name, column in cells.columns.items()
        },
        is_binary=cells.is_binary,
    )


def scores(attempts: Iterable[Attempt]) -> list[float]:
    return [attempt.score for attempt in attempts]


def headroom(attempts: Iterable[Attempt]) -> list[float]:
    return [1 - attempt.score for attempt in attempts]


def _training_crashed_alone(trial: TrialData, other: TrialData) -> bool:
    ours = [cycle.failed for cycle in trial.cycles()]
    if trial.end != other.end:
        ours = [all(ours[1:])] * (other.end + 1)
    pairs = zip(ours, other.cycles(), strict=True)
    return any(theirs.failed and not failed for failed, theirs in pairs)
