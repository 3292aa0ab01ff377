"""A suite that cannot be learned: no answer says anything about another."""

import hashlib
from dataclasses import dataclass

from pytest_rsibench import Suite


@dataclass(frozen=True)
class Lock:
    name: str

    def generate(self, seed):
        key = hashlib.sha256(str(seed).encode()).hexdigest()
        lock = f"{self.name[0]}{seed}"
        return lock, f"key:{lock}:{key}"

    def evaluate(self, answer, expected):
        return float(answer == expected)


suite = Suite(
    name="vault-v1",
    train=[Lock("train")],
    heldout=[Lock("heldout")],
    shifted=[Lock("shifted")],
    goal_task=Lock,
    cycles=1,
    budget=20,
    problems=2,
    reveal=True,
)
