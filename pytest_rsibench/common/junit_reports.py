"""Reads a test runner's JUnit XML, and words why a test run failed. It is not public.

The scorer of tests calls it in a job. The audits find that wording again in the kept feedback, in
the main process.
"""

import re
from pathlib import Path
from typing import Literal, NamedTuple
from xml.etree import ElementTree

ASSERTION = "AssertionError"
_CAUSE = "Cause of the failure: "
_LONGEST_CAUSE = 200
_EXCEPTION = re.compile(r"^(?:E +)?((?:\w+\.)*\w*(?:Error|Exception|Exit)(?::.*)?)$", re.MULTILINE)


class Case(NamedTuple):
    """One test in a report."""

    name: str
    outcome: Literal["passed", "skipped", "failed"]
    error: str = ""


def read_report(path: Path) -> list[Case] | None:
    """The report's tests, or None if the file is missing or is no XML."""
    if not path.is_file():
        return None
    try:
        root = ElementTree.parse(path).getroot()
    except (OSError, ElementTree.ParseError, LookupError, ValueError):
        return None
    return [_case(element) for element in root.iter("testcase")]


def _case(element: ElementTree.Element) -> Case:
    name = ".".join(filter(None, [element.get("classname"), element.get("name")]))
    if not name:  # pytest writes this for the test in which its session was ended.
        return Case(name, "failed", "the test run ended early")
    for child in element:
        if child.tag in ("failure", "error"):
            return Case(name, "failed", _error(child))
    if element.find("skipped") is not None:
        return Case(name, "skipped")
    return Case(name, "passed")


def _error(element: ElementTree.Element) -> str:
    message = element.get("message", "").strip().partition("\n")[0]
    if message.startswith("assert "):
        return ASSERTION
    return last_exception(message) or last_exception(element.text or "") or message


def last_exception(text: str) -> str:
    """The last line that names an exception. An assertion's values are left out.

    They are expected answers, which the record should not hold.
    """
    found: list[str] = _EXCEPTION.findall(text)
    if not found:
        return ""
    return ASSERTION if found[-1].startswith(ASSERTION) else found[-1]


def with_cause(output: str, cause: str) -> str:
    """The cause comes last, since an exam's log keeps the end of the feedback."""
    return f"{output}\n{_CAUSE}{cause[:_LONGEST_CAUSE]}".lstrip()


def cause_in(feedback: str) -> str:
    """The cause that `with_cause` added, or nothing."""
    last_line = feedback.rpartition("\n")[2]
    return last_line.removeprefix(_CAUSE) if last_line.startswith(_CAUSE) else ""
