"""Runs a system through the formulas and stores the results.

`self_reported.trial` submits a `Pass` from the main process, and a job runs it.
"""

import math
from dataclasses import dataclass
from pathlib import Path

from msgspec import Struct

from pytest_rsibench.axes.pooling import clip
from pytest_rsibench.common.outages import Outage
from pytest_rsibench.job.main import Job, LoggedWork
from pytest_rsibench.job.remote_system import SandboxedSystem, broken
from pytest_rsibench.job.retry import Retrier
from pytest_rsibench.plan.limits import Limits
from pytest_rsibench.plan.references import Reference
from pytest_rsibench.sandbox.messages import SystemProcess
from pytest_rsibench.sandbox.sandbox import Faulted
from pytest_rsibench.self_reported.formulas import FORMULAS
from pytest_rsibench.self_reported.interface import ReportedHost, unguarded
from pytest_rsibench.self_reported.system import ReportingSystem, Transcript
from pytest_rsibench.store.entries import Fault
from pytest_rsibench.store.store import Log, Store


@dataclass(frozen=True)
class ReportedPlan:
    system: Reference
    controls: tuple[str, ...]
    seeds: tuple[int, ...]
    cycles: int
    chained: bool
    """Whether one instance goes through all six axes. If not, each axis gets a new one."""
    limits: Limits
    factories: tuple[Reference, ...] = ()
    """The factories of the controls that the user wrote."""

    def factory(self, arm: str) -> Reference:
        return next((factory for factory in self.factories if factory.text == arm), self.system)


class AxisRun(Struct):
    """One arm's pass through one axis."""

    axis: str
    score: float | None
    metrics: dict[str, float | None]
    error: str | None
    fitness: list[float]
    calls: dict[str, int]
    cpu: float
    faults: list[tuple[int, Fault]]

    @property
    def key(self) -> str:
        return self.axis


@dataclass(frozen=True)
class Pass(LoggedWork):
    """Takes a fresh system through one axis, or through all six if they are chained."""

    plan: ReportedPlan
    arm: str
    seed: int
    axis: str

    @property
    def axes(self) -> list[str]:
        return list(FORMULAS) if self.plan.chained else [self.axis]

    def results(self, store: Store) -> Log[AxisRun]:
        return store.log(f"{self.arm}-{self.axes[0]}", self.seed, AxisRun)

    def log(self, store: Store) -> Path:
        return self.results(store).path

    def needs(self, store: Store) -> list[Path]:
        """The files of the store that it reads: none, for it always starts afresh."""
        return []

    def run(self, job: Job, store: Store) -> None:
        # These systems have no set_state(), so an interrupted chain must start again.
        self.log(store).unlink(missing_ok=True)
        results = self.results(store)
        results.drop_partial_line()
        retrier = Retrier(self.plan.limits, store, results.path)
        # Nothing is logged until a try succeeds: a cluster cannot take back a line that it sent.
        for run in retrier.call("the system", lambda: self._try(job, store, retrier)):
            results.append(run)
        job.timer.lap("trial", arm=self.arm, seed=self.seed)

    def _try(self, job: Job, store: Store, retrier: Retrier) -> list[AxisRun]:
        system = ReportingSystem(
            lambda: self._start(job, store),
            frozen=self.arm == "frozen",
            check_caps=lambda: job.costs.check(self.plan.limits.caps),
        )
        runs: list[AxisRun] = []
        try:
            for axis in self.axes:
                runs.append(self._score(system, axis))
                cycles = system.transcript.calls["modify"]
                job.timer.lap("axis", arm=self.arm, seed=self.seed, axis=axis, cycles=cycles)
        except Outage:
            earlier = sum(run.calls.get("modify", 0) for run in runs)
            retrier.record_loss(units=earlier + system.transcript.calls["modify"])
            raise
        finally:
            system.sandbox.close()
        return runs

    def _start(self, job: Job, store: Store) -> SystemProcess:
        factory, limits = self.plan.factory(self.arm), unguarded(self.plan.limits)
        return SandboxedSystem(
            job, factory, limits, self.seed, store, ReportedHost, job.context.root
        ).sandbox

    def _score(self, system: ReportingSystem, axis: str) -> AxisRun:
        system.transcript = seen = Transcript()
        score, error = None, None
        metrics: dict[str, float | None] = {}
        who = "The system" if self.arm == "system" else f"The control {self.arm}"
        try:
            if not system.sandbox.alive:
                raise Faulted(Fault("crash", "its process ended earlier in the chain"))
            score, metrics = FORMULAS[axis](system, self.plan.cycles)
        except Faulted as faulted:
            error = str(broken(f"{who} failed in {axis}", faulted.fault))
        except OverflowError:
            score = math.nan
        if score is not None and math.isnan(score):
            score, error = None, f"{who} overflowed {axis}'s arithmetic. Scale its fitness down."
        return AxisRun(
            axis=axis,
            score=None if score is None else clip(score),
            metrics={
                k: v if v is not None and math.isfinite(v) else None for k, v in metrics.items()
            },
            error=error,
            fitness=seen.fitness,
            calls=dict(seen.calls),
            cpu=seen.cpu,
            faults=seen.faults,
        )
