"""How many calls may be in flight at once, for adapters that make calls of their own."""

_allowed = 1


def allowed() -> int:
    """`--rsi-concurrency` in a system's process, and 1 anywhere else."""
    return _allowed


def allow(calls: int) -> None:
    global _allowed
    _allowed = calls
