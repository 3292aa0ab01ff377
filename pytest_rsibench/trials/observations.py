"""Gathers the observations that the audits are based on.

`trials.accounts` calls it in the main process. It reads the store, and runs nothing.
"""

from collections import defaultdict
from contextlib import suppress
from statistics import fmean

from pytest_rsibench.common import plain_data
from pytest_rsibench.common.failures import without_ids
from pytest_rsibench.contract.errors import show
from pytest_rsibench.job.identify import ProblemSet, kept_problems, problems_log
from pytest_rsibench.job.leniency import leniency_log
from pytest_rsibench.job.outside_learning import looks_log
from pytest_rsibench.plan.arms import FROZEN, SYSTEM
from pytest_rsibench.plan.plan import Plan
from pytest_rsibench.store.answers import Readable, packed_answer, readable_answer
from pytest_rsibench.store.entries import Attempt, Cycle, Signs, changed_parts
from pytest_rsibench.store.events import count_redone, read_notices, read_startup
from pytest_rsibench.store.store import Store
from pytest_rsibench.trials.answer_signs import answer_signs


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
        opinions = _opinions(cycles)
        if len(opinions) > 1:
            signs.opinions.append((opinions[0], opinions[-1]))
    signs.redone = count_redone(store)
    signs.notices, signs.notice_examples = read_notices(store)
    signs.startup = read_startup(store)
    signs.all_zero = _all_zero(plan, store)
    looks = looks_log(store, plan.seeds[0]).read()
    signs.learned_outside_state = any(look.has_learned for look in looks)
    signs.not_deterministic = any(look.varies for look in looks)
    signs.answers = answer_signs(plan, store)
    signs.leniency = "".join(line.found for line in leniency_log(store, plan).read())
    signs.commonest_crash = _commonest_crash(store)
    signs.distinct_states = len(states)
    signs.practice_score = fmean(practice) if practice else None
    return signs


def _commonest_crash(store: Store) -> tuple[int, str] | None:
    """Errors that differ only in numbers and ids count as one."""
    alike: defaultdict[str, list[str]] = defaultdict(list)
    for log in store.exams():
        for fault in (fault for attempt in log.read() for fault in attempt.faults):
            if fault.kind == "crash":
                alike[without_ids(fault.message)].append(fault.message)
    if not alike:
        return None
    commonest = max(alike.values(), key=lambda messages: (len(messages), min(messages)))
    return len(commonest), min(commonest)


def _opinions(cycles: list[Cycle]) -> list[float]:
    return [cycle.opinion for cycle in cycles if cycle.opinion is not None]


def _cpu_per_solve(plan: Plan, store: Store) -> dict[str, float]:
    found = {}
    for arm in dict.fromkeys([SYSTEM, FROZEN, *plan.controls]):
        trial, end = (arm, plan.last_training_cycle(arm)) if arm.trains else (SYSTEM, 0)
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


def _all_zero(plan: Plan, store: Store) -> list[str] | None:
    """If the system answered and never scored: a short answer of its latest, and what was due."""
    sample: tuple[int, Attempt] | None = None
    for seed in plan.seeds:
        for cycle in reversed(store.trial(SYSTEM.name, seed).read()):
            attempts = store.exam(plan.system, seed, cycle.state).read()
            if any(attempt.score for attempt in attempts):
                return None
            answered = [a for a in attempts if not a.crashed and a.task in plan.heldout]
            if answered and not sample:
                # The median length is that of a typical answer, and not of an empty one.
                answered.sort(key=lambda attempt: attempt.answer.size if attempt.answer else 0)
                sample = seed, answered[len(answered) // 2]
    if sample is None:
        return None
    seed, attempt = sample
    lines = {line.name: line for line in problems_log(store, seed).read()}
    problems = kept_problems(store, lines.get(ProblemSet(attempt.task).name))
    if not problems or not attempt.answer:
        return []
    answer = show(readable_answer(store, attempt, Readable()))
    if answer == (expected := show(problems[attempt.index][1])):  # Their types may differ.
        with suppress(plain_data.NotPlain):
            value = plain_data.unpack(packed_answer(store, attempt.answer) or b"")
            answer += f" (of type {type(value).__name__})"
    return [answer, expected]
