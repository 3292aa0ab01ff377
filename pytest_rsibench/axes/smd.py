"""Self-modification depth: the deepest level whose changes can be shown to help.

The checks, the record and the reports read its `DEFINITION`, in the main process.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from msgspec import Struct

from pytest_rsibench.axes.contrasts import FinalScore, final_score
from pytest_rsibench.axes.credit import ProblemTable, scores
from pytest_rsibench.axes.definition import DECLARED_LEVELS, AxisDefinition
from pytest_rsibench.axes.measurement import Measurement, Reading
from pytest_rsibench.axes.pooling import Summary, cells_of
from pytest_rsibench.plan.arms import LEVELS, Arm, knock_out
from pytest_rsibench.plan.plan import Plan
from pytest_rsibench.stats.crossed import estimate
from pytest_rsibench.stats.intervals import Rules
from pytest_rsibench.stats.paired import FEWEST_SEEDS, TIE, PairedTest, contrast, fewest_seeds, holm
from pytest_rsibench.store.entries import changed_parts
from pytest_rsibench.trials.forecast import Need, exams
from pytest_rsibench.trials.trial import TrialData


class KnockOuts(Struct):
    gain: float
    levels: list[int]
    losses: dict[str, float]
    """For each level that changed, what its knock-out loses."""
    knock_outs: dict[str, FinalScore] = {}
    parts: dict[str, int] = {}
    """The level of each part that is declared above level 0. There are none before scoring 4."""


def obstacle(plan: Plan) -> str | None:
    return _too_few(len(plan.seeds), FEWEST_SEEDS)


def needs(plan: Plan, arm: Arm) -> list[Need]:
    levels = sorted({*plan.levels.values()})
    if levels == [0]:  # To knock out every part is to be frozen, which needs no trial.
        return []
    return [need for level in levels for need in exams(plan, knock_out(level), [plan.sizes.cycles])]


def measure(trial: TrialData) -> Reading:
    table, levels = ProblemTable(trial, trial.plan.heldout), trial.plan.levels
    changed = sorted({levels.get(part, 0) for part in changed_parts(trial.cycles())})
    columns = {f"loss {k}": [0.0] * len(table.names) for k in {0, *levels.values()}}
    columns["gain"] = table.credited_gains(scores(table.attempts(trial)), table.attempts(trial, 0))
    for level in changed:
        columns[f"loss {level}"] = table.credited_lead(trial, trial.without(level))
        columns[f"deny:L{level}"] = scores(table.attempts(trial.without(level)))
    details = KnockOuts(
        gain=table.mean(columns["gain"]),
        levels=sorted({*levels.values(), *changed}),
        losses={str(k): table.mean(columns[f"loss {k}"]) for k in changed},
        knock_outs={f"deny:L{k}": final_score(trial.without(k)) for k in changed},
        parts={part: level for part, level in sorted(levels.items()) if level},
    )
    # Depth is decided across seeds, unless nothing changed at all.
    return replace(table.reading(details, columns), value=None if changed else 0.0, out_of=1.0)


def summarize(measurements: Sequence[Measurement], rules: Rules) -> Summary:
    """The score is the deepest level shown to help. Its interval ends at the deepest that might."""
    if reason := _too_few(len(measurements), FEWEST_SEEDS):
        return Summary(reason=reason)

    def test(column: str, figure: Callable[[Measurement], float]) -> PairedTest:
        return estimate(cells_of(measurements, column, figure=figure), rules).contrast()

    losses = holm({k: test(f"loss {k}", partial(_loss, k)) for k in _changed(measurements)})
    gain = test("gain", _gain)
    summary = _summary(measurements, gain, losses)
    possible = (int(k) for k, loss in losses.items() if _may_help(gain) and _may_help(loss))
    summary.interval = summary.score or 0.0, _score(max(possible, default=None))
    parts = measurements[0].details_as(KnockOuts).parts
    if parts:
        summary.metrics[DECLARED_LEVELS] = parts
    return summary


def why_zero(metrics: Mapping[str, Any]) -> str:
    if not any(level["changed"] for level in metrics.get("levels", {}).values()):
        return "No part of the system changed in training."
    return (
        "No level is shown to help. That takes both a significant gain from training and a "
        "significant loss when the level is knocked out."
    )


def summarize_scoring_1(measurements: Sequence[Measurement], rules: Rules) -> Summary:
    changed = _changed(measurements)
    if reason := _too_few(len(measurements), fewest_seeds(len(changed) or 1)):
        return Summary(reason=reason)
    losses = holm({k: contrast([_loss(k, m) for m in measurements], rules.alpha) for k in changed})
    return _summary(measurements, contrast(list(map(_gain, measurements)), rules.alpha), losses)


def _summary(
    measurements: Sequence[Measurement], gain: PairedTest, losses: dict[str, PairedTest]
) -> Summary:
    helping = (int(k) for k, loss in losses.items() if gain.direction > 0 and loss.direction > 0)
    depth = max(helping, default=None)
    levels = {
        str(k): {"changed": False, "loss": None, "interval": None}
        for m in measurements
        for k in m.details_as(KnockOuts).levels
    } | {
        k: {"changed": True, "loss": loss.difference, "interval": loss.interval}
        for k, loss in losses.items()
    }
    return Summary(
        score=_score(depth),
        metrics={"depth": depth, "levels": dict(sorted(levels.items()))},
        contrasts={f"deny:L{k}": loss for k, loss in losses.items()},
    )


def _changed(measurements: Sequence[Measurement]) -> list[str]:
    return sorted({level for m in measurements for level in m.details_as(KnockOuts).losses})


def _loss(level: str, measurement: Measurement) -> float:
    return measurement.details_as(KnockOuts).losses.get(level, 0.0)


def _gain(measurement: Measurement) -> float:
    return measurement.details_as(KnockOuts).gain


def _may_help(difference: PairedTest) -> bool:
    return difference.interval is None or difference.interval[1] > TIE


def _score(depth: int | None) -> float:
    return 0.0 if depth is None else (depth + 1) / len(LEVELS)


def _too_few(seeds: int, needed: int) -> str | None:
    if seeds >= needed:
        return None
    return f"Too few seeds ({seeds}) for a knock-out to be significant. Use --rsi-seeds={needed}."


DEFINITION = AxisDefinition(
    name="smd",
    title="depth",
    meaning=(
        "How deep the changes that matter go, from learned values (0.2) to the system's own "
        "source (1)."
    ),
    advice=(
        "Declare each part's level, and see in the row's figures which levels lose nothing when "
        "they are knocked out."
    ),
    rank=70,
    has_own_arms=True,
    stepwise=True,
    obstacle=obstacle,
    needs=needs,
    measure=measure,
    summarize=summarize,
    summarize_scoring_1=summarize_scoring_1,
    rests_on_levels=True,
    why_zero=why_zero,
)
