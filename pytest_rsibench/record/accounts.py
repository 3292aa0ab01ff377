"""Totals what each arm spent and lists its failures, for the record.

`experiment` calls it in the main process. It reads the store, and runs nothing.
"""

import math
from collections.abc import Iterator, Sequence

from pytest_rsibench.job.rivals import rivals_log
from pytest_rsibench.plan.arms import FROZEN, SYSTEM, Arm, every_arm
from pytest_rsibench.plan.plan import Plan
from pytest_rsibench.record.audits.probes import untrained_log
from pytest_rsibench.record.audits.signs import asked_again, read_signs
from pytest_rsibench.store.entries import (
    Accounts,
    Attempt,
    Cycle,
    Failure,
    Spend,
    cycle_failures,
)
from pytest_rsibench.store.events import CostTally, add_losses, read_losses
from pytest_rsibench.store.leniency import leniency_log
from pytest_rsibench.store.store import Log, Store
from pytest_rsibench.trials.forecast import final_exam


def read_accounts(plan: Plan, store: Store) -> Accounts:
    """Each arm's totals. An exam that several arms share is charged to the first that needed it."""
    accounts = Accounts({SYSTEM.name: Spend(), FROZEN.name: Spend()}, signs=read_signs(plan, store))
    arms = every_arm(plan.controls)
    losses = read_losses(store)
    payers: dict[str, str] = {}  # The arm that is charged for each log, by the log's name.
    for seed in plan.seeds:
        rivals = rivals_log(store, seed).path.name
        payers[rivals] = SYSTEM.name
        add_losses(accounts.budget[SYSTEM.name], losses[rivals])
        for arm in arms:
            log = store.trial(arm.name, seed).path.name
            payers[log] = arm.name
            lost = losses[log]
            if lost:
                add_losses(accounts.budget.setdefault(arm.name, Spend()), lost)
        cycles: list[tuple[Arm, Cycle]] = []
        for arm in arms:
            cycles += [(arm, cycle) for cycle in store.trial(arm.name, seed).read()]
        for arm, cycle in cycles:
            spend = accounts.budget.setdefault(arm.name, Spend())
            if plan.kind.trains:
                _add_cycle(spend, cycle, shift=cycle.number > plan.sizes.cycles)
            accounts.failures += cycle_failures(arm.name, seed, [cycle])
        earlier_solves = store.solves_set_aside(seed)
        if earlier_solves:
            calls = accounts.budget[FROZEN.name].calls
            calls["solve"] = calls.get("solve", 0) + earlier_solves
        counted = set()
        for arm, number, payer, exam in _exams(plan, store, seed, cycles):
            if exam.path not in counted:
                counted.add(exam.path)
                payers[exam.path.name] = payer.name
                spend = accounts.budget.setdefault(payer.name, Spend())
                attempts = exam.read()
                _add_exam(spend, attempts)
                add_losses(spend, losses[exam.path.name])
                accounts.failures += exam_failures(arm, seed, number, attempts)
    for log_of_repeats in store.repeats():
        # Their calls and costs count. Their faults do not, since failures bear on verdicts.
        payers[log_of_repeats.path.name] = SYSTEM.name
        _add_exam(accounts.budget[SYSTEM.name], log_of_repeats.read())
        add_losses(accounts.budget[SYSTEM.name], losses[log_of_repeats.path.name])
    payers[leniency_log(store, plan).path.name] = FROZEN.name
    untrained = untrained_log(store, plan.seeds[0])
    payers[untrained.path.name] = FROZEN.name
    add_losses(accounts.budget[FROZEN.name], losses[untrained.path.name])
    solves = sum(line.solves for line in untrained.read())
    if solves:
        accounts.budget[FROZEN.name].calls["audit"] = solves
    CostTally(store).charge(accounts.budget, payers)
    return accounts


def _exams(
    plan: Plan, store: Store, seed: int, cycles: Sequence[tuple[Arm, Cycle]]
) -> Iterator[tuple[Arm, int, Arm, Log[Attempt]]]:
    """A seed's exams in the order of charging: the arm, its cycle, who pays, and the log."""
    for arm, cycle in sorted(cycles, key=lambda pair: not plan.examines(pair[0], pair[1].number)):
        payer = FROZEN if arm == SYSTEM and cycle.number == 0 else arm
        yield arm, cycle.number, payer, store.exam(plan.factory(arm), seed, cycle.state)
    for arm, exam in _further_samples(plan, store, seed):
        yield arm, 0, arm, exam
    for arm, _, exam in asked_again(plan, store, seed):
        yield arm, 0, arm, exam


def _further_samples(plan: Plan, store: Store, seed: int) -> Iterator[tuple[Arm, Log[Attempt]]]:
    cycles = store.trial(SYSTEM.name, seed).read()
    for arm in plan.controls:
        if not arm.pooling:
            continue
        for need in final_exam(plan, arm):
            if need.sample and need.cycle < len(cycles):
                yield arm, store.exam(plan.system, seed, cycles[need.cycle].state, need.sample)


def _add_cycle(spend: Spend, cycle: Cycle, shift: bool) -> None:
    if shift:
        spend.shift_spent += cycle.spent
    else:
        spend.cap += cycle.cap
        spend.spent += cycle.spent
        spend.problems += cycle.problems
    spend.calls["modify"] = spend.calls.get("modify", 0) + (cycle.number > 0)
    spend.cpu_seconds += cycle.cpu


def _add_exam(spend: Spend, attempts: Sequence[Attempt]) -> None:
    solved = [attempt for attempt in attempts if not attempt.reused]
    spend.calls["solve"] = spend.calls.get("solve", 0) + len(solved)
    spend.cpu_seconds += math.fsum(attempt.cpu for attempt in solved)


def exam_failures(arm: Arm, seed: int, cycle: int, attempts: Sequence[Attempt]) -> list[Failure]:
    found: dict[tuple[str, str], Failure] = {}
    for attempt in attempts:
        for fault in attempt.faults:
            first = Failure(
                arm.name,
                seed,
                cycle,
                fault.kind,
                fault.message,
                attempt.task,
                0,
                fault.detail,
                fault.writable,
            )
            found.setdefault((attempt.task, fault.kind), first).count += 1
    return [found[key] for key in sorted(found)]
