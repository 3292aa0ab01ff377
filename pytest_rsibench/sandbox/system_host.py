"""Wraps the system in its own process, and makes its `practice`. `child` calls these methods."""

import gc
import math
import os
import pickle
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from pytest_rsibench.common import confinement, folders, plain_data
from pytest_rsibench.common.outages import outage_behind
from pytest_rsibench.contract import Feedback, child_requests, spending
from pytest_rsibench.contract.errors import InputError, caused_by_budget, show, suggest
from pytest_rsibench.plan.arms import LEVELS
from pytest_rsibench.plan.event_loop import awaited
from pytest_rsibench.plan.factory import Traits, make_system, read_traits, solves_batches
from pytest_rsibench.plan.seeding import derive, reseed
from pytest_rsibench.plan.versions import Version
from pytest_rsibench.sandbox.connection import JobConnection, overlapping_call
from pytest_rsibench.sandbox.messages import Setup
from pytest_rsibench.store.state import WithFiles, decode, digest, encode

Ticket = tuple[int, bytes | None, int]
"""Which training problem this is, and nothing of its task: (cycle, goal, position)."""

Offer = tuple[Ticket, bytes]
"""A ticket and a pickled input."""

METHODS = {
    "modify": "modify(practice)",
    "solve": "solve(problem)",
    "get_state": "get_state()",
    "set_state": "set_state(state)",
}

_COLLECTIONS = (dict, frozenset, list, set, tuple)

# Not an attribute of each problem, so that a system can keep problems in its state.
_connection: JobConnection | None = None
_trial_seed = 0
_training_files: dict[Ticket | None, folders.Files] = {}
_training_folders: dict[Ticket | None, Path] = {}


@dataclass(frozen=True, eq=False)
class Problem:
    input: Any
    _ticket: Ticket | None = field(repr=False)

    @property
    def seed(self) -> int:
        seed = _trial_seed if _connection else child_requests.ask("seed")
        return derive(seed, "problem", repr(self._ticket))

    @property
    def folder(self) -> Path | None:
        if not _is_own_process():
            return child_requests.ask("folder", self._ticket)  # type: ignore[no-any-return]
        return _training_folder(self._ticket)

    def query(self, x: Any) -> Any:
        return self._ask("query", plain_data.pack(x))

    def reset(self) -> Any:
        return self._ask("reset")

    def step(self, action: Any) -> Any:
        return self._ask("step", plain_data.pack(action))

    def _ask(self, request: str, *args: object) -> Any:
        return _ask_job(None, request, self._ticket, *args)


@dataclass(frozen=True, eq=False)
class ExamProblem(Problem):
    _seed: int = field(repr=False)
    _call_id: int | None = field(repr=False)
    """Set if calls overlap, so that a query from any thread counts against this problem."""
    _folder: Path | None = field(repr=False)

    @property
    def folder(self) -> Path | None:
        return self._folder

    @property
    def seed(self) -> int:
        return self._seed

    def _ask(self, request: str, *args: object) -> Any:
        return _ask_job(self._call_id, request, None, *args)


@dataclass(frozen=True)
class Practice:
    problems: list[Problem] = field(repr=False)
    cycle: int

    @property
    def remaining(self) -> int:
        return int(_ask_job(None, "remaining"))

    def score(self, problem: Problem, answer: Any) -> float:
        return float(_ask_job(None, "score", _ticket(problem), _packed(problem, answer)))

    def feedback(self, problem: Problem, answer: Any) -> Feedback:
        return Feedback(*_ask_job(None, "feedback", _ticket(problem), _packed(problem, answer)))

    def expected(self, problem: Problem) -> Any:
        return _ask_job(None, "expected", _ticket(problem))

    def propose(self, goal: Any) -> list[Problem]:
        return _problems(_ask_job(None, "propose", plain_data.pack(goal)))

    def spend(self, *, tokens: int | None = None, usd: float | None = None) -> None:
        spending.spend(tokens=tokens, usd=usd)

    def _trials(self, problems: list[Problem], packed_state: bytes) -> Any:
        """Have the job run and score a Harbor trial of each problem. Each costs one unit."""
        return _ask_job(None, "trials", [_ticket(problem) for problem in problems], packed_state)


# Systems may keep these in their states. Under another module's name, an equal part would pickle
# to other bytes, and so count as changed.
Problem.__module__ = Practice.__module__ = "pytest_rsibench.trials.guest"


