"""Keeps notices among a run's events. Jobs log them, and the main process counts them."""

from collections import Counter

from pytest_rsibench.contract.notices import Notice
from pytest_rsibench.store.store import Store


def log_notice(store: Store, notice: Notice) -> None:
    if store.folder.exists():  # At the first look, the run has no folder yet.
        store.log_event("notice", kind=notice.kind, example=notice.example)


def read_notices(store: Store) -> tuple[dict[str, int], dict[str, str]]:
    """For each kind, its count over all arms and resumes, and its first example if it has any."""
    counts: Counter[str] = Counter()
    examples: dict[str, str] = {}
    for event in store.events.read():
        if event.get("event") == "notice":
            kind = str(event.get("kind"))
            counts[kind] += 1
            if event.get("example"):
                examples.setdefault(kind, str(event["example"]))
    return dict(sorted(counts.items())), examples
