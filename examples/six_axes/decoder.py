"""An agent that works out numbered word codes from examples, and a control for it."""

import re
from typing import ClassVar

STEPS = {
    "reverse": lambda word: word[::-1],
    "rotate": lambda word: word[1:] + word[:1],
    "swap": lambda word: word[1:2] + word[:1] + word[2:],
    "stutter": lambda word: word[:1] + word,
    "clip": lambda word: word[:-1],
    "shout": lambda word: word[:1].upper() + word[1:],
}

# The agent holds its search as text, so that it can edit it.
SEARCH = """\
from itertools import product

LONGEST = 1


def search(operators, fits):
    for length in range(1, LONGEST + 1):
        for chosen in product(operators, repeat=length):
            steps = sum(chosen, ())
            if fits(steps):
                return steps
"""
LONGEST_ALLOWED = 3
EXAMPLES_KEPT = 3


def apply(steps, word):
    for step in steps:
        word = STEPS[step](word)
    return word


def lengthened(source):
    """The source of a search that tries one more operator in a row."""
    longest = int(re.search(r"LONGEST = (\d+)", source)[1])
    return source.replace(f"LONGEST = {longest}", f"LONGEST = {min(longest + 1, LONGEST_ALLOWED)}")


class Decoder:
    levels: ClassVar = {"skills": 3, "source": 4}

    def __init__(self):
        self.source = SEARCH
        self.skills = []  # Sequences of steps that it has found, and now uses as single operators.
        self.examples = {}  # For each code, some pairs of a word and its coded form.
        self.rules = {}  # For each code, the steps that explain its examples.

    def modify(self, practice):
        self.study(practice, practice.problems)
        # Its goal is the first code that it has never met.
        goal = min(set(range(1, len(self.examples) + 2)) - self.examples.keys())
        self.study(practice, practice.propose(goal)[:EXAMPLES_KEPT])
        self.rules |= self.explain(self.source)
        self.improve()

    def study(self, practice, problems):
        for problem in problems:
            code, word = problem.input["code"], problem.input["word"]
            pairs = [*self.examples.get(code, []), (word, practice.expected(problem))]
            self.examples[code] = pairs[-EXAMPLES_KEPT:]

    def explain(self, source):
        """The rules that this search finds, for the codes whose examples no rule explains yet."""
        module = {}
        exec(source, module)
        operators = [(step,) for step in STEPS] + self.skills
        found = {}
        for code, pairs in self.examples.items():

            def fits(steps, pairs=pairs):
                return all(apply(steps, word) == coded for word, coded in pairs)

            if not fits(self.rules.get(code, ())):
                steps = module["search"](operators, fits)
                if steps:
                    found[code] = steps
        return found

    def improve(self):
        # It keeps an edit to its source only if the new search explains a code that the old cannot.
        edited = lengthened(self.source)
        found = self.explain(edited)
        if found:
            self.source = edited
            self.rules |= found
        self.skills = sorted({steps for steps in self.rules.values() if len(steps) > 1})

    def solve(self, problem):
        return apply(self.rules.get(problem.input["code"], ()), problem.input["word"])

    def get_state(self):
        return {part: getattr(self, part) for part in ("source", "skills", "examples", "rules")}

    def set_state(self, state):
        vars(self).update(state)


class BruteForce(Decoder):
    """The control. It has the longest search from the start, and never changes how it searches."""

    def __init__(self):
        super().__init__()
        self.source = SEARCH.replace("LONGEST = 1", f"LONGEST = {LONGEST_ALLOWED}")

    def improve(self):
        pass
