import os
import subprocess
import sys
from pathlib import Path

import pytest

RECORD = Path(__file__).parents[1] / "samples/format-1/measured.json"


# The summary fits in Python's buffer, and so meets the pipe only when that is flushed.
@pytest.mark.parametrize("more", [[], ["--json=-"]], ids=["short", "long"])
def test_a_closed_pipe_ends_the_command_quietly(more, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "pytest_rsibench", "report", RECORD, *more]
    with os.fdopen(writer) as pipe:
        done = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (141, b"")
