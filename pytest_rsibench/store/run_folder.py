"""Creates, locks and resumes a run's folder, and cleans up old runs.

`experiment` calls it in the main process, at the start and end of a run. A folder of an earlier
format is converted when it is resumed.
"""

import json
import shutil
import tempfile
import time
import uuid
from contextlib import suppress
from pathlib import Path

import filelock
import msgspec

from pytest_rsibench.common.failures import RunStopped, Unmeasurable
from pytest_rsibench.common.plain_data import NotPlain
from pytest_rsibench.contract.errors import InputError, suggest
from pytest_rsibench.store.listings import FORMAT_1, FilePart, Listing, converted_file, file_part
from pytest_rsibench.store.manifest import FORMAT, Manifest
from pytest_rsibench.store.restoring import Files, restore_files
from pytest_rsibench.store.saving import UnreadableFile, save_files
from pytest_rsibench.store.store import Store, storing, write_atomically

HOME = ".rsibench"
LATEST = "latest"
RESCORING = "rescoring"
"""The subfolder in which `rescore` keeps its work until it has finished."""

_MANIFEST, _RECORD = "run.json", "record.json"
FIRST_RECORD = "started.json"
"""A record with no results, which stands in for that of a run that is killed or still going."""
_RESERVED_BYTES = 2**20


def new_run(home: Path) -> Store:
    stamp = time.strftime("%Y%m%d-%H%M%S", time.gmtime())
    return Store(home / "runs" / f"{stamp}-{uuid.uuid4().hex[:6]}")


def find_run(home: Path, name: str, system: str) -> tuple[Path, Manifest]:
    """The folder that `--rsi-resume` names. Raises InputError if it holds no run."""
    runs = {f: manifest for f, manifest in _manifests(home / "runs").items() if not manifest.debug}
    if name == LATEST:
        _refuse_damaged(max((home / "runs").glob("*/"), default=home))
        if not runs:
            raise InputError(f"There is no run to resume in {home}. Leave out --rsi-resume.")
        same = [f for f in runs if runs[f].option("system") == system]
        folder = (same or list(runs))[0]
    else:
        folder = Path(name).resolve() if Path(name).is_dir() else home / "runs" / name
    _refuse_damaged(folder)
    if (manifest := _read(folder)) is None:
        what = "can no longer be resumed" if (folder / _RECORD).exists() else "is no run"
        raise InputError(f"--rsi-resume: {name} {what}. {suggest(name, (f.name for f in runs))}")
    return folder, manifest


def run_to_read(home: Path, name: str) -> tuple[Path, Manifest]:
    """The run that a command names, by its folder, its name or as `latest`."""
    runs = _manifests(home / "runs")
    if name == LATEST:  # Folders are named for the time that their runs began.
        _refuse_damaged(max((home / "runs").glob("*/"), default=home))
    if name == LATEST and not runs:
        raise InputError(f"There is no run in {home}. Name a run's folder, or give --dir.")
    folder = Path(name).resolve() if Path(name).is_dir() else home / "runs" / name
    folder = next(iter(runs)) if name == LATEST else folder
    _refuse_damaged(folder)
    if manifest := _read(folder):
        if manifest.format > FORMAT:
            raise InputError(f"{folder} is from a newer pytest-rsibench. Upgrade to read it.")
        return folder, manifest
    if (folder / _RECORD).exists():
        raise InputError(
            f"{name} has only its record left: newer runs have taken the place of its states and "
            "answers. Raise --rsi-keep to keep more runs whole."
        )
    if Path(name).is_file():
        raise InputError(
            f"{name} is a file, and a record holds no states or answers. Name the run's folder, "
            "or `latest`."
        )
    raise InputError(f"{name} is no run. {suggest(name, [LATEST, *(f.name for f in runs)])}")


def check_resumable(
    folder: Path, manifest: Manifest, edited: list[str], differences: list[str]
) -> None:
    """Raise InputError unless the results in the folder would still hold.

    `edited` are the system's files that the event log shows to have changed while it ran.
    `differences` is what has changed since.
    """
    if manifest.format > FORMAT:
        raise InputError(f"{folder} is from a newer pytest-rsibench. Upgrade to resume it.")
    if manifest.debug:
        raise InputError(f"Cannot resume {folder.name}: it ran with --rsi-debug. Start a new run.")
    for what, files in (("evaluator", manifest.tainted), ("system", manifest.edited or edited)):
        if files:
            raise InputError(
                f"Cannot resume {folder.name}: its {what} changed while it ran "
                f"({', '.join(files)}). Leave out --rsi-resume to start a new run."
            )
    # A run that stopped in its probe had to guess the system's protocol, and holds no result.
    guessed = manifest.guessed and not (folder / "trials").exists()
    if differences and not guessed:
        raise InputError(
            f"Cannot resume {folder.name}: {'; '.join(differences)}. "
            "Put that back, or leave out --rsi-resume to start a new run."
        )


