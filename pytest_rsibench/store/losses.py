"""Totals what outages cost and what was redone, from a run's events, in the main process."""

from collections import defaultdict

from msgspec import Struct

from pytest_rsibench.store.entries import Spend
from pytest_rsibench.store.store import Log, Store


class Loss(Struct):
    """An event about a lost try. Other events decode as one too, with nothing lost."""

    event: str
    id: str = ""
    log: str = ""
    retries: int = 0
    units: int = 0
    redone: int = 0


def _events(store: Store, kind: str) -> list[Loss]:
    return [loss for loss in Log(store.events.path, Loss).read() if loss.event == kind]


def read_losses(store: Store) -> defaultdict[str, list[Loss]]:
    """The calls that were lost, by the name of the log whose work lost them."""
    losses = defaultdict(list)
    for loss in _events(store, "lost"):
        losses[loss.log].append(loss)
    return losses


def add_losses(spend: Spend, losses: list[Loss]) -> None:
    for loss in losses:
        spend.retries += loss.retries
        spend.lost_units += loss.units


def count_redone(store: Store) -> int:
    """The exam problems that `--rsi-redo` has repeated, over all resumes."""
    return sum(loss.redone for loss in _events(store, "redo"))
