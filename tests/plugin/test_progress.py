"""Long work shows that it is moving."""

import os
import pty
import re
import select
import subprocess
import sys
from contextlib import suppress

import pytest

WALKER = ("--rsi-system=tracked:Walker", "--rsi-seeds=2", "--rsi-axes=itq")
HELD = r"rsibench: 1/2 trials, 4/6 cycles, \d+ solves, about \d+ s (of training )?left"


@pytest.fixture
def watch(project, calls):
    """Hold a run in its second trial until it shows `HELD`, and return all that it wrote."""
    project.makeconftest(
        """
        from pytest_rsibench.experiment import progress

        progress.ELSEWHERE = progress.ON_TERMINAL = 0.05
        """
    )

    def watch(ends, *args, **environment):
        ours, theirs = ends
        environment = {**os.environ, "HOLD_AT": "modify 1 2", "TERM": "xterm", **environment}
        command = [sys.executable, "-m", "pytest", *WALKER, *args]
        process = subprocess.Popen(command, stdout=theirs, stderr=theirs, env=environment)
        os.close(theirs)
        text, looks = "", 0
        try:
            with suppress(OSError):  # How a terminal says that its other end has closed.
                while select.select([ours], [], [], 60)[0] and (more := os.read(ours, 4096)):
                    text += more.decode()
                    looks += bool(calls.held)
                    if re.search(HELD, text) or looks > 100:
                        calls.release()
            assert process.wait(60) == 0, text
        finally:
            process.kill()
            os.close(ours)
        return text

    return watch


def test_a_terminal_gets_one_line_that_is_redrawn_and_then_erased(watch):
    text = watch(pty.openpty())
    assert re.search(rf"\r{HELD}\x1b\[K\x1b8", text)
    assert "\nrsibench: 1/2" not in text
    assert "\x1b[J" in text.rpartition("\x1b8")[2].partition("\n")[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ends", "args", "environment"),
    [(os.pipe, ["-n1"], {}), (pty.openpty, ["--color=no"], {"CI": "true"})],
    ids=["a pipe under xdist", "a terminal in CI"],
)
def test_a_log_gets_plain_lines(watch, ends, args, environment):
    text = watch(ends(), *args, **environment)
    assert any(re.fullmatch(HELD, line) for line in text.splitlines())
    assert "\x1b" not in text
