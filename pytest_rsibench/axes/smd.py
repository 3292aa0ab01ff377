"""Self-modification depth: the deepest level whose changes can be shown to help.

The checks, the record and the reports read its `DEFINITION`, in the main process.
"""

from collections.abc import Sequence

from pytest_rsibench.axes.contrasts import standing
from pytest_rsibench.axes.definition import AxisDefinition
from pytest_rsibench.axes.measurement import Measurement, Reading
from pytest_rsibench.axes.pooling import Summary
from pytest_rsibench.axes.preconditions import credited_lead
from pytest_rsibench.plan.arms import LEVELS, Arm, knock_out
from pytest_rsibench.plan.plan import Plan
from pytest_rsibench.stats.paired import contrast, family, fewest_seeds
from pytest_rsibench.store.entries import changed_parts
from pytest_rsibench.trials.forecast import Need, exams
from pytest_rsibench.trials.trial import TrialData


def obstacle(plan: Plan) -> str | None:
    if len(plan.seeds) >= fewest_seeds():
        return None
    return _too_few(len(plan.seeds), len({*plan.levels.values()}))


def needs(plan: Plan, arm: Arm) -> list[Need]:
    levels = sorted({*plan.levels.values()})
    if levels == [0]:  # To knock out every part is to be frozen, which needs no trial.
        return []
    return [need for level in levels for need in exams(plan, knock_out(level), [plan.sizes.cycles])]


def measure(trial: TrialData) -> Reading:
    tasks = trial.plan.heldout
    changed = {trial.plan.levels.get(part, 0) for part in changed_parts(trial.cycles())}
    details = {
        "gain": trial.score(tasks, trial.end) - trial.score(tasks, 0),
        "levels": sorted({*trial.plan.levels.values(), *changed}),
        "losses": {str(k): credited_lead(trial, trial.without(k), tasks) for k in sorted(changed)},
        "knock_outs": {f"deny:L{k}": standing(trial.without(k)) for k in sorted(changed)},
    }
    # One seed has no value of its own, since depth is tested across seeds. No change scores 0.
    return Reading(None if changed else 0.0, 1.0, details)


def summarize(measurements: Sequence[Measurement]) -> Summary:
    losses = [m.details["losses"] for m in measurements]
    changed = sorted({level for seed in losses for level in seed})
    if len(measurements) < fewest_seeds(len(changed) or 1):
        return Summary(reason=_too_few(len(measurements), len(changed)))
    contrasts = family({k: [seed.get(k, 0.0) for seed in losses] for k in changed})
    improves = contrast([m.details["gain"] for m in measurements]).direction > 0
    depth = max(
        (int(k) for k, loss in contrasts.items() if improves and loss.direction > 0), default=None
    )
    levels = {
        str(k): {"changed": False, "loss": None, "interval": None}
        for m in measurements
        for k in m.details["levels"]
    } | {
        k: {"changed": True, "loss": loss.difference, "interval": loss.interval}
        for k, loss in contrasts.items()
    }
    return Summary(
        score=0.0 if depth is None else (depth + 1) / len(LEVELS),
        metrics={"depth": depth, "levels": dict(sorted(levels.items()))},
        contrasts={f"deny:L{k}": loss for k, loss in contrasts.items()},
    )


def _too_few(seeds: int, levels: int) -> str:
    needed = fewest_seeds(max(levels, 1))
    return f"Too few seeds ({seeds}) for a knock-out to be significant. Use --rsi-seeds={needed}."


DEFINITION = AxisDefinition(
    name="smd",
    title="depth",
    rank=70,
    knocks_out=True,
    stepwise=True,
    obstacle=obstacle,
    needs=needs,
    measure=measure,
    summarize=summarize,
)
