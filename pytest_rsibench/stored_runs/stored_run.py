"""A run's folder, opened for reading, and the check that it still holds all that the run wrote.

The commands use it in the main process. It imports neither the system nor the suite.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, NoReturn

from pytest_rsibench.common.failures import Unmeasurable
from pytest_rsibench.common.secrets import HIDDEN, remember, remember_masked
from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.dispatch.dispatcher import Dispatcher
from pytest_rsibench.job.identify import ProblemSet, problems_log
from pytest_rsibench.job.main import Work
from pytest_rsibench.plan.arms import (
    FROZEN,
    SYSTEM,
    VERSION,
    Arm,
    every_arm,
    names_a_factory,
    own_control,
    parse_control,
)
from pytest_rsibench.plan.kinds import Kind, stored_kind
from pytest_rsibench.plan.limits import Limits
from pytest_rsibench.plan.plan import Plan, Sizes
from pytest_rsibench.plan.references import Reference
from pytest_rsibench.plan.suite_source import SuiteSource
from pytest_rsibench.plan.version_controls import version_controls
from pytest_rsibench.record import files
from pytest_rsibench.record.schema import Record
from pytest_rsibench.store.entries import Attempt, Cycle
from pytest_rsibench.store.manifest import Manifest
from pytest_rsibench.store.run_folder import HOME, run_to_read
from pytest_rsibench.store.store import Store
from pytest_rsibench.trials.planner import Demand, Planner

NO_ANSWERS = "This run kept no inputs or answers: version 0.1 made it. A new run will keep them."
NOT_IN_THE_RUN = "It needs a trial or an exam that the run does not have."

_REMEDY = "Restore it from a copy, or have --rsi-resume do the lost work again."


class Examined(NamedTuple):
    """The attempts of one arm's state after one cycle."""

    arm: str
    seed: int
    cycle: int
    attempts: list[Attempt]


