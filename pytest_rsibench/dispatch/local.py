"""What an executor is, and the one that runs jobs on this machine.

It runs in the main process, or in an xdist worker. An executor also tells its jobs whether the caps
allow another call. For that it totals the run's event log, which has every job's costs and those of
every earlier part of a resumed run.
"""

import os
import queue
import socket
import subprocess
import threading
import uuid
from contextlib import suppress
from functools import partial
from typing import Any, Protocol, TypeVar

from pytest_rsibench.common.failures import Unmeasurable, starting_threads
from pytest_rsibench.common.processes import launch
from pytest_rsibench.job import main
from pytest_rsibench.job.main import CapCheck, Work
from pytest_rsibench.plan.limits import Caps, ImportContext
from pytest_rsibench.sandbox import process_tree
from pytest_rsibench.sandbox.channel import Channel
from pytest_rsibench.sandbox.output import OutputTail
from pytest_rsibench.store.events import CostTally
from pytest_rsibench.store.store import Store

Result = TypeVar("Result")


class Executor(Protocol):
    """Does work for any number of threads, `width` pieces at a time.

    With a width of 0 it does the work in the thread that asks, and only one may.
    """

    @property
    def width(self) -> int: ...

    def run(self, work: Work[Result], store: Store) -> Result: ...

    def close(self) -> None: ...


class LocalJobs:
    """Up to `width` jobs on this machine, each started when it is first needed.

    They are numbered from `first_number`, so that each can take its own GPU. A job that replaces a
    dead one takes its number.
    """

    def __init__(self, context: ImportContext, width: int = 1, first_number: int = 0) -> None:
        self.width, self._context = width, context
        self._lock = threading.Lock()
        self._started: list[_JobProcess] = []
        self._closed = False
        self._caps = CapChecker()
        # Last in, first out: a job that has done its imports is used before a new one is started.
        self._idle: queue.LifoQueue[tuple[int, _JobProcess | None]] = queue.LifoQueue()
        for number in reversed(range(first_number, first_number + width)):
            self._idle.put((number, None))

    def run(self, work: Work[Result], store: Store, check: CapCheck | None = None) -> Result:
        """`check` answers the job's questions about caps, if `store` is not the run's own."""
        number, job = self._idle.get()
        try:
            if job is None or not job.alive:
                with starting_threads():
                    job = self._start(number)
            result: Result = job.run(work, store, check or partial(self._caps.refusal, store))
            return result
        finally:
            self._idle.put((number, job))

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for job in self._started:
            job.ask_to_leave()
        for job in self._started:
            job.end()

    def end_idle_jobs(self) -> None:
        """End the processes that have no work. Later work starts new ones."""
        idle = []
        with suppress(queue.Empty):
            while True:
                idle.append(self._idle.get_nowait())
        for number, job in reversed(idle):
            if job is not None:
                job.end()
            self._idle.put((number, None))

    def _start(self, number: int) -> "_JobProcess":
        with self._lock:
            if self._closed:
                raise Unmeasurable("The run has ended.")
            job = _JobProcess(self._context, number)
            self._started.append(job)
        return job


class _JobProcess:
    def __init__(self, context: ImportContext, number: int) -> None:
        self._mark = uuid.uuid4().hex
        ours, theirs = socket.socketpair()
        reading, writing = os.pipe()
        # These name the test and the worker that happened to ask first, which must not matter.
        passing = ("PYTEST_CURRENT_TEST", "PYTEST_XDIST_")
        inherited = {name: x for name, x in os.environ.items() if not name.startswith(passing)}
        added = {"PYTHONHASHSEED": "0", process_tree.MARK: self._mark, main.JOB_NUMBER: str(number)}
        self._process = launch(
            main.__name__,
            theirs,
            stdin=subprocess.PIPE,
            stdout=writing,
            stderr=writing,
            cwd=context.root,
            env=inherited | added,
        )
        os.close(writing)
        self._output = OutputTail(reading)
        self._channel = Channel(ours)
        self._channel.send(context)

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def run(self, work: Work[object], store: Store, check: CapCheck) -> Any:
        try:
            self._channel.send((work, store))
            message = self._reply()
            while isinstance(message, Caps):  # The job asks whether it may start another call.
                self._channel.send(check(message))
                message = self._reply()
            result, error = message
        except (EOFError, OSError):
            death = process_tree.cause_of_death(self.end())
            raise Unmeasurable(
                f"The process that runs the suite {death}. The system runs in another, so this "
                f"is not charged to it.\n{self._output.take()}".rstrip()
            ) from None
        except BaseException:
            # Interrupted: the work must not go on unwatched, after its claim is released.
            self.end()
            raise
        if error is not None:
            raise error
        return result

    def ask_to_leave(self) -> None:
        assert self._process.stdin is not None
        self._process.stdin.close()

    def end(self) -> int:
        self.ask_to_leave()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(5)
        if self._process.poll() != 0:
            self._process.kill()
            process_tree.kill_marked(self._mark)
        self._channel.close()
        return self._process.wait()

    def _reply(self) -> Any:
        while True:
            with suppress(TimeoutError):
                return self._channel.receive(0.5)
            if not self.alive:
                raise EOFError


class CapChecker:
    """Compares a run's total cost with its caps. Any thread may use it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._tallies: dict[Store, CostTally] = {}

    def refusal(self, store: Store, caps: Caps) -> str | None:
        """Why no further call may start, or None if one may."""
        with self._lock:
            if store not in self._tallies:
                self._tallies[store] = CostTally(store)
        total = self._tallies[store].total()
        if caps.usd is not None and (total.usd or 0) >= caps.usd:
            reached = f"--rsi-max-usd={caps.usd:.15g}"
        elif caps.tokens is not None and (total.tokens or 0) >= caps.tokens:
            reached = f"--rsi-max-tokens={caps.tokens}"
        else:
            return None
        return f"The run has reached {reached}. To go on, give --rsi-resume and a higher cap."
