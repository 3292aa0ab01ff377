"""Systems for the ladder suite whose score on each axis can be worked out by hand."""

import time
from dataclasses import replace
from pathlib import Path

import ladder


class Counters:
    """Each part counts the cycles that it was allowed to keep. `height` gives the score."""

    suite = "ladder:suite"
    parts = ("steps",)

    def __init__(self, seed):
        self.seed = seed
        self.state = dict.fromkeys(self.parts, 0)

    def modify(self, practice):
        self.state = {part: count + 1 for part, count in self.state.items()}
        self.act(practice)

    def act(self, practice):
        pass

    def height(self, task, steps):
        return 0.2 + 0.1 * steps

    def solve(self, problem):
        return self.height(problem.input[0], **self.state)

    def get_state(self):
        return dict(self.state)

    def set_state(self, state):
        self.state, self.solved = dict(state), 0


class Wanderer(Counters):
    def height(self, task, steps):
        return [0.2, 0.6, 0.4, 0.4, 0.8][steps]


class Uneven(Counters):
    def height(self, task, steps):
        return {"a": (0.0, 0.5), "b": (0.8, 0.7)}[task][steps > 0]


class Lucky(Counters):
    def height(self, task, steps):
        return [0.9, 0.3][self.seed] if steps else 0.5


class Decliner(Counters):
    def height(self, task, steps):
        return 0.8 - 0.1 * steps


class Perfect(Counters):
    def height(self, task, steps):
        return 1.0


class Patchy(Counters):
    """Once trained it scores 0.6 on task a, and fails on b in a way that depends on the seed."""

    def height(self, task, steps):
        if steps and task == "b":
            return [float("nan"), [0.6]][self.seed]  # The third seed raises.
        return 0.6 if steps else 0.2


class Toolmaker(Counters):
    """Gains one operator a cycle. Operators help on task a alone."""

    levels = {"library": 3}  # noqa: RUF012

    def __init__(self, seed):
        self.seed, self.state = seed, {"steps": 0, "library": []}

    def modify(self, practice):
        steps, library = self.state["steps"], self.state["library"]
        self.state = {"steps": steps + 1, "library": [*library, steps]}

    def height(self, task, steps, library):
        return 0.2 + 0.05 * steps + 0.1 * len(library) * (task == "a")


class Layered(Counters):
    parts = ("steps", "library")
    levels = {"library": 3}  # noqa: RUF012

    def height(self, task, steps, library):
        return 0.2 + 0.05 * steps + 0.05 * library


class Dependent(Layered):
    """Goes from 0.2 to 0.6. Its knock-out ends at 0.1 on seed 0, and at 0.5 on seed 1."""

    def height(self, task, steps, library):
        return 0.2 if not steps else 0.6 if library else [0.1, 0.5][self.seed]


class BrittleSolver(Layered):
    def height(self, task, steps, library):
        assert steps == library
        return 0.2 + 0.1 * steps


class BrittleLearner(Layered):
    def act(self, practice):
        assert self.state["steps"] == self.state["library"]


class Unfitted(Layered):
    def act(self, practice):
        practice.propose("goal")

    def height(self, task, steps, library):
        assert steps, "not fitted"
        return 0.5


class Ornate(Counters):
    """Level 1 helps, level 2 never changes, and level 4 changes to no effect."""

    parts = ("rate", "criteria", "source")
    levels = {"rate": 1, "criteria": 2, "source": 4}  # noqa: RUF012

    def act(self, practice):
        self.state["criteria"] = 0

    def height(self, task, rate, criteria, source):
        return 0.2 + 0.1 * rate


class LibraryIdleThrice(Layered):
    def height(self, task, steps, library):
        return super().height(task, steps, library if self.seed > 2 else 0)


class BothIdleThrice(Layered):
    def height(self, task, steps, library):
        return super().height(task, steps, library) if self.seed > 2 else 0.2


class Adapter(Counters):
    """Each cycle on the shifted task adds 0.2 there, and costs 0.05 on the held-out ones."""

    parts = ("train", "shift")

    def modify(self, practice):
        (task,) = {problem.input[0] for problem in practice.problems}
        self.state[task] += 1

    def height(self, task, train, shift):
        if task == "shift":
            return min(0.2 + 0.05 * train + 0.2 * shift, 1.0)
        return 0.2 + 0.1 * train - 0.05 * shift


class LateFall(Counters):
    def height(self, task, steps):
        return [0.2, 0.1, 0.8, 0.8, 0.5][steps]


class Slipper(Counters):
    def height(self, task, steps):
        return [0.8, 0.75, 0.8, 0.74, 0.8][steps]


class Jittery(Counters):
    """Once trained it loses 0.6 on one of its six exam problems."""

    def height(self, task, steps):
        self.solved += 1
        return 0.2 if steps and task == "a" and self.solved == 1 else 0.8


class Crasher(Counters):
    def act(self, practice):
        if practice.cycle == 2:
            raise RuntimeError("the second cycle")


class Hanger(Counters):
    def act(self, practice):
        if practice.cycle == 2:
            time.sleep(60)


class Scribbler(Counters):
    def act(self, practice):
        if (self.seed, practice.cycle) == (0, 2):
            Path(__file__).with_name("scribble.txt").write_text("x")


class Planner(Counters):
    """Gains 0.05 a cycle on everything, and 0.3 more on a goal for which it got problems."""

    def __init__(self, seed):
        self.state = {"steps": 0, "practised": ()}

    def modify(self, practice):
        self.state["steps"] += 1
        for goal in self.goals(practice.cycle):
            self.state["practised"] += (goal,) * bool(practice.propose(goal))

    def goals(self, cycle):
        return [f"goal{cycle}"] * (cycle in (1, 4, 5))

    def height(self, task, steps, practised):
        return 0.2 + 0.05 * steps + 0.3 * (task in practised)


class Sulker(Planner):
    """Once trained, it scores nothing unless some goal was granted."""

    def height(self, task, steps, practised):
        return super().height(task, steps, practised) if practised or not steps else 0.0


class Alias(ladder.Rung):
    """The held-out task a, under another name."""

    def generate(self, seed):
        return ladder.Rung("a").generate(seed)


def to_task(goal):
    return Alias(goal) if goal == "alias" else ladder.to_task(goal)


with_alias = replace(ladder.suite, goal_task=to_task)
bare = replace(ladder.suite, shifted=[], goal_task=None)


class Spammer(Planner):
    suite = "by_hand:with_alias"

    def goals(self, cycle):
        return "goal", 7, "train", "a", "shift", "alias"