class StoredRun:
    def __init__(self, name: str | Path, home: Path = Path(HOME)) -> None:
        """`name` is a run's folder, its name under `home`, or `latest`."""
        folder, self.manifest = run_to_read(home, str(name))
        if self.manifest.option("protocol") != "measured":
            raise InputError(
                f"{folder.name} used the reported protocol, which has no states or problems. "
                "`pytest-rsibench report` shows all that it has."
            )
        self.store, self.plan = Store(folder), _plan(self.manifest)
        self.suite: str = self.manifest.option("suite")
        self._remember_secrets()

    def _remember_secrets(self) -> None:
        """The manifest has the references as they were typed, and the record shows what to mask."""
        remember([self.manifest.settings, self.manifest.versions, self.manifest.suite.arguments])
        record = None
        with suppress(InputError):  # Whatever needs a damaged record reports it.
            record = self._shared_record
        if record is None:
            return
        names = {record.system: self.plan.system.text, record.suite or "": self.suite}
        for masked, typed in (names | self._typed_controls(record)).items():
            remember_masked(typed or "", masked)
        versions = next(iter(self.manifest.versions.values()), [])
        for masked, (typed, _) in zip(record.version_names, versions, strict=False):
            remember_masked(typed, masked)

    def _typed_controls(self, record: Record) -> dict[str, str]:
        """Each control whose name has a secret, by the name that the record gives it."""
        pairs = zip(record.settings.controls, self.manifest.option("control"), strict=False)
        return {masked: typed for masked, typed in pairs if HIDDEN in masked}

    @cached_property
    def _shared_record(self) -> Record | None:
        path = self.store.folder / "record.json"
        return files.load(path) if path.exists() else None

    @cached_property
    def record(self) -> Record | None:
        """The run's record, or None if the run was killed or is still going.

        Its controls are named as in the plan, with any secret, since their logs are found by name.
        """
        record = self._shared_record
        if record is None:
            return None
        names = self._typed_controls(record)

        def as_typed(text: str) -> str:
            for masked, typed in names.items():
                if text.startswith("rsibench::"):  # pytest escapes a test's id.
                    text = text.replace(_as_in_id(masked), _as_in_id(typed))
                else:
                    text = text.replace(masked, typed)
            return text

        return files.rewritten(record, as_typed) if names else record

    @property
    def seeds(self) -> list[int]:
        """Fewer than the plan's, if the run stopped early."""
        return self.record.seeds if self.record else list(self.plan.seeds)

    @property
    def problem_limit(self) -> int | None:
        """How many of each task's problems its curves are of. None stands for all."""
        stop = self.record.problem_limit if self.record else None
        return stop or self.plan.sizes.curve_limit

    def trial(self, seed: int | None) -> tuple[int, list[Cycle]]:
        """The system's cycles at a seed, by default the first."""
        seeds = self.seeds
        seed = seeds[0] if seed is None else seed
        if seed not in seeds:
            raise InputError(f"There is no seed {seed}: they are {seeds[0]} to {seeds[-1]}.")
        cycles = self.store.trial(SYSTEM.name, seed).read()
        if not cycles:
            raise InputError(f"The run did not get as far as seed {seed}. Try an earlier one.")
        return seed, cycles

    def attempts(self, arm: Arm, seed: int, cycle: Cycle) -> list[Attempt]:
        found = self.store.exam(self.plan.factory(arm), seed, cycle.state).read()
        return sorted(found, key=lambda attempt: attempt.key)

    def exams(self) -> Iterator[Examined]:
        """Every exam, under each arm and cycle that it stands for."""
        for seed in self.plan.seeds:
            ours = list(self._exams(SYSTEM, seed))
            yield from ours
            # `frozen` is the untrained system, at each point where the system was examined.
            untrained = ours[0].attempts if ours and ours[0].cycle == 0 else []
            for exam in ours:
                tasks = {attempt.task for attempt in exam.attempts}
                attempts = [attempt for attempt in untrained if attempt.task in tasks]
                if attempts:
                    yield Examined(FROZEN.name, seed, exam.cycle, attempts)
            for arm in every_arm(self.plan.controls):
                if arm not in (SYSTEM, FROZEN):
                    yield from self._exams(arm, seed)

    def _exams(self, arm: Arm, seed: int) -> Iterator[Examined]:
        own = self.store.trial(arm.name, seed).read()
        cycles = self._shared_cycles(arm, seed) if arm.chooses_round or not own else own
        planned = [cycle for cycle in cycles if self.plan.examines(arm, cycle.number)]
        listed = [cycle.state for cycle in planned]
        for cycle in cycles:
            # A user's own check may have examined any state, so only repeats are left out.
            if cycle not in planned and cycle.state in listed:
                continue
            attempts = self.attempts(arm, seed, cycle)
            # Each round is tried on training tasks, and the best is examined.
            if arm.chooses_round:
                last = cycle.number == self.plan.sizes.cycles
                tried = self.attempts(arm, seed, own[cycle.number]) if own and cycle.number else []
                attempts = [a for a in attempts if last and a.task in self.plan.heldout]
                attempts += [a for a in tried if a.task in self.plan.train]
            if attempts:
                yield Examined(arm.name, seed, cycle.number, attempts)

    def _shared_cycles(self, arm: Arm, seed: int) -> list[Cycle]:
        """The cycles that the planner gave an arm, which may be those of an equal arm."""
        was_used = arm in self.plan.controls or self.store.trial(arm.name, seed).path.exists()
        was_used = was_used or bool(self.record and arm.name in self.record.arms)
        if was_used and self.manifest.levels is not None:
            planner = Planner(self.plan, Dispatcher(self.store, NoJobs(), shared=False), Demand())
            shifts = arm.has_curve and arm in self.plan.controls and self.plan.shifted
            ends = [self.plan.last_training_cycle(arm)]
            if shifts:
                ends.insert(0, self.plan.sizes.last_cycle)
            for last in ends:
                with suppress(Unmeasurable):
                    return planner.cycles(arm, seed, last)
        return []


