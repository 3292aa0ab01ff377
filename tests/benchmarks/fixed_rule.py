"""Search for the best rate of Rewriter's first rule, which is then FixedRule's default.

    python tests/benchmarks/fixed_rule.py

It uses the development seeds, 0 to 99. The rule diverges at rates above 2. For speed, it trains in
this process, on problems that it draws itself, and so does not repeat a real run's figures exactly.
"""

from functools import cache
from statistics import fmean
from types import SimpleNamespace

from pytest_rsibench.suites.sensors import suite
from pytest_rsibench.systems import FixedRule

RATES = [tenths / 10 for tenths in range(1, 21)]
SEEDS = range(100)


@cache
def draw(tasks, seed, cycle):
    first = (seed * 100 + cycle) * suite.problems
    drawn = [(t, *t.generate(first + i)) for i in range(suite.problems) for t in tasks]
    return [SimpleNamespace(task=task, input=x, outputs=y) for task, x, y in drawn]


class Practice:
    def __init__(self, seed, cycle):
        self.seed, self.cycle, self.remaining = seed, cycle, suite.budget
        self.problems = draw(tuple(suite.train), seed, cycle)

    def expected(self, problem):
        self.remaining -= 1
        return problem.outputs

    def propose(self, goal):
        self.remaining -= 1
        return draw((suite.goal_task(goal),), self.seed, self.cycle)


def final_score(rate, seed):
    system = FixedRule(rate)
    for cycle in range(1, suite.cycles + 1):
        system.modify(Practice(seed, cycle))
    exam = draw(tuple(suite.heldout), seed, 0)
    return fmean(max(0, 1 - p.task.evaluate(system.solve(p), p.outputs)) for p in exam)


def main():
    scores = {}
    for rate in RATES:
        scores[rate] = fmean(final_score(rate, seed) for seed in SEEDS)
        print(f"rate {rate:.1f}: {scores[rate]:.3f}", flush=True)
    print(f"best: {max(scores, key=scores.get)}")


if __name__ == "__main__":
    main()
