"""A Harbor agent that runs its instruction as a shell command, and tasks for it."""

import asyncio
import os
from pathlib import Path

from harbor.agents.base import BaseAgent
from harbor.agents.capabilities import AgentCapabilities
from harbor.agents.installed.base import ApiRateLimitError

PASS = "touch /app/done"
VERIFY = "([ -e /app/done ] && echo 1 || echo 0) > /logs/verifier/reward.txt"


class ShellAgent(BaseAgent):
    """Each trial costs a dollar. $CALLS names a file that gets a line for each one that starts."""

    capabilities = AgentCapabilities(skills=True)

    @staticmethod
    def name():
        return "shell"

    def version(self):
        return "1"

    async def setup(self, environment):
        pass

    async def run(self, instruction, environment, context):
        if "CALLS" in os.environ:
            calls = Path(os.environ["CALLS"])
            with calls.open("a") as file:
                file.write(f"{environment.environment_name}\n")
            number = str(len(calls.read_text().split()))
            if number == os.environ.get("REFUSE_CALL"):
                raise ApiRateLimitError("429 Too Many Requests")
            if number == os.environ.get("HANG_IN_CALL"):
                await asyncio.sleep(600)
        context.n_input_tokens, context.n_output_tokens, context.cost_usd = 7, 3, 1.0
        await environment.exec(instruction, env={"SKILLS": self.skills_dir or "/none"})


def write_task(folder, instruction=PASS, verify=VERIFY, solve=PASS, seconds=60, more=""):
    files = {
        "instruction.md": f"# {folder.name}\n{instruction}\n",
        "task.toml": f"[agent]\ntimeout_sec = {seconds}\n{more}",
        "environment/Dockerfile": "FROM debian\nWORKDIR /app\n",
        "environment/given.txt": "given\n",
        "tests/test.sh": f"#!/bin/bash\n{verify}\n",
        "solution/solve.sh": f"#!/bin/bash\n{solve}\n",
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder
