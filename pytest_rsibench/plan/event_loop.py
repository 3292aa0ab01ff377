"""Awaits what a user's `async def` returns, from any thread, on the process's one event loop.

There is one loop because a client that the user keeps is tied to the loop that it first ran on.
It runs in the main thread until another thread needs it, and from then on in a thread of its own.

The main thread's calls are all awaited by one task, as they would be in a plain program with one
coroutine. Libraries such as DSPy and AnyIO tie settings and resources to the task that made them.
"""

import inspect
import threading
from collections.abc import Awaitable
from contextlib import suppress
from contextvars import Context, copy_context
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

from pytest_rsibench.option_table import MOST

if TYPE_CHECKING:
    import asyncio

_starting = threading.Lock()
_in_background = threading.Event()


def awaited(result: Any) -> Any:
    """The result, once it has been awaited if it needs to be."""
    if not inspect.isawaitable(result):
        return result
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    in_main = threading.current_thread() is threading.main_thread()
    running = asyncio._get_running_loop()
    if in_main and running is _loop():
        # Under --rsi-debug, an async modify() is waiting here for an async scorer.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, _coroutine(result)).result()
    call = _shared_task.await_for_caller(result) if in_main else _coroutine(result)
    # A notebook's main thread is already running a loop of its own.
    if in_main and not _in_background.is_set() and not running:
        outcome = _loop().run_until_complete(call)
    else:
        _move_to_background()
        outcome = asyncio.run_coroutine_threadsafe(call, _loop()).result()
    return outcome.unpack() if in_main else outcome


def _move_to_background() -> None:
    from concurrent.futures import ThreadPoolExecutor

    with _starting:
        if not _in_background.is_set():
            # asyncio.to_thread would otherwise overlap only a few calls for each core.
            _loop().set_default_executor(ThreadPoolExecutor(MOST["concurrency"]))
            threading.Thread(target=_run_forever, args=[_loop()], daemon=True).start()
            _in_background.set()


@dataclass
class _Outcome:
    value: Any
    error: BaseException | None
    context: Context

    def unpack(self) -> Any:
        """The call's result, in the caller's thread, which also gets its context variables."""
        _adopt(self.context)
        if self.error is not None:
            raise self.error
        return self.value


class _SharedTask:
    """One task that awaits call after call."""

    def __init__(self) -> None:
        self._task: asyncio.Task[None] | None = None
        self._calls: asyncio.Queue[tuple[Awaitable[Any], Context, asyncio.Future[_Outcome]]]
        self._is_busy = False

    async def await_for_caller(self, awaitable: Awaitable[Any]) -> _Outcome:
        import asyncio

        if self._task is not None and self._is_busy:
            self._task.cancel()  # Ctrl-C left the last call unfinished.
        if self._task is None or self._task.done() or self._is_busy:
            self._calls = asyncio.Queue()
            self._task = asyncio.create_task(self._serve())
            # It is meant to be waiting when the process ends.
            self._task._log_destroy_pending = False  # type: ignore[attr-defined]
        outcome: asyncio.Future[_Outcome] = asyncio.Future()
        self._calls.put_nowait((awaitable, copy_context(), outcome))
        self._is_busy = True
        # A call that cancels every other task cancels this wait too, and must still finish.
        while not outcome.done():
            with suppress(asyncio.CancelledError):
                await asyncio.shield(outcome)
        self._is_busy = False
        return outcome.result()

    async def _serve(self) -> None:
        calls = self._calls
        while True:
            awaitable, context, outcome = await calls.get()
            _adopt(context)
            try:
                outcome.set_result(_Outcome(await awaitable, None, copy_context()))
            except GeneratorExit:
                raise
            except BaseException as error:
                outcome.set_result(_Outcome(None, error, copy_context()))


_shared_task = _SharedTask()


def _adopt(context: Context) -> None:
    for variable, value in context.items():
        variable.set(value)


async def _coroutine(awaitable: Awaitable[Any]) -> Any:
    return await awaitable


def _run_forever(loop: "asyncio.AbstractEventLoop") -> None:
    while True:
        # sys.exit() in one task stops the loop. It is raised to that task's caller as well.
        with suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()


@cache
def _loop() -> "asyncio.AbstractEventLoop":
    import asyncio

    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    return loop
