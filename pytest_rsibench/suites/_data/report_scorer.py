"""The scorer that runs a problem's tests, and goes by their report as well as the exit status.

`scoring` chooses it for `scorer="tests"`, and for a `command:` that runs pytest or unittest or has
`{junit}`. It runs in a job, and starts its command as any `command:` scorer does.
"""

import re
import shlex
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from pytest_rsibench.common.junit_reports import Case, last_exception, read_report, with_cause
from pytest_rsibench.common.secrets import without_secrets
from pytest_rsibench.contract import Feedback
from pytest_rsibench.suites._data.row_folders import PREFIX, CommandScorer, NotStarted
from pytest_rsibench.suites._data.task_files import TaskFiles

TESTS = "tests"
_JUNIT = re.compile(r"(?<!\{)\{junit\}(?!\})")
_PYTEST = re.compile(r"""(?:^|[\s/;&|("']|-m)py\.?test(?=$|[\s;&|)"'])""")
_UNITTEST = re.compile(r"""(?<!\S)-m\s*unittest(?=$|[\s;&|)"'])""")
_RUNNER = Path(__file__).with_name("unittest_runner.py")


class Reported(Feedback):
    """The result of a test run that wrote a report."""

    cases: tuple[Case, ...] = ()


def gives_report(scorer: str) -> bool:
    command = scorer.removeprefix(PREFIX)
    return any(pattern.search(command) for pattern in (_JUNIT, _PYTEST, _UNITTEST))


class ReportScorer:
    """`scorer` is "tests", or a `command:` for which `gives_report` holds."""

    def __init__(self, scorer: str) -> None:
        self.command = None if scorer == TESTS else scorer.removeprefix(PREFIX)
        if self.command is not None:
            # This refuses a command that cannot be read or found, before anything runs.
            CommandScorer(PREFIX + _JUNIT.sub("report.xml", self.command))

    def __call__(
        self, answer: Any, expected: Any, folder: Path | None = None, task: TaskFiles | None = None
    ) -> Feedback:
        if folder is None:
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as empty:
                return self(answer, expected, Path(empty).resolve())
        if task is not None:
            task.restore_tests(folder)
        task = task or TaskFiles()
        # The report's place is new, so the system cannot have left a report there.
        own = Path(tempfile.mkdtemp(prefix=".report-", dir=folder))
        result = CommandScorer(PREFIX + self._line(task, folder, own))(answer, expected, folder)
        if isinstance(result, NotStarted):
            return result
        # The folder's name differs from run to run, and may be part of a test's name or an error.
        cases = [
            Case(name.replace(str(folder), "."), outcome, error.replace(str(folder), "."))
            for name, outcome, error in read_report(own / "report.xml") or ()
        ]
        cause = _why_not_passed(cases, task, result)
        if cause:
            return Feedback(0.0, with_cause(result.text, without_secrets(cause)))
        passed = Reported(1.0, result.text)
        passed.cases = tuple(cases)
        return passed

    def _line(self, task: TaskFiles, folder: Path, own: Path) -> str:
        """The command, changed so that it writes its report into the folder `own`."""
        report, command = own / "report.xml", self.command
        if command is None:
            words = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider"]
            words += [f"./{place}" for place in task.python_tests()]
            command = _without_placeholders(shlex.join(words))
        if _JUNIT.search(command):
            words = shlex.split(command)
            return shlex.join(_JUNIT.sub(lambda _: str(report), word) for word in words)
        if self.command is not None and _UNITTEST.search(command):
            runner = shutil.copy(_RUNNER, own)
            return _UNITTEST.sub(lambda _: shlex.quote(str(runner)), command)
        # The environment reaches pytest through a shell, `uv run` or whatever else starts it.
        options = shlex.join([f"--junitxml={report}", f"--rootdir={folder}"])
        return f"env {shlex.quote(f'PYTEST_ADDOPTS={options}')} {command}"


def _without_placeholders(text: str) -> str:
    return re.sub(r"\{\w+\}", r"{\g<0>}", text)


def _why_not_passed(cases: list[Case], task: TaskFiles, result: Feedback) -> str:
    """It is empty if every test ran and passed."""
    errors = Counter(case.error or "a test failed" for case in cases if case.outcome == "failed")
    if errors:
        return errors.most_common(1)[0][0]
    if not cases:
        return last_exception(result.text) or "the command reported no test"
    skipped = {case.name for case in cases if case.outcome == "skipped"}
    passed = {case.name for case in cases if case.outcome == "passed"}
    if not passed or not task.allows_skipping(skipped):
        return "a test was skipped"
    if not passed.issuperset(task.must_pass):
        return "a test that passes with the solution did not run"
    if result.score < 1:
        return "the command failed, though its tests passed"
    return ""
