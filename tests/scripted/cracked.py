"""Suites in which one task cannot be scored."""

from dataclasses import replace

import ladder


class Cracked(ladder.Rung):
    def evaluate(self, answer, expected):
        raise RuntimeError("cracked")


class Proposer(ladder.Climber):
    def modify(self, practice):
        practice.propose("goal")
        self.state["steps"] += 1


def to_task(goal):
    return Cracked(goal)


shifted = replace(ladder.suite, shifted=[Cracked("shift")])
goal = replace(ladder.suite, goal_task=to_task)
heldout = replace(ladder.suite, heldout=[Cracked("a"), ladder.Rung("b")])
