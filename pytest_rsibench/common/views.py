"""Describes what a guarded command may do with each path. It is not public.

`confinement` builds a view for each command, in the process that starts it, and `guards` enforces
it. This module also keeps a view short, however many folders the suite has.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

Access = Literal["hidden", "read", "write", "overlay"]
"""Under `overlay` a command reads the folder as it is, and what it writes there is thrown away."""

TMP = Path("/tmp").resolve()
_MANY = 32


@dataclass
class View:
    folder: Path
    """Where the command starts."""
    rules: dict[Path, Access] = field(default_factory=dict)
    """By resolved path. The rule of the nearest folder holds, and with none a path can be read."""
    links: set[Path] = field(default_factory=set)
    """The links by which the command reaches what it may read."""
    has_network: bool = True

    def access(self, path: Path) -> Access:
        for place in (path, *path.parents):
            if place in self.rules:
                return self.rules[place]
        return "read"

    def paths(self, *kinds: Access) -> list[Path]:
        """The paths with these kinds of rule. A folder comes before what it holds."""
        return sorted(path for path, access in self.rules.items() if access in kinds)


def resolved(path: str | Path) -> Path:
    """Unlike `Path.resolve`, this does not raise on a loop of links."""
    return Path(os.path.realpath(path))


def links_to(path: Path) -> set[Path]:
    """Every link that is followed on the way to this absolute path."""
    found: set[Path] = set()
    waiting = [path]
    while waiting:
        path = waiting.pop()
        for place in filter(os.path.islink, (path, *path.parents)):
            link = resolved(place.parent) / place.name
            if link not in found:
                found.add(link)
                waiting.append(link.parent / link.readlink())
    return found


def rules_hiding(hidden: Iterable[Path], kept: Collection[Path]) -> dict[Path, Access]:
    """A few rules that hide all of these paths, since each rule slows every command's start.

    Where one folder holds many problems that are laid out alike, as in tasks/NAME/tests, the
    folder is hidden and its other entries are shown again. That also hides what else lies in
    tasks/NAME, unless a path of `kept` is there.
    """
    targets = set(map(str, hidden))
    # For each folder, the names of its entries that are hidden or hold something hidden.
    below: defaultdict[str, set[str]] = defaultdict(set)
    for target in targets:
        parent, name = os.path.split(target)
        while name and name not in below[parent]:
            below[parent].add(name)
            parent, name = os.path.split(parent)

    rules: dict[Path, Access] = {}
    above_kept = {str(place) for path in kept for place in (path, *path.parents)}
    waiting = [Path("/")]
    while waiting:
        folder = waiting.pop()
        if str(folder) in targets:
            rules[resolved(folder)] = "hidden"
            continue
        layouts = {}
        for name in below[str(folder)]:
            entry = f"{folder}/{name}"
            if entry in targets:
                layouts[name] = frozenset[str]()
            elif entry not in above_kept:
                layouts[name] = frozenset(below[entry])
        counts = Counter(layouts.values())
        alike = {name for name, layout in layouts.items() if counts[layout] >= _MANY}
        others = _other_entries(folder, alike)
        if others is None:
            alike = set()
        else:
            rules[resolved(folder)] = "hidden"
            rules.update({resolved(folder) / name: "read" for name in others})
        waiting += [folder / name for name in below[str(folder)] - alike]
    return rules


def _other_entries(folder: Path, alike: set[str]) -> set[str] | None:
    """What must be shown again if the folder is hidden, or None if that would save no rules."""
    if not alike or folder == TMP or folder == folder.parent:
        return None
    try:
        others = set(os.listdir(folder)) - alike  # noqa: PTH208
    except OSError:
        return None
    return others if len(others) < len(alike) else None
