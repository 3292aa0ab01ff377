"""The answer is the source of slug(text). It is scored on titles that the system never sees."""

import random
from dataclasses import dataclass
from statistics import fmean

from pytest_rsibench import Suite
from pytest_rsibench.suites.code import run_code


@dataclass(frozen=True)
class Slugs:
    name: str
    words: str
    separator: str = "-"

    def generate(self, seed):
        rng = random.Random(seed)
        return "Write slug(text).", [self.case(rng) for _ in range(20)]

    def case(self, rng):
        words = rng.sample(self.words.split(), rng.randint(1, 3))
        title = " ".join(words) + rng.choice(["", "", "!", "?"])
        return rng.choice([title, title.title()]), self.separator.join(words)

    def evaluate(self, answer, expected):
        titles, slugs = zip(*expected, strict=True)
        results = run_code(answer, "slug", [(title,) for title in titles], seconds=2)
        return fmean(result.value == slug for result, slug in zip(results, slugs, strict=True))


suite = Suite(
    name="slugs-v1",
    train=[Slugs("food", "apple bread cheese dates eggs figs grapes honey")],
    heldout=[Slugs("places", "arch bridge canal dock estuary forest glacier harbour")],
    shifted=[Slugs("files", "agenda budget chart draft essay form guide index", separator="_")],
    cycles=4,
    budget=12,
    problems=2,
)
