"""The built-in checks of the reported protocol, collected as `rsibench::`."""

import pytest

from pytest_rsibench.axes.measurement import Reading, not_measured
from pytest_rsibench.plugin.scorer import Scorer
from pytest_rsibench.reported.trial import Passes, ReportedTrial, reading

_NEEDS_STATES = not_measured("It needs the measured protocol: give the system solve(problem).")


def test_improves(rsi_system: ReportedTrial, rsi_score: Scorer) -> None:
    system = rsi_system._passes
    system.run("itq")
    # RSI-CheckRunner never asks a system to work unmodified, so one that cannot is not at fault.
    if error := system.beside("frozen").attempt("itq").error:
        why = error.partition("\n")[0]
        return rsi_score._record(not_measured(f"{why}. Make evaluate() work before any modify()."))
    return _contrast(system, "frozen", rsi_score)


@pytest.mark.rsi_axis("smd")
def test_smd(rsi_system: ReportedTrial, rsi_score: Scorer) -> None:
    _axis(rsi_system._passes, "smd", rsi_score)


@pytest.mark.rsi_axis("itq")
def test_itq(rsi_system: ReportedTrial, rsi_score: Scorer) -> None:
    _axis(rsi_system._passes, "itq", rsi_score)


@pytest.mark.rsi_axis("odr")
def test_odr(rsi_system: ReportedTrial, rsi_score: Scorer) -> None:
    _axis(rsi_system._passes, "odr", rsi_score)


@pytest.mark.rsi_axis("mas")
def test_mas(rsi_system: ReportedTrial, rsi_score: Scorer) -> None:
    _axis(rsi_system._passes, "mas", rsi_score)


@pytest.mark.rsi_axis("ssm")
def test_ssm(rsi_system: ReportedTrial, rsi_score: Scorer) -> None:
    _axis(rsi_system._passes, "ssm", rsi_score)


@pytest.mark.rsi_axis("agg")
def test_agg(rsi_system: ReportedTrial, rsi_score: Scorer) -> None:
    _axis(rsi_system._passes, "agg", rsi_score)


def test_compounds(rsi_seed: int, rsi_score: Scorer) -> None:
    rsi_score._record(_NEEDS_STATES)


def test_recursive(rsi_seed: int, rsi_score: Scorer) -> None:
    rsi_score._record(_NEEDS_STATES)


def test_control(rsi_system: ReportedTrial, rsi_score: Scorer, control: str) -> None:
    _contrast(rsi_system._passes, control, rsi_score)


def _axis(system: Passes, axis: str, score: Scorer) -> None:
    ours = reading(system.run(axis))
    score._record(ours, {c: reading(system.beside(c).attempt(axis)) for c in system.plan.controls})


def _contrast(system: Passes, control: str, score: Scorer) -> None:
    ours, theirs = system.standing(), system.beside(control).standing()
    details = {"against": control, "system": ours, "control": theirs}
    score._record(Reading(ours["score"] - theirs["score"], 1.0, details))
