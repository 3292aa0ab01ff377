"""The suite `reasoning-gym`: generated problems from the data sets of that package.

`problem.input` is the question, and the answer is text. A job loads the suite, and the package
itself runs in a process of its own.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from importlib import metadata
from typing import Any

from pytest_rsibench.contract import Suite
from pytest_rsibench.contract.errors import InputError, show
from pytest_rsibench.suites._reasoning_gym.client import DataSet
from pytest_rsibench.suites._reasoning_gym.scorers import REFUSED
from pytest_rsibench.suites._reasoning_gym.task import GymTask, Portion

__all__ = ["suite"]

_Entry = str | Mapping[str, Any]
_Entries = Sequence[_Entry] | _Entry

_EXAMPLE = '["gcd", {"name": "chain_sum", "max_terms": 3}]'


def suite(
    train: _Entries,
    heldout: _Entries | None = None,
    shifted: _Entries | None = None,
    *,
    partial: bool = False,
    reveal: bool | None = None,
    cycles: int = Suite.cycles,
    budget: int = Suite.budget,
    problems: int = Suite.problems,
) -> Suite:
    """A suite with a task for each entry: a data set's name, or a dict of `name` and its settings.

    `heldout` defaults to other problems of `train`. Credit is all or nothing unless `partial`.
    `reveal` defaults to whether every data set that is practised has answers to reveal.
    """
    version = _installed_version()
    if not isinstance(partial, bool):
        raise InputError(f"partial is {show(partial)}. Give True or False.")
    if not isinstance(reveal, bool | None):
        raise InputError(f"reveal is {show(reveal)}. Give True or False.")
    splits = {
        "train": _data_sets("train", train),
        "heldout": _data_sets("heldout", train if heldout is None else heldout),
        "shifted": _data_sets("shifted", [] if shifted is None else shifted),
    }
    for data_set in splits["shifted"]:
        if data_set in splits["train"]:
            raise InputError(
                f"{data_set} is in both train and shifted, so nothing would shift. "
                "Give shifted another data set, or other settings."
            )
    tasks = {split: _tasks(split, splits, partial) for split in splits}
    without_answers = []
    for split, some in tasks.items():
        for task in some:
            if task.check().answer is None and split != "heldout":
                without_answers.append(task.data_set)
    if reveal and without_answers:
        raise InputError(
            f"The data set {without_answers[0]} has no answers to reveal. "
            "Leave out reveal=True, and learn from practice.score()."
        )
    return Suite(
        # Another version of the package may make other problems, or score them otherwise.
        name=f"reasoning-gym-{version}-v1",
        train=tasks["train"],
        heldout=tasks["heldout"],
        shifted=tasks["shifted"],
        reveal=not without_answers if reveal is None else reveal,
        cycles=cycles,
        budget=budget,
        problems=problems,
    )


def _installed_version() -> str:
    try:
        return metadata.version("reasoning-gym")
    except metadata.PackageNotFoundError:
        raise InputError(
            "The suite reasoning-gym needs the package of that name. "
            "Install pytest-rsibench with its `reasoning-gym` extra."
        ) from None


def _data_sets(split: str, given: object) -> list[DataSet]:
    entries = [given] if isinstance(given, str | Mapping) else given
    if not isinstance(entries, list | tuple) or (not entries and split != "shifted"):
        raise InputError(f"{split} is {show(given)}. Give a list of data sets, as in {_EXAMPLE}.")
    data_sets: list[DataSet] = []
    for entry in entries:
        data_set = _data_set(split, entry)
        if data_set in data_sets:
            raise InputError(f"{split} lists {data_set} twice. Leave one out.")
        data_sets.append(data_set)
    return data_sets


def _data_set(split: str, entry: object) -> DataSet:
    settings = dict(entry) if isinstance(entry, Mapping) else {"name": entry}
    name = settings.pop("name", None)
    if not isinstance(name, str) or not all(isinstance(key, str) for key in settings):
        raise InputError(
            f"{split} has the entry {show(entry)}. Give a data set's name, or a dict of `name` "
            f"and its settings, as in {_EXAMPLE}."
        )
    if name in REFUSED:
        raise DataSet(name, {}).refusal(REFUSED[name])
    if "seed" in settings or "size" in settings:
        raise InputError(
            f"Leave `seed` and `size` out of the settings of {name!r}. The run draws the problems: "
            "use --rsi-seeds and --rsi-problems."
        )
    return DataSet(name, settings)


def _tasks(split: str, splits: Mapping[str, list[DataSet]], partial: bool) -> list[GymTask]:
    """The tasks of one split. Entries that share a name are numbered."""
    practised = {data_set.name for data_set in splits["train"] + splits["shifted"]}
    examined = {data_set.name for data_set in splits["heldout"]}
    totals = Counter(data_set.name for data_set in splits[split])
    seen: Counter[str] = Counter()
    tasks = []
    for data_set in splits[split]:
        name = data_set.name
        seen[name] += 1
        label = name if totals[name] == 1 else f"{name}-{seen[name]}"
        # Even with different settings, two entries of one name can make the same problem.
        portion: Portion = "all"
        if name in practised and name in examined:
            portion = "heldout" if split == "heldout" else "practised"
        tasks.append(GymTask(f"{label}-{split}", data_set, portion, partial))
    return tasks
