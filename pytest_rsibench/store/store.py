"""Reads and writes a run's folder: states by content hash, and a log per trial and per exam.

Jobs write, and the main process reads. Logs are only appended to, a line at a time, so they stay
readable however a run stops. Only `--rsi-redo` takes lines out, before the work starts.

Each line has a checksum. It covers the line's bytes, and not the decoded entry, so it holds when a
later version adds a field. It also covers the log's name, so that a line of another log does not
pass. The line stays valid JSON: the checksum is the last member of an object, or the last item of
an array.
"""

import hashlib
import os
import re
import threading
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Generic, TypeVar

import msgspec

from pytest_rsibench.common.failures import StoreFailure, Unmeasurable
from pytest_rsibench.plan.references import Reference
from pytest_rsibench.store.entries import Attempt, Cycle, State
from pytest_rsibench.store.state import DIGEST_LENGTH, digest

Line = TypeVar("Line")

REPEATS = (-1, -2, -3)
"""The samples under which a version is asked again, to see whether a break repeats."""

PIECE = 2**20
"""Bytes of a file that are in memory at one time."""

_OPENINGS = {b"}": b',"crc":"', b"]": b',"crc:'}
"""What comes before the checksum, by the bracket that ends the line."""
_AFTER_OPENING = len(b'01234567"}')
"""The length of the checksum, its closing quote and the bracket."""

# The checksum leaves out faults and output, because a cluster rewrites the paths in them. A part of
# a state may have one of these names too. Its value is a hash, which the look-ahead keeps covered.
_FREE_TEXT = re.compile(rb'"(?:message|detail|error|output)":"(?![0-9a-f]{32}")(?:[^"\\]++|\\.)*+"')

_logging = threading.Lock()


def stop_logging() -> None:
    """Wait for the log line that is being written, then block all later writes by this process."""
    _logging.acquire()


@contextmanager
def storing(path: Path) -> Iterator[None]:
    """Turn a failure to write into the error that stops a run."""
    try:
        yield
    except OSError as error:
        raise StoreFailure(
            f"Could not write in {path.parent}: {error.strerror}. "
            "Make room or mend its permissions, then go on with --rsi-resume."
        ) from None


@contextmanager
def draft_in(folder: Path) -> Iterator[Path]:
    """A hidden name under which to write a file. Unless it is renamed, the file is removed."""
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / f".{os.urandom(16).hex()}.tmp"
    try:
        yield draft
    finally:
        draft.unlink(missing_ok=True)


def write_atomically(path: Path, data: bytes) -> None:
    with draft_in(path.parent) as draft:
        draft.write_bytes(data)
        draft.replace(path)


def file_digest(file: BinaryIO, copy_to: BinaryIO | None = None) -> str:
    """The content hash of the rest of a file, which may be copied as it is read."""
    hashed = hashlib.sha256()
    while piece := file.read(PIECE):
        hashed.update(piece)
        if copy_to is not None:
            copy_to.write(piece)
    return hashed.hexdigest()[:DIGEST_LENGTH]


def whole_lines(path: Path, start: int = 0) -> bytes:
    """A log from byte `start`, without the line that may still be half written."""
    try:
        with path.open("rb") as file:
            file.seek(start)
            data = file.read()
    except FileNotFoundError:
        return b""
    return data[: data.rfind(b"\n") + 1]


