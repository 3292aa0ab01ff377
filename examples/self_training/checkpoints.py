"""The model of sums.py, with an adapter that `pytest-rsibench export --state` wrote."""

import pickle

from sums import trainer


def load(version, samples=False):
    system = trainer(generation={"max_new_tokens": 4, "do_sample": samples})
    # The first checkpoint has no adapter yet.
    saved = version / "adapter.pickle"
    adapter = pickle.loads(saved.read_bytes()) if saved.exists() else None
    system.set_state({"adapter": adapter, "optimizer": None})
    return system


load.suite = trainer.suite
