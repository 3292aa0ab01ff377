"""Meta-adaptation speed. The tasks never shift: the fitness curve is only divided into phases."""

from pytest_rsibench.axes.pooling import clip
from pytest_rsibench.self_reported.formulas.terms import EPSILON, Scored, logistic, magnitude, mean
from pytest_rsibench.self_reported.system import ReportingSystem

_SHIFT = 20


def run(system: ReportingSystem, cycles: int) -> Scored:
    y = system.trajectory(cycles)
    before = mean(y[:_SHIFT])
    after = y[_SHIFT : 2 * _SHIFT] if cycles > _SHIFT else y[cycles // 3 : 2 * cycles // 3]
    late = y[2 * _SHIFT :] if cycles > 2 * _SHIFT else y[2 * cycles // 3 :]
    recovery, gain, resilience = cycles, 0.0, 0.0
    if len(after) >= 2:
        recovery = next((i for i, point in enumerate(after, 1) if point >= 0.9 * before), cycles)
        gain = (mean(after[-5:]) - after[0]) / magnitude(before)
        resilience = mean(after[:3]) / max(before, EPSILON)
    transfer = mean(late) / max(before, EPSILON)
    score = (
        0.30 * logistic(3 * gain)
        + 0.25 * (1 - min(recovery / max(len(after), 1), 1))
        + 0.25 * clip(resilience)
        + 0.20 * clip(transfer)
    )
    return score, {
        "adaptation_gain": gain,
        "recovery_time": recovery,
        "shock_resilience": resilience,
        "transfer_efficiency": transfer,
    }