@dataclass(frozen=True)
class Log(Generic[Line]):
    """A file with one entry on each line.

    Reading skips a line that is garbled or of another type, so its work counts as not done, and a
    line that repeats another. If entries have a `key`, no two may share one.
    """

    path: Path
    line_type: type[Line]
    numbered: bool = False
    """Whether each entry builds on the one before, so that the keys must be 0, 1, 2 and so on."""

    def read(self) -> list[Line]:
        """The entries. Raises Unmeasurable for damage that redoing work would not repair."""
        entries: dict[object, Line] = {}
        for line, entry in self._decoded():
            if entry is None:
                continue
            key = getattr(entry, "key", line)
            if entries.setdefault(key, entry) != entry:
                raise self._damaged(f"it has two different lines for {key!r}")
        if not self.numbered:
            return list(entries.values())
        gaps = [number for number in range(len(entries)) if number not in entries]
        if gaps:
            raise self._damaged(f"cycle {gaps[0]} is missing or garbled, but later ones are there")
        return [entries[number] for number in range(len(entries))]

    def remove(self, unwanted: Callable[[Line], bool]) -> None:
        kept = [line for line, entry in self._decoded() if entry is None or not unwanted(entry)]
        with storing(self.path):
            write_atomically(self.path, b"".join(line + b"\n" for line in kept))

    def drop_partial_line(self) -> None:
        """Remove an incomplete last line, left by a killed process or a full disk."""
        with storing(self.path):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            if self.path.exists():
                os.truncate(self.path, len(whole_lines(self.path)))

    def append(self, line: Line) -> None:
        with _logging, storing(self.path), self.path.open("ab") as file:
            file.write(with_checksum(msgspec.json.encode(line), self.path.name) + b"\n")

    def write(self, lines: Iterable[Line]) -> None:
        """Write a whole log at once."""
        name = self.path.name
        with storing(self.path), draft_in(self.path.parent) as draft:
            with draft.open("wb") as file:
                for line in lines:
                    file.write(with_checksum(msgspec.json.encode(line), name) + b"\n")
            draft.replace(self.path)

    def _decoded(self) -> Iterator[tuple[bytes, Line | None]]:
        try:
            lines = whole_lines(self.path).splitlines()
        except OSError as error:
            raise self._damaged(f"it cannot be read ({error.strerror})") from None
        decode = msgspec.json.Decoder(self.line_type).decode
        name = self.path.name
        for line in lines:
            try:
                bare = verified(line, name)
                entry = decode(bare) if bare else None
            except (msgspec.DecodeError, ValueError, RecursionError):
                entry = None
            yield line, entry

    def _damaged(self, how: str) -> Unmeasurable:
        return Unmeasurable(
            f"{self.path} is damaged: {how}. Delete that file, and --rsi-resume will do its work "
            "again."
        )