class RunFolder:
    """A run's folder, locked by the one process that is using it."""

    def __init__(self, store: Store) -> None:
        self._store, self._folder = store, store.folder
        self._lock = _lock(store.folder)
        self._reserve = store.folder / "reserve"
        self.record = store.folder / _RECORD
        self.first_record = store.folder / FIRST_RECORD

    @property
    def is_open(self) -> bool:
        return self._lock.is_locked

    def lock(self) -> None:
        try:
            self._lock.acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(f"The run {self._folder.name} is still going.") from None

    def open(self, manifest: Manifest) -> None:
        with storing(self.record):
            is_new = not self._folder.exists()
            self._folder.mkdir(parents=True, exist_ok=True)
            self.lock()
            # A folder that is resumed may have been moved anywhere, such as a project's root.
            if is_new and not (ignore := self._folder.parent / ".gitignore").exists():
                ignore.write_text("*\n")
            self._store.stop_marker.unlink(missing_ok=True)
            # A job that was killed may have left a large file half copied.
            for draft in self._store.blobs.glob(".*.tmp"):
                draft.unlink(missing_ok=True)
            if earlier := _read(self._folder):
                if earlier.format == 1:
                    _convert_file_parts(self._store)
                added = [earlier.option("seeds")] if earlier.has_fewer_seeds_than(manifest) else []
                manifest.seeds_before = earlier.seeds_before + added
            write_atomically(self._folder / _MANIFEST, msgspec.json.encode(manifest))
        self._store.events.drop_partial_line()
        self._store.log_event("start")
        try:
            self._reserve.write_bytes(bytes(_RESERVED_BYTES))
        except OSError:
            self.make_room()

    def taint(self, *, evaluator: list[str], system: list[str]) -> None:
        """Note the files that changed during the run, so that it is never resumed."""
        if manifest := _read(self._folder):
            manifest.tainted, manifest.edited = evaluator, system
            with suppress(OSError):
                write_atomically(self._folder / _MANIFEST, msgspec.json.encode(manifest))

    def make_room(self) -> None:
        """Delete the reserve file, so that the record can be written even on a full disk."""
        with suppress(OSError):
            self._reserve.unlink()

    def close(self) -> None:
        if self.is_open:
            self.make_room()
            shutil.rmtree(self._folder / "locks", ignore_errors=True)
            self._lock.release()


def _convert_file_parts(store: Store) -> None:
    """Prepare a folder of format 1 to be resumed.

    That format stored a `Path` part as one pickle, and the logs name the part by that pickle's
    hash. Each such part gets a listing here. When the resumed run reaches the same files, `saving`
    finds the listing and uses the old hash, so the part does not count as changed, and no exam is
    repeated.
    """
    converted = {}
    for path in sorted(store.blobs.glob("[!.]*")):
        if store.first_byte(path.name) != FORMAT_1:
            continue
        try:
            part = file_part(store, path.name)
            assert part is not None
            converted[path.name] = _listing(store, part)
        except RunStopped:
            raise
        except (Unmeasurable, NotPlain, UnreadableFile):
            continue  # Work that needs a damaged part reports it. The rest of the run can go on.
    if converted:
        write_atomically(converted_file(store), json.dumps(converted).encode())


def _listing(store: Store, part: FilePart) -> Listing:
    """The listing that this part gets if it is restored, and then stored unchanged."""
    with tempfile.TemporaryDirectory() as folder:
        restore_files([Files(part, {})], Path(folder))
        entries, _ = save_files(store, part.listing.roots, Path(folder))
    return part.listing._replace(entries=entries)


def is_whole(folder: Path) -> bool:
    """Whether a run still has its states and logs."""
    return (folder / _MANIFEST).exists()


def clear_out(home: Path, keep: int) -> None:
    """Keep the newest `keep` finished and `keep` unfinished runs, and only the records of the rest.

    A run that is still going is neither cleared nor counted. Debugging runs are counted apart, so
    that they never take the place of one that was paid for.
    """
    runs = _manifests(home / "runs")
    if len(runs) <= keep:
        return
    kinds: dict[object, list[Path]] = {}
    for folder in (folder for folder in runs if not _in_use(folder)):
        kinds.setdefault("debug" if runs[folder].debug else _finished(folder), []).append(folder)
    for folder in (folder for some in kinds.values() for folder in some[keep:]):
        with suppress(filelock.Timeout, OSError), _lock(folder).acquire(blocking=False):
            (folder / _MANIFEST).unlink()
            for name in ("states", "trials", "exams", "repeats", "locks", RESCORING):
                shutil.rmtree(folder / name, ignore_errors=True)
            for name in ("events.jsonl", "reserve", "lock", FIRST_RECORD):
                (folder / name).unlink(missing_ok=True)
            folder.rmdir()  # Fails, as intended, if the record is still in it.


class _Ending(msgspec.Struct):
    stopped: str | None = None


def _finished(folder: Path) -> bool:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode((folder / _RECORD).read_bytes(), type=_Ending).stopped is None
    return False


def _in_use(folder: Path) -> bool:
    with suppress(filelock.Timeout, OSError), _lock(folder).acquire(blocking=False):
        return False
    return True


def _lock(folder: Path) -> filelock.BaseFileLock:
    return filelock.FileLock(folder / "lock")


def _read(folder: Path) -> Manifest | None:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode((folder / _MANIFEST).read_bytes(), type=Manifest)
    return None


def _refuse_damaged(folder: Path) -> None:
    if is_whole(folder) and _read(folder) is None:
        raise InputError(
            f"{folder / _MANIFEST} is damaged, so the run's settings are lost. Restore that file "
            "from a copy, or name another run. `pytest-rsibench report` still reads its record."
        )


def _manifests(runs: Path) -> dict[Path, Manifest]:
    """The manifest of each run in the folder, newest first."""
    found = {folder: manifest for folder in runs.glob("*") if (manifest := _read(folder))}
    return dict(sorted(found.items(), key=lambda entry: -entry[1].started))
