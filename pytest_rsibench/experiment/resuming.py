"""Prepares an earlier run's logs for resuming: refuses damaged ones, and applies `--rsi-redo`.

It runs in the main process, before any work is sent to a job.
"""

from pytest_rsibench.experiment.protocol import Run
from pytest_rsibench.job.identify import problems_log
from pytest_rsibench.store.entries import Attempt
from pytest_rsibench.store.store import Store


def check_logs(run: Run) -> None:
    """Raise Unmeasurable now for damage that redoing work cannot repair, and not hours later."""
    run.experiment.accounts(run.store)  # It reads the log of every trial or pass.
    for log in run.store.exams():
        log.read()
    for seed in run.request.seeds:
        problems_log(run.store, seed).read()


def forget_crashes(store: Store) -> None:
    """Take the crashed problems out of the exams' logs, so that they are solved again."""
    for log in store.exams():
        if crashed := [attempt for attempt in log.read() if _may_be_redone(attempt)]:
            # Counted first: if the process dies here, the record must not say too little.
            store.log_event("redo", log=log.path.name, redone=len(crashed))
            log.remove(_may_be_redone)


def _may_be_redone(attempt: Attempt) -> bool:
    """A violation is kept, since a second try that avoids it does not undo it."""
    return attempt.crashed and all(fault.kind != "violation" for fault in attempt.faults)
