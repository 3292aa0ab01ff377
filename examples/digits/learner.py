"""scikit-learn's incremental linear classifier, as a system."""

import copy
import random

import numpy as np
from sklearn.linear_model import SGDClassifier

DIGITS = range(10)
PASSES = 3


def features(problem):
    return np.ravel(problem.input) / 16


class DigitLearner:
    """Buys the label of each training image, and fits on them. Its one part is level 0."""

    def __init__(self, seed):
        self.model = SGDClassifier(
            loss="log_loss", learning_rate="constant", eta0=0.05, random_state=seed
        )

    def modify(self, practice):
        problems = practice.problems[: practice.remaining]
        images = np.array([features(problem) for problem in problems])
        labels = [practice.expected(problem) for problem in problems]
        for _ in range(PASSES):
            self.model.partial_fit(images, labels, classes=DIGITS)

    def solve(self, problem):
        # An unfitted model raises. A guess gives training an honest baseline to beat.
        if not hasattr(self.model, "coef_"):
            return random.choice(DIGITS)
        return int(self.model.predict([features(problem)])[0])

    def get_state(self):
        # partial_fit works in place, and a state must not change once it is taken.
        return {"model": copy.deepcopy(self.model)}

    def set_state(self, state):
        self.model = copy.deepcopy(state["model"])
