"""Makes harbor/ with Harbor 0.25, a mock agent, and an environment over bubblewrap.

Run it in this folder, with the Python that has Harbor. It needs no Docker and no network.
"""

import asyncio
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from harbor.agents.base import BaseAgent
from harbor.agents.installed.base import ApiRateLimitError, NonZeroAgentExitCodeError
from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.environments.capabilities import EnvironmentCapabilities


class Bubblewrap(BaseEnvironment):
    @staticmethod
    def type():
        return "bubblewrap"

    @property
    def capabilities(self):
        return EnvironmentCapabilities()

    def _validate_definition(self):
        pass

    def outside(self, path):
        return self.root / str(path).lstrip("/")

    async def start(self, force_build):
        self.root = Path(tempfile.mkdtemp())
        for folder in ("app", "logs/agent", "logs/verifier", "logs/artifacts"):
            self.outside(folder).mkdir(parents=True)

    async def stop(self, delete):
        shutil.rmtree(self.root)

    async def upload_file(self, source_path, target_path):
        shutil.copy(source_path, self.outside(target_path))

    async def upload_dir(self, source_dir, target_dir):
        shutil.copytree(source_dir, self.outside(target_dir), dirs_exist_ok=True)

    async def download_file(self, source_path, target_path):
        shutil.copy(self.outside(source_path), target_path)

    async def download_dir(self, source_dir, target_dir):
        shutil.copytree(self.outside(source_dir), target_dir, dirs_exist_ok=True)

    async def exec(self, command, cwd=None, env=None, timeout_sec=None, user=None):
        line = ["bwrap", "--unshare-net", "--bind", self.root, "/", "--dev", "/dev"]
        for folder in ("/usr", "/bin", "/lib", "/lib64"):
            line += ["--ro-bind-try", folder, folder]
        line += ["--chdir", cwd or "/app", "/bin/bash", "-c", command]
        variables = {"PATH": "/usr/bin:/bin", **(env or {})}
        done = await asyncio.to_thread(
            subprocess.run, line, capture_output=True, text=True, env=variables
        )
        return ExecResult(stdout=done.stdout, stderr=done.stderr, return_code=done.returncode)


class Mock(BaseAgent):
    @staticmethod
    def name():
        return "mock"

    def version(self):
        return "1"

    async def setup(self, environment):
        pass

    async def run(self, instruction, environment, context):
        number = int(instruction.split()[-1])
        context.n_input_tokens, context.n_cache_tokens, context.n_output_tokens = 7, 2, 3
        context.cost_usd = 0.01
        if self.model_name == "errors":
            if number == 1:
                raise ApiRateLimitError("429 Too Many Requests")
            if number == 2:
                raise NonZeroAgentExitCodeError("Command failed (exit 1)")
            if number == 3:
                await asyncio.sleep(60)
        if self.model_name != "before" or number == 1:
            await environment.exec(f"echo {2 * number} > /app/answer")


def write_task(folder, number, seconds):
    check = f'[ "$(cat /app/answer)" = {2 * number} ] && echo 1 || echo 0'
    files = {
        "instruction.md": f"Write to /app/answer twice {number}",
        "task.toml": f"[agent]\ntimeout_sec = {seconds}\n",
        "environment/Dockerfile": "FROM debian\n",
        "tests/test.sh": f"#!/bin/bash\n({check}) > /logs/verifier/reward.txt\n",
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def make(name, folder, attempts=1):
    command = [Path(sys.executable).with_name("harbor"), "run", "-p", "tasks", "-o", "jobs"]
    command += ["-a", "make_harbor:Mock", "-e", "make_harbor:Bubblewrap", "-m", name]
    command += ["--job-name", name, "-k", str(attempts), "-q"]
    variables = {
        "HARBOR_TELEMETRY": "0",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "PYTHONPATH": str(Path.cwd()),
    }
    subprocess.run(command, cwd=folder, env=os.environ | variables, check=True)
    for file in (folder / "jobs" / name).rglob("result.json"):
        result = json.loads(file.read_text().replace(str(folder), "/project"))
        if result.get("exception_info"):
            result["exception_info"]["exception_traceback"] = ""  # It holds paths.
        kept = "harbor" / file.relative_to(folder / "jobs")
        kept.parent.mkdir(parents=True, exist_ok=True)
        kept.write_text(json.dumps(result) + "\n")


if __name__ == "__main__":
    shutil.rmtree("harbor", ignore_errors=True)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for number in range(1, 5):
            write_task(folder / "tasks" / f"twice-{number}", number, seconds=3)
        make("errors", folder)
        make("before", folder, attempts=2)
        make("after", folder)
