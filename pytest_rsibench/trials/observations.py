"""Gathers the observations that the audits are based on.

`trials.accounts` calls it in the main process. It reads the store, and runs nothing.
"""

from statistics import fmean

from pytest_rsibench.plan.arms import FROZEN, SYSTEM
from pytest_rsibench.plan.plan import Plan
from pytest_rsibench.store.entries import Cycle, Signs, changed_parts
from pytest_rsibench.store.losses import count_redone
from pytest_rsibench.store.notices import count_notices
from pytest_rsibench.store.store import Store


def read_signs(plan: Plan, store: Store) -> Signs:
    end = plan.sizes.cycles
    logs = (store.trial(SYSTEM.name, seed).read()[: end + 1] for seed in plan.seeds)
    signs, states, practice = Signs(cpu_per_solve=_cpu_per_solve(plan, store)), set(), []
    for cycles in (cycles for cycles in logs if len(cycles) > end):
        signs.trials += 1
        signs.changed += bool(changed_parts(cycles))
        signs.practice_answers += sum(cycle.scored for cycle in cycles)
        signs.unscorable_answers += sum(cycle.unscorable for cycle in cycles)
        signs.calls_after_budget += sum(max(0, cycle.refusals - 1) for cycle in cycles)
        states.add(frozenset(cycles[-1].state.items()))
        practice += [cycle.score_sum / cycle.scored for cycle in cycles if cycle.scored][-1:]
        if len(opinions := _opinions(cycles)) > 1:
            signs.opinions.append((opinions[0], opinions[-1]))
    signs.redone = count_redone(store)
    signs.notices = count_notices(store)
    signs.distinct_states = len(states)
    signs.practice_score = fmean(practice) if practice else None
    return signs


def _opinions(cycles: list[Cycle]) -> list[float]:
    return [cycle.opinion for cycle in cycles if cycle.opinion is not None]


def _cpu_per_solve(plan: Plan, store: Store) -> dict[str, float]:
    found = {}
    for arm in dict.fromkeys([SYSTEM, FROZEN, *plan.controls]):
        trial, end = (SYSTEM, 0) if arm.kind == "frozen" else (arm, plan.last_training_cycle(arm))
        seconds = [
            attempt.cpu
            for seed in plan.seeds
            for cycle in store.trial(trial.name, seed).read()[end : end + 1]
            for attempt in store.exam(plan.factory(arm), seed, cycle.state).read()
            if attempt.task in plan.heldout
        ]
        if seconds:
            found[arm.name] = fmean(seconds)
    return found
