"""The process in which math-verify compares two expressions. `math_answers` starts it."""

import logging
import sys

from math_verify import parse, verify

from pytest_rsibench.suites._worker import serve

_FORBIDDEN = ("os.system", "os.exec", "os.fork", "os.posix_spawn", "os.remove", "subprocess.Popen")


class _MathWorker:
    def is_equivalent(self, ours: str, right: str) -> bool:
        # The library's own time limits are off. The client's is in processor time, and so fair.
        return bool(
            verify(
                parse(right, parsing_timeout=None),
                parse(ours, parsing_timeout=None),
                timeout_seconds=None,
            )
        )


def _refuse_side_effects(event: str, arguments: tuple[object, ...]) -> None:
    """SymPy evaluates pieces of an answer as Python, and none has reason to do these things."""
    is_write = event == "open" and any(letter in str(arguments[1] or "") for letter in "wax+")
    if is_write or event in _FORBIDDEN or event.startswith("socket."):
        raise PermissionError(f"An answer may not call {event}.")


def main() -> None:
    logging.disable()
    # The parser builds its tables on first use, which must not count against an answer's time.
    _MathWorker().is_equivalent(r"$\frac{2x^2}{\sqrt{4}} + (1 - 1)$", r"$\left( x^2, \pi \right)$")
    sys.addaudithook(_refuse_side_effects)
    serve(_MathWorker())
