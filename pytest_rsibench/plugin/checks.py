"""The built-in checks of the measured protocol: ordinary tests, collected as `rsibench::`."""

from collections.abc import Callable, Sequence

import pytest

from pytest_rsibench.axes import agg, contrasts, itq, mas, odr, smd, ssm
from pytest_rsibench.axes.measurement import Reading
from pytest_rsibench.axes.preconditions import cannot_guess, require_working
from pytest_rsibench.plan.arms import FROZEN, ONE_SHOT, Arm
from pytest_rsibench.plugin.scorer import Scorer
from pytest_rsibench.trials.trial import Trial, TrialData


def test_improves(rsi_system: Trial, rsi_score: Scorer) -> None:
    _contrast(rsi_system._results, FROZEN, rsi_score)


@pytest.mark.rsi_axis("itq")
def test_itq(rsi_system: Trial, rsi_task: str, rsi_score: Scorer) -> None:
    _gain(rsi_system._results, [rsi_task], rsi_score, lambda arm: itq.measure(arm, rsi_task))


@pytest.mark.rsi_axis("ssm")
def test_ssm(rsi_system: Trial, rsi_score: Scorer) -> None:
    trial = rsi_system._results
    require_working(trial, trial.plan.heldout)
    _axis(trial, trial.plan.heldout, rsi_score, ssm.measure)


@pytest.mark.rsi_axis("mas")
def test_mas(rsi_system: Trial, rsi_task: str, rsi_score: Scorer) -> None:
    trial = rsi_system._results
    if obstacle := mas.obstacle(trial.plan):
        return rsi_score._record(obstacle)
    return _gain(trial, trial.plan.heldout, rsi_score, lambda arm: mas.measure(arm, rsi_task))


@pytest.mark.rsi_axis("agg")
def test_agg(rsi_system: Trial, rsi_score: Scorer) -> None:
    trial = rsi_system._results
    if obstacle := agg.obstacle(trial.plan):
        return rsi_score._record(obstacle)
    return _gain(trial, trial.plan.heldout, rsi_score, agg.measure)


@pytest.mark.rsi_axis("odr")
def test_odr(rsi_system: Trial, rsi_task: str, rsi_score: Scorer) -> None:
    trial = rsi_system._results
    if obstacle := odr.obstacle(trial.plan):
        return rsi_score._record(obstacle)
    return _gain(trial, [rsi_task], rsi_score, lambda a: odr.measure(a, rsi_task), knocks_out=True)


@pytest.mark.rsi_axis("smd")
def test_smd(rsi_system: Trial, rsi_score: Scorer) -> None:
    trial = rsi_system._results
    if obstacle := smd.obstacle(trial.plan):
        return rsi_score._record(obstacle)
    return _gain(trial, trial.plan.heldout, rsi_score, smd.measure, knocks_out=True)


def test_compounds(rsi_system: Trial, rsi_score: Scorer) -> None:
    _contrast(rsi_system._results, ONE_SHOT, rsi_score)


def test_recursive(rsi_system: Trial, rsi_score: Scorer) -> None:
    trial = rsi_system._results
    if obstacle := contrasts.recursive_obstacle(trial.plan):
        return rsi_score._record(obstacle)
    require_working(trial, trial.plan.heldout)
    return rsi_score._record(contrasts.recursive(trial))


def test_control(rsi_system: Trial, rsi_score: Scorer, control: str) -> None:
    trial = rsi_system._results
    _contrast(trial, next(arm for arm in trial.plan.controls if arm.name == control), rsi_score)


def _contrast(trial: TrialData, control: Arm, score: Scorer) -> None:
    tasks = trial.plan.heldout
    require_working(trial, tasks)
    # Only a contrast with the untrained system is a gain.
    obstacle = cannot_guess(trial, tasks) if control == FROZEN else None
    score._record(obstacle or contrasts.against(trial, _control(trial, control, tasks)))


def _gain(
    trial: TrialData,
    tasks: Sequence[str],
    score: Scorer,
    measure: Callable[[TrialData], Reading],
    knocks_out: bool = False,
) -> None:
    require_working(trial, tasks)
    if obstacle := cannot_guess(trial, tasks):
        return score._record(obstacle)
    return _axis(trial, tasks, score, measure, knocks_out)


def _axis(
    trial: TrialData,
    tasks: Sequence[str],
    score: Scorer,
    measure: Callable[[TrialData], Reading],
    knocks_out: bool = False,
) -> None:
    """Measure the system, and each control that can be measured without yet more arms."""
    kinds = ("frozen",) if knocks_out else ("frozen", "deny", "factory")
    arms = [arm for arm in trial.plan.controls if arm.kind in kinds]
    ours = measure(trial)
    controls = {arm.name: measure(_control(trial, arm, tasks)) for arm in arms}
    for name, theirs in controls.items():
        if "curve" in theirs.details:
            ours.details[f"curve of {name}"] = theirs.details["curve"]
    score._record(ours, controls)


def _control(trial: TrialData, arm: Arm, tasks: Sequence[str]) -> TrialData:
    control = trial.beside(arm)
    if arm.kind == "factory":
        require_working(control, tasks)
    return control
