"""Expected answers that are the numbers of classes, as in Hugging Face's `ClassLabel`.

`assembly` and `scoring` call it. A run folder holds a hash of the pickled suite that `run()` was
given, so the scorer `by_name_or_number` must keep its module and name.
"""

from collections.abc import Callable, Sequence
from typing import Any

from pytest_rsibench.suites._data.examples import Example, Screening

_NO_LABEL = (-1, "-1")


def labelled(examples: list[Example], *, has_names: bool, screening: Screening) -> list[Example]:
    """The examples without those whose label is -1, which stands for none.

    GLUE and its like publish their test split in that way. Such a split is left out unasked, also
    from a file that has lost the names of its classes. The validation split then takes its place.
    """
    tested = [one for one in examples if one.split == "heldout"]
    others = [one for one in examples if one.split != "heldout"]
    if tested and all(one.expected in _NO_LABEL for one in tested):
        are_classes = len(tested) > 1 and all(str(one.expected).isdecimal() for one in others)
        if has_names or are_classes:
            screening.note(
                f"The {len(tested):,} test rows are left out: each has the label -1, for none."
            )
            examples = others
    if not has_names:
        return examples
    kept = [one for one in examples if one.expected not in _NO_LABEL]
    unlabelled = [one for one in examples if one.expected in _NO_LABEL]
    for path in dict.fromkeys(one.path for one in unlabelled):
        faults = [
            f"{one.place}: the label is -1, for none" for one in unlabelled if one.path == path
        ]
        screening.reject(path, faults, "Label each, or remove the row.", any_left=bool(kept))
    return kept


def by_name_or_number(
    answer: Any,
    expected: Any,
    *,
    names: Sequence[str],
    by_name: Callable[[Any, Any], float],
    by_number: Callable[[Any, Any], float],
) -> float:
    """Text that is a class's name means that class, even if the name is another's number."""
    if isinstance(answer, str):
        named = [number for number, name in enumerate(names) if by_name(answer, name)]
        if named:
            return float(expected in named)
    return by_number(answer, expected)