class SystemHost:
    """Each public method answers the job's call of that name."""

    modules: tuple[str, ...] = (__name__,)
    """For the fork server to import once, so that no child has to."""

    def __init__(self, setup: Setup, connection: JobConnection) -> None:
        global _connection
        _connection = connection
        self._children = child_requests.RequestServer(setup.scratch)
        child_requests.handlers.update(
            job=_ask_job,
            seed=lambda: _trial_seed,
            folder=_training_folder,
            spend=lambda tokens, usd: spending.spend(tokens=tokens, usd=usd),
        )
        confinement.confine(setup.limits.confinement(setup.context.root))
        self._setup, self._workdir = setup, setup.workdir
        self._factory = setup.factory.load(setup.context.root)
        self._system: Any = None
        self._parts: dict[str, str | bytes] = {}

    def close(self) -> None:
        """Release what the system holds.

        Only a host that runs in the job's own process needs this.
        """
        self._children.close()

    def ready(self) -> None:
        """Returns once the imports are done."""

    def suite(self) -> str | bool:
        """The factory's `suite` attribute if that is text, and else whether it has one."""
        suite = getattr(self._factory, "suite", None)
        return suite if isinstance(suite, str) else suite is not None

    def factory(self, seed: int, version: Version | None = None) -> None:
        global _trial_seed
        setup, _trial_seed = self._setup, seed
        factory = replace(setup.factory, version=version)
        self._system = make_system(factory, setup.context.root, seed, setup.workdir)

    def discard(self) -> None:
        """Drop the system and its files, so that the factory can be called again."""
        self._system, self._parts = None, {}
        gc.collect()
        shutil.rmtree(self._workdir)
        self._workdir.mkdir()
        os.chdir(self._workdir)

    def traits(self) -> Traits:
        return read_traits(self._system)

    def protocol(self) -> str:
        return "measured"

    def describe(self) -> dict[str, int]:
        """Check the contract, and return each part's level."""
        for name, signature in METHODS.items():
            if name == "solve" and solves_batches(self._system):
                continue
            if not callable(getattr(self._system, name, None)):
                raise InputError(_missing_method(self._system, name, signature))
        state = encode(awaited(self._system.get_state()), self._workdir)
        levels = getattr(self._system, "levels", None) or {}
        _check_levels(levels, state)
        return {part: int(levels.get(part, 0)) for part in state}

    def workdir(self) -> Path:
        return self._workdir

    def get_state(
        self, stored: set[str]
    ) -> tuple[dict[str, str | bytes | WithFiles], dict[str, int]]:
        """The encoded parts, with a hash for each pickle among `stored`; and the parts' lengths."""
        state = awaited(self._system.get_state())
        parts: dict[str, str | bytes | WithFiles] = {}
        for part, encoded in encode(state, self._workdir).items():
            name = digest(encoded) if isinstance(encoded, bytes) else ""
            parts[part] = name if name in stored else encoded
        return parts, {p: len(x) for p, x in state.items() if isinstance(x, _COLLECTIONS)}

    def set_state(self, state: dict[str, str | bytes] | None, stream: int) -> None:
        """Restore `state`, or with None the last one. The job has put its files in place."""
        self._parts = self._parts if state is None else state
        reseed(stream)
        awaited(self._system.set_state(decode(self._parts, self._workdir)))

    def modify(self, offers: list[Offer], cycle: int, stream: int) -> None:
        _remove_folders(_training_folders.values())
        _training_folders.clear()
        practice = Practice(_problems(offers), cycle)
        reseed(stream)
        try:
            awaited(self._system.modify(practice))
        except Exception as error:
            # An outage while the system was winding up still has to be waited out.
            if not caused_by_budget(error) or outage_behind(error, self._setup.limits.retry_on):
                raise

    def solve(self, batch: list[tuple[bytes, int]]) -> list[bytes]:
        """The packed answers to these problems, each given as its pickled input and its seed."""
        call_id = overlapping_call.get()
        problems = [
            ExamProblem(pickle.loads(given), None, seed, call_id, _new_folder(given))
            for given, seed in batch
        ]
        jobs_folders = {folders.jobs_folder(given) for given, _ in batch} - {None}
        if call_id is None:  # Reseeding would repeat the numbers of the other calls in flight.
            reseed(problems[0].seed)
        try:
            if solves_batches(self._system):
                answers = _one_each(awaited(self._system.solve_batch(problems)), len(batch))
            else:
                answers = [awaited(self._system.solve(problem)) for problem in problems]
            if jobs_folders:
                return [plain_data.pack(answer) for answer in answers]
            return [_packed(*pair) for pair in zip(problems, answers, strict=True)]
        finally:
            _remove_folders({problem.folder for problem in problems} - jobs_folders)

    def evaluate(self, stream: int) -> float | None:
        """The system's opinion of itself, if it has one that is a number."""
        if not callable(getattr(self._system, "evaluate", None)):
            return None
        reseed(stream)
        opinion = awaited(self._system.evaluate())
        if isinstance(opinion, Mapping):
            opinion = opinion.get("fitness", opinion.get("score"))
        return float(opinion) if isinstance(opinion, Real) and math.isfinite(opinion) else None


