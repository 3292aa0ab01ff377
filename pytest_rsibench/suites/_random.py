"""The random generator from which the built-in suites draw a problem."""

import zlib

import numpy as np


def generator(task: str, seed: int) -> np.random.Generator:
    """A stream of its own for each task and seed."""
    return np.random.default_rng([zlib.crc32(task.encode()), seed])
