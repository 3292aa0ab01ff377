"""Prepares a run's folder of format 1 to be resumed. `RunFolder` calls it in the main process.

That format stored a `Path` part as one pickle, and the logs name the part by that pickle's hash.
Each such part gets a listing here. When the resumed run reaches the same files, `saving` finds the
listing and uses the old hash, so the part does not count as changed, and no exam is repeated.
"""

import json
import tempfile
from pathlib import Path

from pytest_rsibench.common.failures import RunStopped, Unmeasurable
from pytest_rsibench.common.plain_data import NotPlain
from pytest_rsibench.store.listings import FORMAT_1, FilePart, Listing, converted_file, file_part
from pytest_rsibench.store.restoring import Files, restore_files
from pytest_rsibench.store.saving import UnreadableFile, save_files
from pytest_rsibench.store.store import Store, write_atomically


def convert_file_parts(store: Store) -> None:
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