class VersionHost(SystemHost):
    """Wraps one version of a history. Its factory makes it whole, so it needs only `solve`."""

    def describe(self) -> dict[str, int]:
        if not solves_batches(self._system) and not callable(getattr(self._system, "solve", None)):
            raise InputError(f"{type(self._system).__name__} has no method {METHODS['solve']}.")
        return {}

    def get_state(
        self, stored: set[str]
    ) -> tuple[dict[str, str | bytes | WithFiles], dict[str, int]]:
        return {}, {}

    def set_state(self, state: dict[str, str | bytes] | None, stream: int) -> None:
        """There is nothing to restore."""


def _one_each(returned: object, problems: int) -> list[Any]:
    """What `solve_batch` returned, as a list with one answer for each problem."""
    remedy = "It must return a list with one answer for each problem, in order."
    if not isinstance(returned, Iterable) or isinstance(returned, str | bytes | Mapping | set):
        raise InputError(f"solve_batch() returned {show(returned)}. {remedy}")
    answers = list(returned)
    if len(answers) != problems:
        raise InputError(
            f"solve_batch() returned a list of {len(answers)} for a batch of {problems}. {remedy}"
        )
    return answers


def _is_own_process() -> bool:
    return _connection is not None and _connection.is_in_own_process


def _ask_job(call_id: int | None, request: str, *args: object) -> Any:
    """A process that the system started asks by way of the system's own."""
    if _connection is None or not _connection.is_in_own_process:
        return child_requests.ask("job", call_id, request, *args)
    return _connection.of_call(call_id).ask(request, *args)


def _packed(problem: Problem, answer: Any) -> bytes:
    packed, folder = plain_data.pack(answer), problem.folder
    if folder is None:
        return packed
    return folders.attach(packed, folders.loaded(folders.listing(folder)))


def _new_folder(pickled_input: bytes) -> Path | None:
    files = folders.attached(pickled_input)
    return folders.jobs_folder(pickled_input) if files is None else folders.new_folder(files)


def _training_folder(ticket: Ticket | None) -> Path | None:
    if ticket in _training_files and ticket not in _training_folders:
        _training_folders[ticket] = folders.new_folder(_training_files[ticket])
    return _training_folders.get(ticket)


def _remove_folders(paths: Iterable[Path | None]) -> None:
    for path in filter(None, paths):
        shutil.rmtree(path, ignore_errors=True)


def _problems(offers: list[Offer]) -> list[Problem]:
    for ticket, pickled in offers:
        if (files := folders.attached(pickled)) is not None:
            _training_files[ticket] = files
    return [Problem(pickle.loads(pickled), ticket) for ticket, pickled in offers]


def _ticket(problem: Problem) -> Ticket:
    if not isinstance(problem, Problem) or problem._ticket is None:
        raise TypeError(f"Expected one of practice.problems, not {show(problem)}.")
    return problem._ticket


def _missing_method(system: object, name: str, signature: str) -> str:
    if system is None:
        return "The factory returned None. It must return the system."
    hint = suggest(
        name, [other for other in dir(system) if other not in METHODS and other[0] != "_"]
    )
    hint = f" {hint}" if hint.startswith("Did") else ""
    return (
        f"{type(system).__name__} has no method {signature}.{hint} "
        f"A system needs {', '.join(METHODS.values())}. To compare versions that already exist, "
        "solve() is enough: use --rsi-history."
    )


def _check_levels(levels: object, state: Mapping[str, object]) -> None:
    if not isinstance(levels, Mapping):
        raise InputError(f"levels is {show(levels)}. It must be {{part name: level}}.")
    for part, level in levels.items():
        if part not in state:
            raise InputError(
                f"levels names the part {part!r}, which the first get_state() does not return. "
                f"{suggest(str(part), state)}"
            )
        if not isinstance(level, Integral) or int(level) not in LEVELS:
            raise InputError(f"The part {part!r} has level {show(level)}. Levels are 0 to 4.")
