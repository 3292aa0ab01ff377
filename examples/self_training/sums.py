"""A 135M-parameter language model that trains itself to add and subtract."""

import re

from pytest_rsibench.adapters.trl import SelfTrainer


def prompt(question):
    """Two worked sums settle the format, so the untrained model already replies with a number."""
    return "2 - 9 = -7\n8 + 5 = 13\n" + question.partition(": ")[2]


def first_number(reply):
    found = re.match(r"\s*(-?\d+)", reply)
    return found[1] if found else reply


def trainer(method="rejection", **settings):
    recipe = {
        "template": prompt,
        "chat": False,
        "parse": first_number,
        "batch_size": 256,
        "generation": {"max_new_tokens": 4},
        "training": {"learning_rate": 1e-3},
    }
    return SelfTrainer("HuggingFaceTB/SmolLM2-135M-Instruct", method=method, **recipe | settings)


trainer.suite = (
    'reasoning-gym(train={"name": "chain_sum", "max_terms": 2, "max_digits": 2},'
    " reveal=False, cycles=2, budget=768, problems=200)"
)
