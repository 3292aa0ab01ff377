"""The script that `run_code` starts in a new process to run an answer's code.

It writes one line of JSON when it has started, one when the code has loaded, and one per call.
"""

import contextlib
import json
import math
import os
import pickle
import resource
import signal
import sys
import types
from collections.abc import Callable
from typing import Any

MOST_BYTES = 2**20
_LARGEST_FILE = 16 * 2**20
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_PROCESS_EVENTS = {"subprocess.Popen"} | {
    f"os.{name}" for name in ("exec", "fork", "forkpty", "kill", "killpg", "posix_spawn", "system")
}
_PATHS_OF_EVENT = {"os.remove": 1, "os.rename": 2, "os.truncate": 1, "shutil.rmtree": 1}


def _encode(value: Any) -> Any:
    """JSON in which each container is a pair of its type and its items."""
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, bytes):
        return ["bytes", list(value)]
    if isinstance(value, dict):
        return ["dict", [_encode(pair) for pair in value.items()]]
    for kind in (list, tuple, set, frozenset):
        if isinstance(value, kind):
            return [kind.__name__, [_encode(item) for item in value]]
    if type(value).__module__ == "numpy":
        return _encode(value.tolist())
    raise TypeError(f"the result holds a {type(value).__name__}, which is not plain data")


def _attempt(step: Callable[[], Any]) -> str:
    try:
        line = json.dumps({"value": _encode(step())})
        if len(line) >= MOST_BYTES:
            raise ValueError("the result takes more than 1 MiB")
    except BaseException as error:
        return json.dumps({"error": f"{type(error).__name__}: {error}"[:500].rstrip(": ")})
    return line


def _limit(kind: int, most: int) -> None:
    # A stricter limit may be in force already, and macOS refuses to limit memory.
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(kind, (most, most))


def _guard(scratch: str) -> Callable[[str, tuple[Any, ...]], None]:
    def guard(event: str, args: tuple[Any, ...]) -> None:
        if event in _PROCESS_EVENTS:
            raise PermissionError(f"the code may not start or signal a process ({event})")
        writes = event == "open" and args[2] & _WRITING
        for path in args[: 1 if writes else _PATHS_OF_EVENT.get(event, 0)]:
            if isinstance(path, int):
                continue
            real = os.path.realpath(os.fsdecode(path))
            if real != os.devnull and not real.startswith(scratch + os.sep):
                raise PermissionError(f"the code may not change {real}, outside its directory")

    return guard


def _main() -> None:
    source, function, calls, seconds, memory = pickle.load(sys.stdin.buffer)
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    _limit(resource.RLIMIT_AS, memory)
    _limit(resource.RLIMIT_FSIZE, _LARGEST_FILE)
    _limit(resource.RLIMIT_CORE, 0)
    sys.addaudithook(_guard(os.path.realpath(os.curdir)))
    module = sys.modules["answer"] = types.ModuleType("answer")

    def load() -> None:
        exec(compile(source, "<answer>", "exec"), vars(module))
        if not callable(vars(module).get(function)):
            raise NameError(f"the code defines no function {function!r}")

    def report(step: Callable[[], Any]) -> None:
        # The caller enforces the timeout. This alarm ends the process if the caller was killed.
        signal.alarm(math.ceil(seconds) + 5)
        replies.write(_attempt(step) + "\n")

    report(lambda: None)
    report(load)
    for arguments in calls:
        report(lambda: vars(module)[function](*arguments))  # noqa: B023
    os._exit(0)


if __name__ == "__main__":
    _main()
