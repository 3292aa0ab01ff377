"""Handwritten digits, with a shift to mirrored images.

The data is Optical Recognition of Handwritten Digits, by E. Alpaydin and C. Kaynak, from the UCI
Machine Learning Repository, as shipped with scikit-learn.
"""

import numpy as np
from sklearn.datasets import load_digits

from pytest_rsibench import Suite


class Digits:
    """Name the digit in an 8 by 8 image, whose pixels run from 0 to 16."""

    def __init__(self, name, images, labels):
        self.name = name
        self.images = images
        self.labels = labels
        # With this set, `generate` is given a row number, and no exam draws a row twice.
        self.distinct_problems = len(labels)

    def generate(self, row):
        return self.images[row].tolist(), int(self.labels[row])

    def evaluate(self, answer, expected):
        if answer not in range(10):
            raise ValueError(f"An answer is a digit from 0 to 9, not {answer!r}.")
        return float(answer == expected)


data = load_digits()
images, labels = data.images.astype(int), data.target

# Each row belongs to one split, the same in every run.
train, heldout, shifted = np.split(np.random.default_rng(0).permutation(len(labels)), [800, 1200])

suite = Suite(
    name="digits-v1",
    train=[Digits("train_digits", images[train], labels[train])],
    heldout=[Digits("unseen_digits", images[heldout], labels[heldout])],
    shifted=[Digits("mirrored_digits", images[shifted, :, ::-1], labels[shifted])],
    reveal=True,
    cycles=10,
    budget=50,
    problems=50,
)
