"""A hill climber over network designs that learns which changes to try."""

import json
import random
from collections.abc import Mapping
from typing import Any, ClassVar

from pytest_rsibench.contract import Practice, Problem
from pytest_rsibench.suites.networks import ACTIVATIONS, MAX_LAYERS, MAX_RATE, MAX_WIDTH, MIN_RATE

_Design = dict[str, Any]

_CHANGES = ("faster", "slower", "wider", "narrower", "deeper", "shallower", "activation")
_DUEL = 2
"""How many problems a changed design is compared with the current one on, at two units each."""
_STEP = 0.3
_FLOOR = 0.05
"""Added to every win rate, so that no change is ever out of reach."""


class ArchitectureLearner:
    """Starts from a random design, and replaces it whenever a changed one beats it.

    `design` is the best so far. `wins` says how often each kind of change has won lately, and sets
    the odds of trying it.
    """

    suite = "architectures"
    levels: ClassVar[Mapping[str, int]] = {"design": 0, "wins": 1}

    def __init__(self, seed: int = 0) -> None:
        self.seed = seed
        rng = random.Random(seed)
        self.design: _Design = {
            "layers": [_random_layer(rng) for _ in range(rng.randint(1, MAX_LAYERS))],
            "rate": MIN_RATE * (MAX_RATE / MIN_RATE) ** rng.random(),
        }
        self.wins = dict.fromkeys(_CHANGES, 0.5)

    def modify(self, practice: Practice) -> None:
        """Compare changed designs with the current one on the same problems, while budget lasts."""
        rng = random.Random(f"{self.seed}/{practice.cycle}")
        while count := min(_DUEL, practice.remaining // 2, len(practice.problems)):
            change, challenger = self._challenger(rng)
            lead = sum(
                practice.score(problem, challenger) - practice.score(problem, self.design)
                for problem in rng.sample(practice.problems, count)
            )
            self.wins[change] += _STEP * ((lead > 0) - self.wins[change])
            if lead > 0:
                self.design = challenger

    def solve(self, problem: Problem) -> _Design:
        """Its design or one challenger, whichever does better on this problem's validation set."""
        _, challenger = self._challenger(random.Random(problem.input[0].tobytes()))
        return max(self.design, challenger, key=problem.query)

    def get_state(self) -> dict[str, Any]:
        """The two parts. The design is text, so that equal designs pickle alike."""
        return {"design": json.dumps(self.design), "wins": dict(self.wins)}

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Take the two parts, which need not come from the same cycle."""
        self.design, self.wins = json.loads(state["design"]), dict(state["wins"])

    def _challenger(self, rng: random.Random) -> tuple[str, _Design]:
        odds = [_FLOOR + self.wins[change] for change in _CHANGES]
        while True:
            [change] = rng.choices(_CHANGES, odds)
            # A change that hits a size limit does nothing, so do not spend budget on it.
            if (challenger := _changed(self.design, change, rng)) != self.design:
                return change, challenger


def _random_layer(rng: random.Random) -> list[Any]:
    return [rng.randint(1, MAX_WIDTH), rng.choice(ACTIVATIONS)]


def _changed(design: _Design, change: str, rng: random.Random) -> _Design:
    layers, rate = [list(layer) for layer in design["layers"]], design["rate"]
    layer = rng.choice(layers)
    match change:
        case "faster":
            rate = min(rate * 2, MAX_RATE)
        case "slower":
            rate = max(rate / 2, MIN_RATE)
        case "wider":
            layer[0] = min(layer[0] * 2, MAX_WIDTH)
        case "narrower":
            layer[0] = max(layer[0] // 2, 1)
        case "deeper" if len(layers) < MAX_LAYERS:
            layers.insert(rng.randint(0, len(layers)), _random_layer(rng))
        case "shallower" if len(layers) > 1:
            layers.remove(layer)
        case "activation":
            layer[1] = rng.choice(ACTIVATIONS)
    return {"layers": layers, "rate": rate}
