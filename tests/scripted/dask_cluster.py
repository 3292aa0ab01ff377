"""A real scheduler and real workers on loopback, each in an empty folder of its own."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass

import psutil

from pytest_rsibench.job.main import LoggedWork


def until(condition):
    deadline = time.monotonic() + 60
    while not (found := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(condition)
        time.sleep(0.05)
    return found


def written(path):
    return path.exists() and path.read_text()


@dataclass(frozen=True)
class ThreeLogs(LoggedWork):
    """Adds a line to each of three logs. It goes on with two, and starts the last afresh."""

    plan: object

    def _logs(self, store):
        return [store.log(name, 0, list[int]) for name in ("one", "two", "afresh")]

    def log(self, store):
        return self.logs(store)[0]

    def logs(self, store):
        return [log.path for log in self._logs(store)]

    def needs(self, store):
        return self.logs(store)[:2]

    def run(self, job, store):
        for number, log in enumerate(self._logs(store)):
            log.drop_partial_line()
            log.append([number, len(log.read())])


class Dask:
    def __init__(self, folder):
        self.folder, self.diary, self.processes = folder, folder / "diary", {}
        file = folder / "scheduler.json"
        self._start("scheduler", "dask_scheduler", "--port=0", f"--scheduler-file={file}")
        until(lambda: str(written(file)).rstrip().endswith("}"))
        self.address = json.loads(file.read_text())["address"]

    def add_workers(self, *names, threads=1):
        for name in names:
            self._start(name, "dask_worker", self.address, f"--nthreads={threads}", "--no-nanny")
        for name in names:
            until(lambda name=name: "Registered to" in (self.folder / f"{name}.log").read_text())

    def jobs(self):
        """Every live process that a worker has started, however deep."""
        ours = {process.pid for process in self.processes.values()}
        return [
            process
            for process in psutil.process_iter(["environ"])
            if (process.info["environ"] or {}).get("DIARY") == str(self.diary)
            and process.pid not in ours
        ]

    def end(self):
        for process in self.processes.values():
            process.kill()
            process.wait()

    def _start(self, name, module, *args):
        (home := self.folder / name).mkdir()
        local = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
        own = {"DIARY": str(self.diary), "WORKER": name, "DASK_TEMPORARY_DIRECTORY": str(home)}
        with (self.folder / f"{name}.log").open("w") as log:
            self.processes[name] = subprocess.Popen(
                [sys.executable, "-m", f"distributed.cli.{module}", *args, *local],
                cwd=home,
                env=os.environ | own,
                stdout=log,
                stderr=log,
            )
