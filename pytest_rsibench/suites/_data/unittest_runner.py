"""Does what `python -m unittest` does, and writes JUnit XML to report.xml beside this file.

`report_scorer` copies it for each test run, and the scorer's command runs the copy as a script.
That may be with another Python than the plugin's, so it imports only the standard library.
"""

from __future__ import annotations

import sys
import unittest
from pathlib import Path
from typing import Any
from xml.etree import ElementTree


class Result(unittest.TextTestResult):
    """Also remembers the tests that passed."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.passed: list[unittest.TestCase] = []

    def addSuccess(self, test: unittest.TestCase) -> None:
        super().addSuccess(test)
        self.passed.append(test)


class Runner(unittest.TextTestRunner):
    resultclass = Result


def write_report(result: Any, path: Path) -> None:
    root = ElementTree.Element("testsuite")
    for test in result.passed:
        ElementTree.SubElement(root, "testcase", name=test.id())
    others = {
        "failure": result.failures + [(test, "") for test in result.unexpectedSuccesses],
        "error": result.errors,
        "skipped": result.skipped + result.expectedFailures,
    }
    for tag, tests in others.items():
        for test, text in tests:
            case = ElementTree.SubElement(root, "testcase", name=test.id())
            # XML cannot hold control characters.
            readable = "".join(one for one in str(text) if one.isprintable() or one == "\n")
            ElementTree.SubElement(case, tag).text = readable
    ElementTree.ElementTree(root).write(path, encoding="utf-8")


def main() -> None:
    report = Path(__file__).resolve().with_name("report.xml")
    sys.path.insert(0, str(Path.cwd()))
    result = unittest.main(module=None, testRunner=Runner, exit=False).result
    write_report(result, report)
    sys.exit(not result.wasSuccessful())


if __name__ == "__main__":
    main()
