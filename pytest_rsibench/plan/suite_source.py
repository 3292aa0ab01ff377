"""Where suites come from: entry points, hooks, data files and the user's own modules."""

import pickle
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pytest_rsibench.contract import Suite
from pytest_rsibench.contract.errors import InputError, show, suggest
from pytest_rsibench.contract.failures import users_traceback
from pytest_rsibench.plan.references import defining_files, load

_FROM_FILE = "pytest_rsibench.suites.data:from_file"
# Workbooks are let through, since the reader says how to export them.
_DATA_FILE = re.compile(
    r"(?P<path>[^:]+\.(?:csv|tsv|jsonl|ndjson|json|txt|xlsx?))(?::(?P<scorer>.*))?", re.IGNORECASE
)


@dataclass(frozen=True)
class SuiteSource:
    """How any process gets the suite: by importing it, or else from a pickle."""

    reference: str
    pickled: bytes | None = None
    data_file: Path | None = None
    """What the referenced function is to read, with `scorer`."""
    scorer: str | None = None

    def load(self, root: Path) -> Suite:
        if self.pickled is not None:
            found = pickle.loads(self.pickled)
        else:
            found = load(self.reference, root)
        if self.data_file is not None:
            found = found(root / self.data_file, scorer=self.scorer)
        elif isinstance(found, Path):
            found = load(_FROM_FILE, root)(root / found)
        if callable(found):
            try:
                found = found()
            except InputError:
                raise
            except Exception as error:
                raise InputError(
                    f"{self.reference}: making the suite failed.\n{users_traceback(error)}"
                ) from None
        if not isinstance(found, Suite):
            raise InputError(
                f"{self.reference} is {show(found)}, not a suite. "
                "Name a pytest_rsibench.Suite, or a function that returns one."
            )
        return found

    def files(self, root: Path) -> list[Path]:
        return [] if self.pickled else defining_files(self.reference, root)


def installed_suites() -> dict[str, SuiteSource]:
    """The suites that packages offer by entry point, the built-in ones among them."""
    from importlib.metadata import entry_points  # Jobs never look, and it is slow to import.

    points = entry_points(group="pytest_rsibench.suites")
    return {point.name: SuiteSource(point.value) for point in points}


def find_suite(name: str, known: Mapping[str, SuiteSource]) -> SuiteSource:
    """The suite meant by a known name, a data file or a reference."""
    if name in known:
        return known[name]
    data = _DATA_FILE.fullmatch(name)
    # pkg.csv:suite is a module, unless there is a file of that name.
    if data and (data["scorer"] in (None, "exact", "numeric") or Path(data["path"]).is_file()):
        return SuiteSource(_FROM_FILE, data_file=_portable(data["path"]), scorer=data["scorer"])
    if ":" in name:
        return SuiteSource(name)
    raise InputError(
        f"There is no suite {name!r}. {suggest(name, known)} "
        "One of your own is named as pkg.module:name, or is a .csv, .tsv or .jsonl file."
    )


def _portable(path: str) -> Path:
    """Relative inside the project, which a cluster's worker keeps elsewhere; else absolute."""
    file, here = Path(path).expanduser().resolve(), Path.cwd()
    return file.relative_to(here) if file.is_relative_to(here) else file
