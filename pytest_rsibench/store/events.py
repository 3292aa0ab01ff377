"""Writes and totals the run's event log: costs, lost tries, notices, opened files and timings.

Jobs write it. The main process reads it for the caps, the progress line and the record. A cost is
written when it is declared, and not with the result that it bought, so it counts exactly once
whether that result is kept, lost or redone.
"""

import threading
from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from urllib.parse import quote, unquote

import msgspec
from msgspec import Struct

from pytest_rsibench.common.failures import Unmeasurable
from pytest_rsibench.common.notices import ABOUT_FILES, Notice
from pytest_rsibench.plan.source_hashes import hash_opened_file
from pytest_rsibench.store.entries import PHASES, Cost, Cycle, Phase, Spend, Startup
from pytest_rsibench.store.store import Log, Store, verified, whole_lines


class Loss(Struct):
    """An event about a lost try. Other events decode as one too, with nothing lost."""

    event: str
    id: str = ""
    log: str = ""
    retries: int = 0
    units: int = 0
    redone: int = 0


class Lap(Struct):
    """An event, with what a job did since its last one. Other events decode with all zeros."""

    event: str
    time: float = 0.0
    seconds: float = 0.0
    cycles: int = 0
    solves: int = 0
    starts: int = 0
    """How many processes were started for the system, and `starting` the seconds that took."""
    starting: float = 0.0
    retries: int = 0


class _CostEvent(Struct):
    """An event that may hold a cost. Other events decode as one too, with no cost."""

    event: str
    log: str = ""
    phase: Phase = "training"
    tokens: int | None = None
    usd: float | None = None


@dataclass
class _Sum:
    """A total of costs. An amount stays None until some cost declares it."""

    tokens: int | None = None
    usd: Decimal | None = None
    """Exact, so that ten dimes reach a cap of a dollar, and the order of work changes no total."""

    def add(self, tokens: int | None, usd: float | Decimal | None) -> None:
        if tokens is not None:
            self.tokens = (self.tokens or 0) + tokens
        if usd is not None:
            self.usd = (self.usd or 0) + Decimal(str(usd))

    def cost(self) -> Cost:
        if self.usd is None:
            return Cost(self.tokens, None)
        return Cost(self.tokens, float(self.usd))


def record_cost(store: Store, log: Path, phase: Phase, cost: Cost) -> None:
    """Charge a cost to the work that fills `log`."""
    store.log_event("spend", log=log.name, phase=phase, **msgspec.structs.asdict(cost))


def only_costs(events: bytes) -> bytes:
    """Of these lines of an event log, the ones that `record_cost` wrote."""
    lines = events.splitlines(keepends=True)
    return b"".join(line for line in lines if b'"event":"spend"' in line)


class CostTally:
    """Totals a run's costs, reading only what is new each time. Any thread may use it."""

    def __init__(self, store: Store) -> None:
        self._events = store.events.path
        self._lock = threading.Lock()
        self._bytes_read = 0
        self._seen: set[int] = set()
        self._total = _Sum()
        self._by_log: defaultdict[tuple[str, Phase], _Sum] = defaultdict(_Sum)
        self._add_old_cycles(store)

    def total(self) -> Cost:
        with self._lock:
            self._catch_up()
            return self._total.cost()

    def charge(self, budget: dict[str, Spend], arms: Mapping[str, str]) -> None:
        """Set every arm's costs. `arms` names the arm that pays for each log, by the log's name.

        The system pays for any other log, such as the exam of a state whose trial was deleted.
        """
        totals: defaultdict[str, _Sum] = defaultdict(_Sum)
        by_phase: defaultdict[tuple[str, Phase], _Sum] = defaultdict(_Sum)
        with self._lock:
            self._catch_up()
            for (log, phase), found in self._by_log.items():
                arm = arms.get(log, "system")
                budget.setdefault(arm, Spend())
                by_phase[arm, phase].add(found.tokens, found.usd)
                totals[arm].add(found.tokens, found.usd)
        for arm, spend in budget.items():
            spend.by_phase = {phase: by_phase[arm, phase].cost() for phase in PHASES}
            spend.tokens = totals[arm].tokens or 0
            spend.usd = float(totals[arm].usd or 0)

    def _catch_up(self) -> None:
        lines = whole_lines(self._events, self._bytes_read)
        self._bytes_read += len(lines)
        for line in lines.splitlines():
            # As in any log, a line that is garbled or repeats another is skipped.
            with suppress(msgspec.DecodeError, ValueError, RecursionError):
                bare = verified(line, self._events.name)
                if bare is None:
                    continue
                event = msgspec.json.decode(bare, type=_CostEvent)
                if event.event in ("spend", "lost") and hash(line) not in self._seen:
                    self._seen.add(hash(line))
                    self._add(event)

    def _add(self, event: _CostEvent) -> None:
        tokens, usd = event.tokens, event.usd
        if event.event != "spend":  # Earlier versions wrote 0 for what was not declared.
            tokens, usd = tokens or None, usd or None
        self._total.add(tokens, usd)
        self._by_log[event.log, event.phase].add(tokens, usd)

    def _add_old_cycles(self, store: Store) -> None:
        """Earlier versions kept a cost in its cycle's line, or in the event of a lost try."""
        for path in store.folder.glob("trials/*.jsonl"):
            with suppress(OSError, Unmeasurable):  # Whoever needs its results reports the damage.
                lines = path.read_bytes()
                if b'"tokens":' not in lines and b'"usd":' not in lines:
                    continue
                for cycle in Log(path, Cycle).read():
                    self._add(_CostEvent("cycle", path.name, "training", cycle.tokens, cycle.usd))


