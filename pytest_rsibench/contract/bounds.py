"""The largest value of each count, for the options and for a suite's own sizes.

They lie well above real use, so that a slip of the finger is refused before it fills the memory.
"""

MOST = {
    "seeds": 10_000,
    "first_seed": 4_000_000_000,  # The last seed must fit the 32 bits that NumPy accepts.
    "cycles": 100_000,
    "budget": 1_000_000_000,
    "problems": 1_000_000,
    "checkpoints": 100_000,
    "jobs": 1_024,
    "concurrency": 1_024,
    "keep": 1_000_000,
    "max_tokens": 10**15,
}
