"""Keeps adapters' notices among a run's events. Jobs log them, and the main process counts them."""

import os
from collections import Counter

from pytest_rsibench.contract.notices import Notice
from pytest_rsibench.store.store import Store


def log_notice(store: Store, notice: Notice) -> None:
    # Without an id, two in the same millisecond would be read as one repeated line.
    store.log_event("notice", kind=notice.kind, id=os.urandom(6).hex())


def count_notices(store: Store) -> dict[str, int]:
    """By kind, over all arms and resumes."""
    events = (event for event in store.events.read() if event.get("event") == "notice")
    return dict(sorted(Counter(str(event.get("kind")) for event in events).items()))
