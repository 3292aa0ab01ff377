"""The system and suite of this sample. The run folder holds this file's hash: never edit it."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

from pytest_rsibench import Suite


@dataclass(frozen=True)
class Echo:
    name: str

    def generate(self, seed):
        return (self.name, seed), 1.0

    def evaluate(self, answer, expected):
        return float(answer)


suite = Suite(
    name="files-v1", train=[Echo("train")], heldout=[Echo("held")], cycles=3, budget=2, problems=2
)


class Editor:
    """Each cycle adds a file to the part `notes`. The part `tool` never changes."""

    suite = "agent:suite"

    def __init__(self, seed, workdir):
        self.seed, self.notes, self.tool = seed, workdir / "notes", workdir / "tool.sh"
        (self.notes / "empty").mkdir(parents=True)
        self.tool.write_text("echo 0.1\n")
        self.tool.chmod(0o755)

    def modify(self, practice):
        if (self.seed, practice.cycle) == (1, 2) and "HELD" in os.environ:
            Path(os.environ["HELD"]).touch()
            time.sleep(600)
        (self.notes / f"{practice.cycle}.txt").write_text(f"0.{self.seed + 1}")

    def solve(self, problem):
        assert os.access(self.tool, os.X_OK) and (self.notes / "empty").is_dir()
        return 0.1 + sum(float(note.read_text()) for note in sorted(self.notes.glob("*.txt")))

    def get_state(self):
        return {"notes": self.notes, "tool": self.tool}

    def set_state(self, state):
        self.notes, self.tool = state["notes"], state["tool"]
