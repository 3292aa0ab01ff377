"""The folder in which the system works on one exam problem. A `Question` has it, in a job.

It lies outside the scratch folder of the system's process, which goes when that process is ended.
So the work in it can be scored after a timeout or a crash.
"""

import shutil
import tempfile
import weakref
from pathlib import Path

from pytest_rsibench.common import folders, plain_data


class ExamFolder:
    """Holds a problem's files. It is removed by `remove`, or when nothing refers to it."""

    def __init__(self, problem_input: bytes, files: folders.Files) -> None:
        self._given = files
        # The guard allows writes below a folder of this name, even if TMPDIR is in the project.
        parent = Path(tempfile.gettempdir(), ".cache")
        parent.mkdir(exist_ok=True)
        self._path = folders.new_folder(files, parent)
        self.remove = weakref.finalize(self, shutil.rmtree, self._path, ignore_errors=True)
        self.input = folders.attach(folders.detach(problem_input)[0], str(self._path))
        """The problem's input as the system's process gets it."""
        self.too_large: folders.Listing | None = None
        """What the system left, if that is too much to attach to its answer."""
        self.is_changed = False

    def attached_to(self, answer: bytes) -> bytes:
        """The answer with what the system left, unless that has to be scored from the disk."""
        answer, _ = folders.detach(answer)
        left = folders.listing(self._path)
        if folders.size_of(left) > plain_data.LARGEST:
            self.too_large, self.is_changed = left, True
            return answer
        files = folders.loaded(left)
        self.is_changed = not folders.same_contents(files, self._given)
        return folders.attach(answer, files)
