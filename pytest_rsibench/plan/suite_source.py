"""Where suites come from: entry points, hooks, data files and the user's own modules."""

import copy
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from msgspec import structs

from pytest_rsibench.common.failures import users_traceback
from pytest_rsibench.contract import Suite
from pytest_rsibench.contract.errors import InputError, show, suggest
from pytest_rsibench.contract.pretest import Pretest
from pytest_rsibench.plan.pretests import after_pretests
from pytest_rsibench.plan.references import Reference, locate, parameters_of, split_arguments

_FROM_FILE = Reference.parse("pytest_rsibench.suites.data:from_file")
_FROM_HARBOR = Reference.parse("pytest_rsibench.suites.harbor:from_harbor")
_SCORERS = ("exact", "text", "answer", "number", "numeric", "math", "choice", "tests")
_DATA_FILE = re.compile(
    r"(?P<path>[^:]+\.(?:csv|tsv|jsonl|ndjson|json|txt|xlsx?|ods|parquet|gz))(?::(?P<scorer>.*))?",
    re.IGNORECASE,
)


class MissingArguments(InputError):
    """The function that makes a suite was not given all the arguments that it requires."""


@dataclass(frozen=True)
class SuiteSource:
    """How any process gets the suite."""

    reference: Reference
    """To a suite, a data file's Path, or a function that returns a suite."""
    data_file: Path | None = None
    """The first argument of that function."""
    for_training: bool = True
    """If not, a table that came with no split is all held out."""
    pretests: tuple[Pretest, ...] = field(default=(), hash=False, repr=False)
    """What the run found before its first solve, which decides the problems that are left out."""
    groups_near_copies: bool = True
    """If not, a table's rows stay apart, as they did in an earlier run that this one goes by."""

    @property
    def arguments(self) -> str | None:
        """The suite's arguments for the record.

        A data file's scorer is in the suite's name instead.
        """
        given = [
            one for one in self.reference.arguments if not (self.data_file and one[0] == "scorer")
        ]
        return ", ".join(map("=".join, given)) or None

    def load(self, root: Path) -> Suite:
        found, data_file = self.reference.load(root), self.data_file
        if isinstance(found, Path):
            found, data_file = _FROM_FILE.load(root), found
        if self.reference.arguments and not callable(found):
            raise InputError(f"{self.reference}: it is no function, so leave out the arguments.")
        if callable(found):
            paths = [root / data_file] if data_file else []
            try:
                keywords = self.reference.keywords(found)
                _check_required(self.reference, found, len(paths))
                found = found(*paths, **keywords)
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
        if found._near_copies and not self.groups_near_copies:
            found = _with_rows_apart(found._near_copies.apart)
        return after_pretests(found if self.for_training else _all_held_out(found), self.pretests)


def _with_rows_apart(apart: Suite) -> Suite:
    assert apart._data is not None
    notice = (
        "Some rows differ only in words that hold a digit, and share an answer. They count as "
        "different problems, to keep an earlier run's split, so a lookup table could earn a gain "
        "on them. A new run with no baseline groups them."
    )
    notices = {**apart._data.notices, "near-copies": notice}
    suite = copy.copy(apart)
    vars(suite)["_data"] = structs.replace(apart._data, notices=notices)
    return suite


def _all_held_out(suite: Suite) -> Suite:
    if suite._every_row is None or suite._data is None:
        return suite
    rows = {"heldout": sum(suite._data.rows.values())}
    data = structs.replace(suite._data, rows=rows, heldout=[])
    whole = copy.copy(suite)
    # Making a new Suite would insist on a training task.
    vars(whole).update(train=(), heldout=tuple(suite._every_row()), _data=data)
    return whole


def _check_required(reference: Reference, function: Callable[..., object], positional: int) -> None:
    """Raise MissingArguments if a parameter after the first `positional` would get no value."""
    given = dict(reference.arguments)
    missing = [
        parameter.name
        for parameter in (parameters_of(function) or [])[positional:]
        if parameter.default is parameter.empty
        and parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        and parameter.name not in given
    ]
    if missing:
        name, _ = split_arguments(reference.text)
        example = ", ".join(f"{argument}=..." for argument in missing)
        raise MissingArguments(f"{name} needs arguments. Write --rsi-suite='{name}({example})'.")


def installed_suites() -> dict[str, SuiteSource]:
    """The suites that packages offer by entry point, the built-in ones among them."""
    from importlib.metadata import entry_points  # Jobs never look, and it is slow to import.

    points = entry_points(group="pytest_rsibench.suites")
    return {
        point.name: SuiteSource(replace(Reference.parse(point.value), text=point.name))
        for point in points
    }


def find_suite(
    text: str,
    known: Mapping[str, SuiteSource],
    home: Path | None = None,
    others: Iterable[str] = (),
) -> SuiteSource:
    """The suite meant by a name, a data file, a folder or a reference. Each may have arguments.

    `others` are further names to suggest, if it is none of those.
    """
    name, arguments = (text, ()) if text in known else split_arguments(text)
    if name in known:
        return SuiteSource(replace(known[name].reference, text=text, arguments=arguments))
    if data := _DATA_FILE.fullmatch(name):
        path, scorer = locate(data["path"], home), data["scorer"]
        # pkg.csv:suite is a module, unless there is a file of that name.
        if scorer in (None, *_SCORERS) or Path(path).is_file():
            if scorer is not None and "scorer" in dict(arguments):
                raise InputError(f"{text} names the scorer twice. Leave one out.")
            arguments += () if scorer is None else (("scorer", repr(scorer)),)
            return SuiteSource(replace(_FROM_FILE, text=text, arguments=arguments), _portable(path))
    folder = locate(name, home)
    if name and Path(folder).expanduser().is_dir():
        return SuiteSource(replace(_FROM_HARBOR, text=text, arguments=arguments), _portable(folder))
    if ":" in name:
        return SuiteSource(Reference.parse(text, home))
    raise InputError(
        f"There is no suite {name!r}. {suggest(name, [*known, *others])} "
        "One of your own is named as pkg.module:name, or is a data file such as tasks.csv."
    )


def _portable(path: str) -> Path:
    """Relative inside the project, which a cluster's worker keeps elsewhere; else absolute."""
    file, here = Path(path).expanduser().resolve(), Path.cwd()
    return file.relative_to(here) if file.is_relative_to(here) else file
