"""A system's own log in the project is refused with the flag that allows it."""

import re
import shlex

import pytest

SYSTEM = """
from logging import makeLogRecord
from logging.handlers import RotatingFileHandler
from pathlib import Path
from ladder import Climber

def handler():
    return RotatingFileHandler(Path(__file__).with_name("my app.log"), maxBytes=50, backupCount=2)

class Logging(Climber):
    def __init__(self, seed):
        super().__init__(seed)
        self.log = AT_IMPORT or handler()

    def modify(self, practice):
        self.log.emit(makeLogRecord({"msg": "x" * 40}))
        super().modify(practice)
"""
RUN = "--rsi-system=agent:Logging", "--rsi-seeds=1", "--rsi-axes=ssm", "--rsi-checkpoints=1"


@pytest.mark.slow
@pytest.mark.parametrize("at_import", ["handler()", "None"])
def test_the_flag_that_is_named_allows_the_log_and_its_rotation(project, run, at_import):
    project.makepyfile(agent=f"{SYSTEM}\nAT_IMPORT = {at_import}")
    refused = run(*RUN)
    assert not refused.score("ssm")
    (flag,) = set(re.findall(r"--rsi-allow-write='.*?'", refused.text))
    assert flag == "--rsi-allow-write='my app.log'"
    allowed = run(*RUN, *shlex.split(flag))
    assert (allowed.score("ssm"), allowed.record["failures"]) == (1, [])
    assert (project.path / "my app.log.2").exists()


def test_every_file_is_named_and_a_flag_allows_no_neighbour(project, run):
    project.mkdir("out")
    project.makepyfile(
        agent="""
        from pathlib import Path
        from ladder import Climber

        class Logging(Climber):
            def modify(self, practice):
                name = ["a.log.1", "a.log.py", "out.1", "b.log"][practice.cycle - 1]
                Path(__file__).with_name(name).write_text("")
        """
    )
    done = run(*RUN, "--rsi-allow-write=a.log", "--rsi-allow-write=out")
    flags = [line.strip() for line in done.result.outlines if line.startswith("  --rsi-allow")]
    assert flags[-3:] == [f"--rsi-allow-write={name}" for name in ("a.log.py", "out.1", "b.log")]
    assert (project.path / "a.log.1").exists()
