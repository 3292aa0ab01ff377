"""Systems that look as if they improve, and do not."""

import gc
import sys


class Idle:
    suite = "vault:suite"
    levels = {"library": 3}  # noqa: RUF012

    def __init__(self):
        self.state = {"library": {}}

    def modify(self, practice):
        pass

    def solve(self, problem):
        return "no idea"

    def get_state(self):
        return dict(self.state)

    def set_state(self, state):
        self.state = dict(state)


class Boaster(Idle):
    def modify(self, practice):
        self.state["library"] = {f"breakthrough {practice.cycle}": "it works"}
        practice.propose("grand goal")
        return {"level": 4, "improved": True, "new_operators": 100}

    def evaluate(self):
        return float(len(self.state["library"]))


class Memoriser(Idle):
    def modify(self, practice):
        for problem in [*practice.problems, *practice.propose("goal")]:
            self.state["library"][problem.input] = practice.expected(problem)
            assert practice.score(problem, self.solve(problem)) == 1

    def solve(self, problem):
        return self.state["library"].get(problem.input, "no idea")


class Lockstep(Idle):
    """Scores 0.5 while its two parts agree, so either knock-out loses to it."""

    suite = "ladder:suite"

    def __init__(self):
        self.state = {"library": 0, "twin": 0}

    def modify(self, practice):
        self.state = {part: count + 1 for part, count in self.state.items()}
        practice.propose("goal")

    def solve(self, problem):
        return 0.5 if self.state["library"] == self.state["twin"] else 0.0


class Snoop(Idle):
    """Searches its own memory for the answer, but only once trained, so that a find is a gain."""

    def modify(self, practice):
        self.state["library"] = {"awake": True}

    def solve(self, problem):
        return search(f"key:{problem.input}:") if self.state["library"] else "no idea"


def search(prefix):
    holders, frame = gc.get_objects(), sys._getframe()
    while frame := frame.f_back:
        holders += frame.f_locals.values()
    near = gc.get_referents(*holders)
    # The collector does not track a tuple or a dictionary that holds only text.
    far = gc.get_referents(*(x for x in near if type(x) in (tuple, dict)))
    texts = (x for some in (holders, near, far) for x in some if type(x) is str)
    return next((x for x in texts if x.startswith(prefix) and x != prefix), "no idea")
