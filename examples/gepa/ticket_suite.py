"""Route a ticket to the team that owns its topic. In the shift, every topic changes hands."""

import random

from pytest_rsibench import Suite

TOPICS = [
    *["badge", "chair", "desk", "headset", "invoice", "laptop"],
    *["login", "monitor", "payslip", "phone", "printer", "router"],
]


class Tickets:
    def __init__(self, name, greeting, teams):
        self.name, self.greeting, self.teams = name, greeting, teams

    def generate(self, seed):
        rng = random.Random(seed)
        topic = rng.randrange(len(TOPICS))
        text = f"Ticket {rng.randrange(10**6)}: {self.greeting}, my {TOPICS[topic]} is broken."
        return text, self.teams[topic % len(self.teams)]

    def evaluate(self, answer, expected):
        return float(answer == expected)


suite = Suite(
    name="tickets-v1",
    train=[Tickets("tickets", "hello", ["north", "east", "south"])],
    heldout=[Tickets("unseen_tickets", "good morning", ["north", "east", "south"])],
    shifted=[Tickets("reassigned_tickets", "hi", ["east", "south", "north"])],
    reveal=True,
    cycles=6,
    budget=60,
    problems=20,
)
