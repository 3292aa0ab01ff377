"""Random streams. Each derives from a seed and a purpose, never from the arm."""

import hashlib
import random

import numpy.random


def derive(seed: int, purpose: str, *path: str | int) -> int:
    """A 31-bit seed, which every random library accepts."""
    digest = hashlib.blake2b(repr((seed, purpose, *path)).encode(), digest_size=4).digest()
    return int.from_bytes(digest) >> 1


def reseed(stream: int) -> None:
    """Set the two global generators."""
    random.seed(stream)
    numpy.random.seed(stream)
