"""Finds the rows of a table that repeat one problem under another number or id.

`assembly` calls it wherever a data suite is loaded. If such rows fell on both sides of the split, a
lookup table would seem to generalise. Each input is read once, so the time is linear in the file.
"""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from pytest_rsibench.suites._data.examples import Example
from pytest_rsibench.suites._data.plain import canonical

MOST_COPIES = 10
"""More rows than this with the same wording are a template, whose numbers are the problem."""

# Only Latin letters join a digit's word. Chinese has no spaces, and would lose a whole sentence.
# The look-behind and the possessive `*+` keep a long word from being read again at each letter.
_WORD_WITH_DIGIT = re.compile(r"(?<![A-Za-z_-])[A-Za-z_-]*+\d[\dA-Za-z_-]*+")


def grouped(examples: Sequence[Example]) -> list[Example]:
    """The examples in their order, with a group for each set of near copies."""
    by_wording: defaultdict[str, list[int]] = defaultdict(list)
    for position, example in enumerate(examples):
        wording, masked = _WORD_WITH_DIGIT.subn("0", example.key)
        if masked:
            by_wording[wording].append(position)
    found = list(examples)
    for wording, positions in by_wording.items():
        # A wording that every row has is the file's template, however short the file is.
        if not 2 <= len(positions) <= MOST_COPIES or len(positions) == len(examples):
            continue
        if _share_an_answer([examples[position] for position in positions]):
            name = hashlib.sha256(wording.encode(errors="replace")).hexdigest()[:16]
            for position in positions:
                found[position] = examples[position]._replace(group=name)
    return found


def _share_an_answer(rows: Sequence[Example]) -> bool:
    commonest = max(Counter(canonical(row.expected) for row in rows).values())
    return commonest >= 2 and 2 * commonest >= len(rows)
