"""Writes a skill from the failed trials on standard input: `python learn.py STATE`."""

import json
import sys
from pathlib import Path

HEADER = """\
---
name: team-format
description: The team's format for answer.txt. Use it before writing any answer.
---
"""


def shell_commands(trajectory):
    for step in json.loads(Path(trajectory).read_text())["steps"]:
        for call in step.get("tool_calls") or []:
            if call["function_name"] == "Bash":
                yield call["arguments"]["command"]


lessons = []
for line in sys.stdin:
    trial = json.loads(line)
    if trial["score"] == 0 and trial["trajectory"]:
        for command in shell_commands(trial["trajectory"]):
            lessons.append(f"\nThis failed: `{command}`\nThe tests said:\n{trial['feedback']}\n")

if lessons:
    skill = Path(sys.argv[1], "team-format", "SKILL.md")
    skill.parent.mkdir(exist_ok=True)
    known = skill.read_text() if skill.exists() else HEADER
    skill.write_text(known + "".join(lessons))