def read_losses(store: Store) -> defaultdict[str, list[Loss]]:
    """The calls that were lost, by the name of the log whose work lost them."""
    losses = defaultdict(list)
    for loss in _losses_of_kind(store, "lost"):
        losses[loss.log].append(loss)
    return losses


def add_losses(spend: Spend, losses: list[Loss]) -> None:
    for loss in losses:
        spend.retries += loss.retries
        spend.lost_units += loss.units


def count_redone(store: Store) -> Counter[str]:
    """The problems that `--rsi-redo` has repeated over all resumes, by the name of their log."""
    counts: Counter[str] = Counter()
    for loss in _losses_of_kind(store, "redo"):
        counts[loss.log] += loss.redone
    return counts


def _losses_of_kind(store: Store, kind: str) -> list[Loss]:
    return [loss for loss in Log(store.events.path, Loss).read() if loss.event == kind]


def log_notice(store: Store, notice: Notice) -> None:
    if not store.folder.exists():  # The system is first loaded before the run has a folder.
        return
    if notice.kind not in ABOUT_FILES:
        store.log_event("notice", kind=notice.kind, example=notice.example)
        return
    path = Path(notice.example)
    sha256 = hash_opened_file(path) if notice.kind == "file-read" else None
    # Every process of the system reports the same files, and the log needs each only once.
    if (store.folder, path, sha256) not in _logged_files:
        _logged_files.add((store.folder, path, sha256))
        _log_file(store, path, sha256)


_logged_files: set[tuple[Path, Path, str | None]] = set()


@dataclass
class OpenedFiles:
    """The files that a system has opened, by their full paths."""

    read: dict[Path, list[str]] = field(default_factory=dict)
    """Each different hash that a file had when it was read."""
    written: set[Path] = field(default_factory=set)

    def add(self, path: Path, sha256: str | None) -> None:
        """A file that was written has no hash."""
        if sha256 is None:
            self.written.add(path)
        elif sha256 not in self.read.setdefault(path, []):
            self.read[path].append(sha256)


class _FileEvent(Struct):
    """An event about a file, or about the project's place. Other events decode as one too."""

    event: str
    path: str = ""
    sha256: str | None = None


def log_opened_files(store: Store, root: Path, opened: OpenedFiles) -> None:
    """Log where the project is at this start, and what was opened before the run had a folder."""
    store.log_event("project", path=_quoted(root))
    for path, hashes in opened.read.items():
        for sha256 in hashes:
            _log_file(store, path, sha256)
    for path in opened.written:
        _log_file(store, path, None)


def read_opened_files(store: Store, root: Path) -> OpenedFiles:
    """What the system opened, over all resumes. `root` is where the project is now."""
    opened, root_then = OpenedFiles(), root
    for event in Log(store.events.path, _FileEvent).read():
        if event.event == "project":
            root_then = _unquoted(event.path)
        elif event.event == "file":
            path = _unquoted(event.path)
            if path.is_relative_to(root_then):
                path = root / path.relative_to(root_then)
            opened.add(path, event.sha256)
    return opened


def _log_file(store: Store, path: Path, sha256: str | None) -> None:
    store.log_event("file", path=_quoted(path), sha256=sha256)


def _quoted(path: Path) -> str:
    """A file's name need not be valid Unicode, and JSON must be."""
    return quote(str(path), errors="surrogateescape")


def _unquoted(text: str) -> Path:
    return Path(unquote(text, errors="surrogateescape"))


def read_notices(store: Store) -> tuple[dict[str, int], dict[str, str]]:
    """For each kind, its count over all arms and resumes, and its first example if it has any."""
    counts: Counter[str] = Counter()
    examples: dict[str, str] = {}
    for event in store.events.read():
        if event.get("event") == "notice":
            kind = str(event.get("kind"))
            counts[kind] += 1
            if event.get("example"):
                examples.setdefault(kind, str(event["example"]))
    return dict(sorted(counts.items())), examples


def read_startup(store: Store) -> Startup:
    """How much of the jobs' time went into starting processes for the system."""
    laps = Log(store.events.path, Lap).read()
    return Startup(
        processes=sum(lap.starts for lap in laps),
        seconds=round(sum(lap.starting for lap in laps), 3),
        of_seconds=round(sum(lap.seconds for lap in laps), 3),
    )