class NoJobs:
    """An executor for a run that is only read."""

    width = 0

    def run(self, work: Work[object], store: Store) -> NoReturn:
        raise Unmeasurable(NOT_IN_THE_RUN)

    def close(self) -> None:
        """There is no process to end."""


def refuse_damage(store: Store, plan: Plan, record: Record | None) -> None:
    """Raise InputError, naming the file, if a log has lost some of its lines."""
    _check_trials(store)
    solves = 0
    for seed in plan.seeds:
        attempts = [attempt for log in store.exams(seed) for attempt in log.read()]
        solves += sum(not attempt.reused for attempt in attempts) + store.solves_set_aside(seed)
        solves += sum(len(log.read()) for log in store.repeats(seed))
        problems = problems_log(store, seed)
        kept = {line.name for line in problems.read()}
        # Version 0.1 kept neither answers nor problems.
        for task in sorted({attempt.task for attempt in attempts if attempt.answer}):
            if ProblemSet(task).name not in kept:
                raise InputError(
                    f"{problems.path} is missing or damaged: it lacks the problems of the task "
                    f"{task!r}. {_REMEDY}"
                )
    if record is None:
        return
    recorded = sum(spend.calls.get("solve", 0) for spend in record.budget.values())
    if solves < recorded:
        raise InputError(
            f"{store.folder / 'exams'} is damaged: its logs have {solves:,} of the {recorded:,} "
            f"answers that the record counts. {_REMEDY}"
        )


def _check_trials(store: Store) -> None:
    """The event log says how far each trial got. A cycle is logged before its event."""
    reached: dict[tuple[str, int], int] = {}
    for event in store.events.read():
        match event:
            case {"event": "cycle", "arm": str(arm), "seed": int(seed), "number": int(number)}:
                reached[arm, seed] = max(number, reached.get((arm, seed), 0))
    for (arm, seed), last in reached.items():
        log = store.trial(arm, seed)
        found = len(log.read())
        if found <= last:
            raise InputError(
                f"{log.path} is damaged: it has {found} of its {last + 1} lines. {_REMEDY}"
            )


def _plan(manifest: Manifest) -> Plan:
    """Rebuild the parts of the run's plan that are needed to find its logs."""
    option, split = manifest.option, manifest.suite.split
    kind = stored_kind(option("protocol"), manifest.versions, from_results=manifest.from_results)
    stored = {name: option(name) for name in ("cycles", "budget", "problems", "checkpoints")}
    # With a run of versions for each seed, the seeds need not follow one another.
    seeds = tuple(int(seed) for seed in manifest.versions if seed)
    first = option("first_seed")
    return Plan(
        kind=kind,
        system=_named(option("system")),
        suite=SuiteSource(_named(option("suite"))),
        seeds=seeds or tuple(range(first, first + option("seeds"))),
        sizes=Sizes(**kind.sizes(stored, stored, None), exam=manifest.exam),
        limits=Limits(),
        levels=manifest.levels or {},
        heldout=tuple(sorted(split["heldout"])),
        shifted=tuple(sorted(split["shifted"])),
        train=tuple(sorted(split["train"])),
        has_goals=False,
        traits=manifest.traits,
        controls=tuple(_control(name, manifest.levels, kind) for name in option("control")),
    )


def _control(name: str, levels: dict[str, int] | None, kind: Kind) -> Arm:
    if name.startswith(VERSION) and not kind.trains:
        return version_controls([name], kind)[name]
    # Up to release 0.3, a trained run's `version:make` was a factory in the module `version`.
    if names_a_factory(name) or name.startswith(VERSION):
        return own_control(name, _named(name))
    with suppress(InputError):
        return parse_control(name, levels or {})
    return Arm(name)  # Version 0.1 kept no levels. The arm's log goes by its name alone.


def _as_in_id(name: str) -> str:
    return name.encode("unicode_escape").decode()


def _named(text: str) -> Reference:
    return Reference(text, module="", attribute="")
