"""The meters of the controls that are denied feedback or goals. They run in a job, in training.

Each charges the same units as the system's meter, and offers the same training problems.
"""

import random
from collections.abc import Sequence
from typing import Any

from pytest_rsibench.job.meter import PracticeMeter
from pytest_rsibench.problems.curriculum import Batch
from pytest_rsibench.problems.drawing import DrawnProblem
from pytest_rsibench.problems.episode import Episode
from pytest_rsibench.sandbox.system_host import Offer, Ticket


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


class NoGoalsMeter(PracticeMeter):
    def propose(self, packed: bytes) -> list[Offer]:
        self._charge()
        self._cycle.proposals += 1
        return []
