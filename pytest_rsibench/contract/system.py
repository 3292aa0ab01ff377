"""The protocols of a system, and of the problems and practice that it is given.

The protocols are types only. `sandbox.system_host` implements `Problem` and `Practice` in the
system's process.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

REVEALING = "The expected answer is:"
"""How feedback begins if the scorer has no words of its own, and the suite reveals answers."""


class Feedback(NamedTuple):
    """A score, with words on what was wrong. A scorer may return one in place of a number."""

    score: float
    text: str


class Problem(Protocol):
    """One problem, as the system sees it: no task name, no split, no expected answer."""

    @property
    def input(self) -> Any:
        """The first half of what the task's `generate` returned."""

    @property
    def seed(self) -> int:
        """This problem's own random seed, the same for every arm and at any concurrency."""

    @property
    def folder(self) -> Path | None:
        """A new copy of the problem's files, if it has any. What is left there is scored."""

    def query(self, x: Any) -> Any:
        """Ask the task's oracle, at most `task.queries` times. Costs one unit in training."""

    def reset(self) -> tuple[Any, dict[str, Any]]:
        """Start an episode of the task's environment, and return (observation, info).

        It costs a unit in training. In an exam it can be called once.
        """

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Act in the episode, and return (observation, reward, terminated, truncated, info)."""


class Practice(Protocol):
    """One cycle's training problems and its meter.

    Past the budget, every call that costs a unit raises `BudgetExhausted`.
    """

    @property
    def problems(self) -> Sequence[Problem]:
        """This cycle's problems from every training task, shuffled."""

    @property
    def cycle(self) -> int:
        """The cycle's number, from 1."""

    @property
    def remaining(self) -> int:
        """The units of budget left in this cycle."""

    def score(self, problem: Problem, answer: Any) -> float:
        """Score an answer from 0 to 1. Costs one unit."""

    def feedback(self, problem: Problem, answer: Any) -> Feedback:
        """As `score`, with the scorer's words, or the expected answer if the suite reveals it."""

    def expected(self, problem: Problem) -> Any:
        """The right answer, if the suite has `reveal=True`. Costs one unit."""

    def propose(self, goal: Any) -> Sequence[Problem]:
        """Practice problems for a goal of the system's own. Costs one unit.

        Empty if the goal is invalid, or is a task of any split.
        """

    def spend(self, *, tokens: int | None = None, usd: float | None = None) -> None:
        """The same as `pytest_rsibench.spend`."""


class System(Protocol):
    """A self-improving system. No base class is needed.

    It may also have `levels`, a mapping from part name to level (0 to 4), and `evaluate()`,
    its own opinion of itself, which is audited and never scored.

    A system that is slow to load or to call may declare more:

    - `keep_loaded = True`: one process serves many trials, or many exams.
    - `deterministic = True`: an answer depends on the state and the input alone, so no state is
      given the same input twice.
    - `solve_batch(problems)`, which returns a list of answers in order, stands in for `solve`. It
      gets at most `batch_size` problems, 32 by default.
    """

    def modify(self, practice: Practice, /) -> object:
        """Run one cycle of self-improvement."""

    def solve(self, problem: Problem, /) -> Any:
        """Return an answer, as plain data."""

    def get_state(self) -> Mapping[str, Any]:
        """All that has been learned, as {part name: picklable value}."""

    def set_state(self, state: dict[str, Any], /) -> None:
        """Become the system that `get_state` described."""
