"""The launcher that the sandbox, the scorers and the user's commands share."""

import os
import socket
import subprocess
import sys

import pytest

from pytest_rsibench.common import processes

REPORTER = """
import os
from pytest_rsibench.common.processes import inherited_descriptor

def main():
    os.write(inherited_descriptor(), str(os.getsid(0)).encode())
"""


@pytest.mark.parametrize("options", [{}, {"start_new_session": False}])
def test_a_module_gets_the_socket_and_by_default_its_own_session(tmp_path, options):
    (tmp_path / "reporter.py").write_text(REPORTER)
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    ours, theirs = socket.socketpair()
    with ours, processes.launch("reporter", theirs, env=environment, **options) as process:
        assert theirs.fileno() == -1
        session = int(ours.recv(100))
    assert session == (os.getsid(0) if options else process.pid)


def test_what_a_command_started_ends_with_the_block_even_after_an_error():
    def start_and_fail():
        with processes.running(["sh", "-c", "sleep 600 & echo started; wait"], stdout=theirs):
            assert ours.recv(100) == b"started\n"
            raise KeyError

    ours, theirs = socket.socketpair()
    with ours:
        with theirs, pytest.raises(KeyError):
            start_and_fail()
        # The socket closes only when `sleep`, which inherited it, has ended too.
        ours.settimeout(60)
        assert ours.recv(100) == b""


def test_a_command_reads_nothing_and_keeps_its_exit_status():
    with processes.running(["sh", "-c", "cat; exit 3"], stdout=subprocess.PIPE) as process:
        assert process.stdout.read() == b""
        process.wait()
    assert process.returncode == 3
