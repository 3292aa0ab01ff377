"""Totals each arm's calls and failures in a reported run, for the record, in the main process."""

from collections import Counter

from pytest_rsibench.self_reported.formulas import FORMULAS
from pytest_rsibench.self_reported.passes import Pass, ReportedPlan
from pytest_rsibench.self_reported.trial import failures_in
from pytest_rsibench.store.entries import Spend
from pytest_rsibench.store.events import CostTally, add_losses, read_losses
from pytest_rsibench.store.store import Store
from pytest_rsibench.trials.accounts import Accounts


def read_accounts(plan: ReportedPlan, store: Store) -> Accounts:
    """Each arm's totals. This protocol has no budget, so each call to `modify` is one unit."""
    accounts, losses, payers = Accounts(), read_losses(store), dict[str, str]()
    for arm in dict.fromkeys(["system", "frozen", *plan.controls]):
        calls: Counter[str] = Counter()
        spend = accounts.budget[arm] = Spend()
        for seed in plan.seeds:
            for log in dict.fromkeys(
                Pass(plan, arm, seed, axis).results(store) for axis in FORMULAS
            ):
                payers[log.path.name] = arm
                add_losses(spend, losses[log.path.name])
                for run in log.read():
                    calls.update(run.calls)
                    spend.cpu_seconds += run.cpu
                    spend.cap += 0 if arm == "frozen" else plan.cycles
                    accounts.failures += failures_in(run, arm, seed)
        spend.calls, spend.spent = dict(calls), calls["modify"]
    CostTally(store).charge(accounts.budget, payers)
    return accounts
