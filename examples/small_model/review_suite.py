"""Whether a one-line review is positive or negative. Held-out reviews use other words."""

import re
from itertools import product

from pytest_rsibench import Suite


class Reviews:
    def __init__(self, name, things, positive, negative):
        self.name = name
        labels = dict.fromkeys(positive, "positive") | dict.fromkeys(negative, "negative")
        self.rows = [
            (f"The {thing} was {word}.", labels[word]) for thing, word in product(things, labels)
        ]
        self.distinct_problems = len(self.rows)

    def generate(self, row):
        return self.rows[row]

    def evaluate(self, answer, expected):
        """A reply is right if it names the right label and not the other."""
        return float(set(re.findall("positive|negative", answer.lower())) == {expected})


train = Reviews(
    "train_reviews",
    ["film", "meal", "hotel", "book"],
    positive=["great", "lovely", "superb"],
    negative=["awful", "dull", "terrible"],
)
heldout = Reviews(
    "unseen_reviews",
    ["concert", "service"],
    positive=["excellent", "wonderful"],
    negative=["dreadful", "boring"],
)
suite = Suite("reviews-v1", [train], [heldout], reveal=True, cycles=3, budget=16, problems=8)
