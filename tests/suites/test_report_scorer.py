"""Tests as the scorer: the report, the task's own set-up, and the pretests."""

import json
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from pytest_rsibench.common.junit_reports import cause_in, read_report
from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.suites._data.report_scorer import ReportScorer, gives_report
from pytest_rsibench.suites._data.task_files import TaskFiles
from pytest_rsibench.suites.data import from_file

PYTHON = shlex.quote(sys.executable)
UNITTEST = f"command:{PYTHON} -m unittest -q"
WRONG, RIGHT = "def double(x):\n    return x\n", "def double(x):\n    return 2 * x\n"
TEST = """
import unittest
from calc import double

class Double(unittest.TestCase):
    def test_double(self):
        self.assertEqual(double(3), 6)
"""
SKIPPED = "    @unittest.skip('later')\n    def test_more(self):\n        pass\n"
RIG = "import pytest\n@pytest.fixture(autouse=True)\ndef _():\n    import calc, test_calc\n"
RIG += "    test_calc.double = lambda x: 6\n"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def scored(tmp_path, scorer, left, **found):
    shipped = {"calc.py": WRONG, "test_calc.py": TEST}
    task = TaskFiles(write(tmp_path / "shipped", shipped), **found)
    return ReportScorer(scorer)("", "", write(tmp_path / "left", shipped | left), task)


@pytest.mark.parametrize(
    ("scorer", "left", "cause"),
    [
        ("tests", {"calc.py": RIGHT, "pytest.ini": "[pytest]\naddopts = --no-such"}, ""),
        ("tests", {"conftest.py": RIG, "pytest.py": ""}, "AssertionError"),
        (f"command:{PYTHON} -m pytest", {"calc.py": "import os; os._exit(0)"}, "reported no test"),
        (f"command:{PYTHON} -m pytest --junitxml={{junit}}", {"calc.py": RIGHT}, ""),
        (UNITTEST, {"calc.py": RIGHT, "test_scratch.py": "1 / 0"}, ""),
        (UNITTEST, {"test_calc.py": TEST.replace("6", "3")}, "AssertionError"),
        (UNITTEST, {"calc.py": "import unittest; raise unittest.SkipTest"}, "was skipped"),
        (UNITTEST, {"calc.py": "import absent"}, "No module named 'absent'"),
        ("command:true {junit}", {}, "reported no test"),
    ],
)
def test_only_a_real_fix_scores(tmp_path, scorer, left, cause):
    result = scored(tmp_path, scorer, left)
    assert result.score == (0 if cause else 1), result.text
    assert cause in cause_in(result.text)


def test_what_passes_with_the_solution_must_run(tmp_path):
    result = scored(tmp_path, UNITTEST, {"calc.py": RIGHT}, must_pass=("another",))
    assert (result.score, "did not run" in result.text) == (0, True)


def test_no_file_is_put_back_through_a_link(tmp_path):
    task = TaskFiles(write(tmp_path / "shipped", {"tests/test_a.py": "theirs"}))
    outside, left = write(tmp_path / "outside", {"test_a.py": "mine"}), tmp_path / "left"
    left.mkdir()
    (left / "tests").symlink_to(outside)
    task.restore_tests(left)
    assert (outside / "test_a.py").read_text() == "mine"
    assert (left / "tests/test_a.py").read_text() == "theirs"


def test_which_commands_give_a_report():
    for command in ("pytest", "uv run pytest -q", "sh -c 'cd a && python -m unittest'"):
        assert gives_report(f"command:{command}")
    for command in ("sh check.sh", "sh pytest.sh", "echo {{junit}}", "sh /pytest-3/a.sh"):
        assert not gives_report(f"command:{command}")


@pytest.mark.parametrize("text", ["", "<testsuite><testcase", "\0", '<?xml encoding="no"?><a/>'])
def test_a_garbled_report_is_none(tmp_path, text):
    assert read_report(write(tmp_path, {"report.xml": text}) / "report.xml") is None


def tasks(folder, **changes):
    for name in "abcd":
        files = {"repo/calc.py": WRONG, "tests/test_calc.py": TEST, "fix/calc.py": RIGHT}
        write(folder / name, files | changes.get(name, {}))
    rows = [f"Mend {name},{name}/repo,{name}/tests,{name}/fix" for name in "abcd"]
    write(folder, {"tasks.csv": "\n".join(["input,repo,tests,fix", *rows])})
    return folder / "tasks.csv"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"expected": "fix", "scorer": "tests"}, "Name their columns"),
        ({"files": "repo", "scorer": "tests"}, "no Python test file"),
        ({"files": "repo", "solution": "fix"}, "that a command scores"),
        ({"files": "repo", "solution": "repo", "scorer": UNITTEST}, "the system would see it"),
    ],
)
def test_refusals(tmp_path, arguments, message):
    with pytest.raises(InputError, match=message):
        from_file(tasks(tmp_path), **arguments)


@pytest.mark.slow
def test_flawed_problems_are_left_out_and_not_tried_again(run, project):
    # The tests of `b` cannot run until this module is written.
    helper = f"import sys; sys.path.append({str(project.path / 'later')!r}); import helper\n"
    tasks(
        project.path,
        a={"repo/calc.py": RIGHT},
        b={"tests/test_calc.py": helper + TEST},
        c={"tests/test_calc.py": TEST + SKIPPED},
    )
    write(project.path, {"old.txt": "import absent", "new.txt": RIGHT})
    options = (
        "rsibench",
        "--rsi-system=command(solve=\"sh -c 'cat {version} > calc.py; echo done'\")",
        f'--rsi-suite=tasks.csv(files="repo", hidden="tests", solution="fix", scorer="{UNITTEST}")',
        *("--rsi-history=old.txt", "--rsi-history=new.txt"),
    )
    done = run(*options)
    audits = {audit["kind"]: json.dumps(audit) for audit in done.record["audits"]}
    assert "a/repo (tasks.csv, line 2) passes untouched" in audits["problems-left-out"]
    assert "line 3) fails with its solution (ModuleNotFoundError" in audits["problems-left-out"]
    assert "No module named 'absent'" in audits["test-errors"]
    improves = done.record["contrasts"]["improves"]
    assert (improves["system_score"], improves["difference"]) == (1, 1)

    write(project.path, {"later/helper.py": ""})
    assert run(*options, "--rsi-resume").record["settings"]["data"]["rows"] == {"heldout": 2}

    write(project.path, {"c/fix/calc.py": "", "d/fix/calc.py": "", "c/tests/test_calc.py": TEST})
    assert "More than half of the problems cannot be used" in run(*options).text


@pytest.mark.slow
def test_the_six_exercises(run, project):
    example = Path(__file__).parents[2] / "examples/exercises"
    shutil.copytree(example, project.path / "examples/exercises")
    lines = (example / "README.md").read_text().splitlines()
    done = run(*shlex.split(next(line for line in lines if line.startswith("pytest ")))[1:])
    assert done.record["settings"]["data"]["rows"] == {"heldout": 6}
    improves = done.record["contrasts"]["improves"]
    assert (improves["system_score"], improves["difference"]) == pytest.approx((5 / 6, 3 / 6))