@dataclass(frozen=True)
class Store:
    """The files of one run: content that is named by its hash, and the logs."""

    folder: Path

    def put(self, data: bytes) -> str:
        """Store this content unless it is there already, and return its hash."""
        path = self.blob(digest(data))
        if not path.exists():
            with storing(path):
                write_atomically(path, data)
        return path.name

    def put_file(self, file: BinaryIO) -> str:
        """Store a file that is open at its start, unless its content is there already."""
        name = file_digest(file)
        if self.blob(name).exists():
            return name
        file.seek(0)
        with storing(self.blob(name)), draft_in(self.blobs) as draft:
            with draft.open("wb") as copy:
                # The file may have changed since, and the name must fit what is stored.
                name = file_digest(file, copy)
            draft.replace(self.blob(name))
        return name

    def get(self, name: str) -> bytes:
        with suppress(FileNotFoundError):
            data = self.blob(name).read_bytes()
            if digest(data) == name:
                return data
        raise self.damaged(name)

    def copy(self, name: str, target: BinaryIO) -> None:
        """Write stored content to a file, without holding it in memory."""
        with suppress(FileNotFoundError), self.blob(name).open("rb") as file:
            if file_digest(file, target) == name:
                return
        raise self.damaged(name)

    def first_byte(self, name: str) -> bytes:
        """The first byte of a stored part, which tells its kind.

        It is empty if the part is missing.
        """
        with suppress(FileNotFoundError), self.blob(name).open("rb") as file:
            return file.read(1)
        return b""

    def damaged(self, name: str) -> Unmeasurable:
        return Unmeasurable(f"{self.blob(name)} is missing or damaged. Start a new run.")

    @property
    def blobs(self) -> Path:
        return self.folder / "states"

    def blob(self, name: str) -> Path:
        return self.blobs / name

    def is_content(self, path: Path) -> bool:
        """Whether this file is named by its hash, so that every copy of it is the same."""
        return path.parent == self.blobs and "." not in path.name

    def log(self, name: str, seed: int, line_type: type[Line]) -> Log[Line]:
        slug = re.sub(r"\W+", "-", name, flags=re.ASCII)[:40]
        if slug != name:
            slug += f"-{digest(name.encode())[:8]}"
        return Log(self.folder / f"trials/seed{seed:03}-{slug}.jsonl", line_type)

    def trial(self, arm: str, seed: int) -> Log[Cycle]:
        return Log(self.log(arm, seed, Cycle).path, Cycle, numbered=True)

    def exam(self, factory: Reference, seed: int, state: State, sample: int = 0) -> Log[Attempt]:
        # The name includes the factory, because two factories can answer differently from one
        # state.
        name = digest(msgspec.json.encode([factory.text, state], order="sorted"))
        if sample in REPEATS:
            # They lie apart, since audits read every log among the exams.
            return Log(self.folder / f"repeats/seed{seed:03}-{name}-repeat{-sample}.jsonl", Attempt)
        if sample:
            name += f"-{sample}"
        return Log(self.folder / f"exams/seed{seed:03}-{name}.jsonl", Attempt)

    def exams(self, seed: int | None = None) -> list[Log[Attempt]]:
        pattern = "exams/*.jsonl"
        if seed is not None:
            pattern = f"exams/seed{seed:03}-*.jsonl"
        return [Log(path, Attempt) for path in sorted(self.folder.glob(pattern))]

    def repeats(self, seed: int | None = None) -> list[Log[Attempt]]:
        pattern = "repeats/*.jsonl" if seed is None else f"repeats/seed{seed:03}-*.jsonl"
        return [Log(path, Attempt) for path in sorted(self.folder.glob(pattern))]

    def set_aside(self, exam: Log[Attempt], folder: str) -> None:
        """Keep an exam's answers in a folder below the others, so that it is taken again."""
        target = exam.path.parent / folder / exam.path.name
        with storing(target):
            if exam.path.exists():
                target.parent.mkdir(exist_ok=True)
                exam.path.replace(target)

    def solves_set_aside(self, seed: int) -> int:
        logs = (Log(path, Attempt) for path in self.folder.glob(f"exams/*/seed{seed:03}-*.jsonl"))
        return sum(not attempt.reused for log in logs for attempt in log.read())

    @property
    def stop_marker(self) -> Path:
        """Exists once an xdist worker has stopped the run. It lasts as long as the locks do."""
        return self.folder / "locks" / "stopped"

    @contextmanager
    def claim(self, log: Path) -> Iterator[None]:
        """Lock a log, so that only one xdist worker does the work that fills it."""
        import filelock  # Jobs never claim, and it is slow to import.

        lock = filelock.FileLock(self.folder / "locks" / log.stem)
        with storing(log):
            (self.folder / "locks").mkdir(exist_ok=True)
            lock.acquire(poll_interval=0.01)
        try:
            yield
        finally:
            lock.release()

    @property
    def events(self) -> Log[dict[str, object]]:
        return Log(self.folder / "events.jsonl", dict[str, object])

    def log_event(self, event: str, **facts: object) -> None:
        # Without an id, two equal events in one millisecond would be read as one repeated line.
        stamp = {"time": round(time.time(), 3), "id": os.urandom(6).hex()}
        self.events.append({**stamp, "event": event, **facts})


def with_checksum(line: bytes, log: str) -> bytes:
    bracket = line[-1:]
    return line[:-1] + _OPENINGS[bracket] + _checksum(line, log) + b'"' + bracket


def verified(line: bytes, log: str) -> bytes | None:
    """The line without its checksum, or None if that is wrong. Earlier versions wrote none."""
    bracket = line[-1:]
    head = line[:-_AFTER_OPENING]
    if bracket not in _OPENINGS or not head.endswith(_OPENINGS[bracket]):
        return line
    bare = head.removesuffix(_OPENINGS[bracket]) + bracket
    if line[-_AFTER_OPENING:-2] != _checksum(bare, log):
        return None
    return bare


def _checksum(line: bytes, log: str) -> bytes:
    return b"%08x" % zlib.crc32(log.encode() + _FREE_TEXT.sub(b"", line))
