"""Finds the exam problems that a version of a history has written down. It runs in a job."""

import json
import pickle
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from pytest_rsibench.plan.versions import Version
from pytest_rsibench.problems.drawing import DrawnProblem

_SHORTEST = 20
"""Characters. A shorter input may stand in a file by chance."""
_LARGEST = 64 * 2**20
"""Bytes. A larger file is taken for weights, and is not searched."""


def leaked(
    problems: Sequence[DrawnProblem], version: Version, suite_files: Collection[Path]
) -> list[DrawnProblem]:
    """The problems whose input stands in a text that the version added or changed."""
    own = {version.tree.place_of(file) if version.tree else file for file in suite_files}
    texts = [searched_text(file) for file in version.changed if file not in own]
    written = _folded("\n".join([*texts, version.value if isinstance(version.value, str) else ""]))

    def stands(text: str) -> bool:
        # A prompt's examples are often saved as JSON, with its escapes.
        forms = text, json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1]
        return any(_folded(form) in written for form in set(forms))

    def has_leaked(problem: DrawnProblem) -> bool:
        pieces = [
            text for text in _texts(pickle.loads(problem.input)) if len(_folded(text)) >= _SHORTEST
        ]
        return bool(pieces) and all(map(stands, pieces))

    return list(filter(has_leaked, problems))


def searched_text(file: Path) -> str:
    data = file.read_bytes() if file.stat().st_size <= _LARGEST else b""
    return "" if b"\0" in data else data.decode(errors="replace")


def _texts(given: object) -> Iterator[str]:
    if isinstance(given, str):
        yield given
    elif isinstance(given, dict | list | tuple):
        for item in given.values() if isinstance(given, dict) else given:
            yield from _texts(item)


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())
