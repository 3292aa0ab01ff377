"""Where a data suite's rows come from, and how to write its reference with other arguments."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Source:
    path: Path | None
    """The data file, or None if the rows came from Python."""
    arguments: Mapping[str, object]
    """The suite's arguments that the user gave, without the defaults."""

    def reference(self, **changes: object) -> str:
        """What the user could write instead, for a refusal to end with."""
        arguments = {**self.arguments, **changes}
        written = [
            f"{name}={_literal(value)}"
            for name, value in arguments.items()
            if isinstance(value, str | list | int | float)
        ]
        if self.path is None:
            return f"from_rows({', '.join(['rows', *written])})"
        inside = self.path.resolve().is_relative_to(Path.cwd())
        name = os.path.relpath(self.path) if inside else self.path.name
        if list(arguments) == ["scorer"] and written:
            return f"{name}:{arguments['scorer']}"
        return f"{name}({', '.join(written)})"


def _literal(value: object) -> object:
    """Text is in double quotes, so that the reference can be put in single ones for the shell."""
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str | list) else value
