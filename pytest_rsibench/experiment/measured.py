"""A run of the measured protocol: finding its suite and controls, and making its plan."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from pytest_rsibench.axes import AXES
from pytest_rsibench.axes.claims import CLAIMS
from pytest_rsibench.axes.contrasts import control_check
from pytest_rsibench.axes.definition import Definition
from pytest_rsibench.axes.measurement import Reading
from pytest_rsibench.contract import Task
from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.dispatch.dispatcher import Dispatcher
from pytest_rsibench.dispatch.local import Executor
from pytest_rsibench.experiment.protocol import Check, Facts, Trials
from pytest_rsibench.experiment.request import Request
from pytest_rsibench.experiment.selection import looks_before
from pytest_rsibench.job.probes import SuiteFacts, SuiteProbe, SystemFacts
from pytest_rsibench.plan.arms import FROZEN, SYSTEM, Arm, own_control, parse_control
from pytest_rsibench.plan.plan import Plan, Sizes
from pytest_rsibench.plan.references import Reference
from pytest_rsibench.plan.suite_source import SuiteSource, find_suite, installed_suites
from pytest_rsibench.plan.versions import History
from pytest_rsibench.store.store import Store
from pytest_rsibench.trials.accounts import Accounts, read_accounts
from pytest_rsibench.trials.forecast import Need, Workload, forecast
from pytest_rsibench.trials.planner import Demand, Planner
from pytest_rsibench.trials.trial import Trial, TrialData

DEFAULT_SUITE = "programs"
DEFINITIONS: dict[str, Definition] = {**AXES, **CLAIMS}

Offered = Mapping[str, Callable[[], Reference]]
"""The suites of pytest's hooks, by name. Only the one that is used gets pickled."""


@dataclass(frozen=True)
class Measured:
    facts: Facts
    plan: Plan
    root: Path
    looks: tuple[int, ...] = ()
    """The seeds before which `--rsi-stop-early` may end the run."""
    audits: bool = True

    def trials(self, dispatcher: Dispatcher, checks: Collection[Check], scratch: Path) -> Trials:
        plan, needs = self.plan, {name: self._needs([name]) for name in {c.name for c in checks}}
        tasks, shifted, controls = set[str](), set[int](), dict[int, dict[Arm, None]]()
        by_seed: dict[int, set[Need]] = {}
        for check in checks:
            by_seed.setdefault(check.seed, set()).update(needs[check.name])
            if check.task:
                tasks.add(check.task)
            elif needs[check.name]:
                tasks.update(plan.heldout)
            for need in needs[check.name]:
                if need.cycle > plan.sizes.cycles:
                    shifted.add(check.seed)
                if control := need.control(plan):
                    controls.setdefault(check.seed, {})[control] = None
        demand = Demand(
            tasks=frozenset(tasks),
            trained=frozenset(check.seed for check in checks),
            shifted=frozenset(shifted),
            controls={
                seed: sorted(arms, key=lambda arm: (arm == FROZEN, arm.name))
                for seed, arms in controls.items()
            },
            needs=by_seed,
            looks=self.looks,
            audits=self.audits,
        )
        planner = Planner(self.plan, dispatcher, demand)
        arms = {arm.name: arm for arm in (SYSTEM, *self.plan.controls)}
        return lambda arm, seed: Trial(TrialData(planner, arms[arm], seed), self.root, scratch)

    def read(self, check: Check, trial: Trial) -> Reading:
        return definitions(self.plan)[check.name].read(trial._data, check.task)

    def tasks(self) -> Mapping[str, Task]:
        return {task.name: task for task in self.plan.suite.load(self.root).heldout}

    def accounts(self, store: Store) -> Accounts:
        return read_accounts(self.plan, store)

    def forecast(self, names: Collection[str]) -> dict[str, Workload]:
        return forecast(self.plan, self._needs(names))

    def _needs(self, names: Collection[str]) -> list[Need]:
        asked = (one for name, one in definitions(self.plan).items() if name in names)
        return [need for definition in asked for need in definition.all_needs(self.plan)]


def definitions(plan: Plan) -> dict[str, Definition]:
    """The definition of every axis, claim and control of this plan, by name."""
    return DEFINITIONS | {arm.name: control_check(arm) for arm in plan.controls}


def prepare(
    request: Request, system: SystemFacts, jobs: Executor, store: Store, offered: Offered
) -> Measured:
    source = suite_source(request.suite or system.suite or DEFAULT_SUITE, request, offered)
    history = request.history.history if request.history else None
    source = replace(source, for_history=history is not None)
    suite = jobs.run(SuiteProbe(source), store)
    if history:
        _refuse_trained_controls(request)
    controls = []
    for name, factory in request.controls.items():
        # A system that failed has no parts for a knock-out to name. Its checks will say why.
        if system.failure and not (factory and system.outage):
            controls.append(Arm(name, trains=False))
        elif factory:
            controls.append(own_control(name, factory))
            probe = system.control_probe(factory, request.seeds[0], request.limits)
            system = system.with_control(jobs.run(probe, store))
        else:
            controls.append(parse_control(name, system.levels))
    _refuse_samples_that_cannot_differ(controls, system, request)
    plan = Plan(
        system=request.system,
        suite=source,
        seeds=request.seeds,
        sizes=_sizes(request, suite, history),
        limits=replace(
            request.limits,
            secret=_with_copies(suite.data_files, history),
            private=(*request.limits.private, *_with_copies(suite.folders, history)),
        ),
        levels=system.levels,
        heldout=tuple(sorted(suite.split["heldout"])),
        shifted=tuple(sorted(suite.split["shifted"])),
        has_goals=suite.has_goals,
        controls=tuple(controls),
        train=tuple(sorted(suite.split["train"])),
        traits=system.traits,
        history=history,
        suite_files=tuple(map(Path, suite.sources)) if history else (),
    )
    facts = Facts(
        protocol="measured",
        checks={d.name: d.split for d in sorted(DEFINITIONS.values(), key=lambda d: d.rank)},
        sizes=asdict(plan.sizes),
        system_sources=system.sources,
        failure=system.failure,
        outage=system.outage,
        suite=suite.name,
        suite_arguments=source.arguments,
        levels=system.levels,
        data=suite.data,
        example=suite.example,
        split=suite.split,
        evaluator_sources=suite.sources,
    )
    looks = tuple(request.seeds[count] for count in looks_before(request, request.seeds[-1]))
    return Measured(facts, plan, request.context.root, looks, audits=not request.debug)


def _sizes(request: Request, suite: SuiteFacts, history: History | None) -> Sizes:
    if history is None:
        return Sizes(**{**suite.sizes, **request.sizes})
    last = history.length - 1
    problems = request.sizes.get("problems") or suite.most_rows or suite.sizes["problems"]
    return Sizes(last, 0, problems, request.sizes.get("checkpoints", last))


def _with_copies(files: tuple[Path, ...], history: History | None) -> tuple[Path, ...]:
    """The files, and their copies in the versions from git."""
    trees = [one.tree for one in history.every_version if one.tree] if history else []
    return (*files, *(tree.place_of(file) for tree in trees for file in files))


def _refuse_samples_that_cannot_differ(
    controls: list[Arm], system: SystemFacts, request: Request
) -> None:
    traits = system.traits.get(request.system.text)
    for arm in controls:
        if arm.pooling and traits and traits.deterministic:
            raise InputError(
                f"The control {arm.name} samples answers, and the system declares `deterministic = "
                "True`, so they would all be the same. Measure a variant that samples."
            )


def _refuse_trained_controls(request: Request) -> None:
    for name, factory in request.controls.items():
        if factory or name.startswith("deny:") or parse_control(name, {}).trains:
            raise InputError(
                f"The control {name} has to be trained, and with --rsi-history nothing is. The "
                "first version is the control. Leave it out, or name it as a version."
            )


def suite_source(suite: str | Reference, request: Request, offered: Offered) -> SuiteSource:
    if isinstance(suite, Reference):
        return SuiteSource(suite)
    if suite in offered:
        return SuiteSource(offered[suite]())
    return find_suite(suite, installed_suites(), request.suite_home, others=offered)
