"""The process in which math-verify compares two expressions. `math_answers` starts it."""

import logging
import re
import sys
from dataclasses import replace
from decimal import Decimal
from typing import Any

from math_verify import ExprExtractionConfig, LatexExtractionConfig, grader, parse, verify
from sympy import E, Expr, Float, UnevaluatedExpr, simplify

from pytest_rsibench.suites._worker import serve

_FORBIDDEN = ("os.system", "os.exec", "os.fork", "os.posix_spawn", "os.remove", "subprocess.Popen")

_SCIENTIFIC = re.compile(r"(?<![\w.])(?:\d+\.?\d*|\.\d+)[eE][+-]?\d{1,3}(?![\w.]\d|\w)")
_LAST_LETTER = re.compile(
    r"(?:(?P<spaced>[\d}] )|(?<![A-Za-z\\]))(?P<letter>[a-z]|ab|bc)\s*(?:\$|\\[)\]])"
)
_RELATIVE_ERROR = 5e-4
"""How far a decimal may be from the right value: what rounding to four digits can make it."""
_DIGITS = 50
"""The digits that are computed to compare two values."""

_agree_to_six_places = grader.sympy_numeric_eq


class _MathWorker:
    def is_equivalent(self, ours: str, right: str) -> bool:
        variables = _last_variables(ours) | _last_variables(right)
        # The library's own time limits are off. The client's is in processor time, and so fair.
        return bool(
            verify(_parsed(right, variables), _parsed(ours, variables), timeout_seconds=None)
        )


def _last_variables(text: str) -> set[str]:
    """The letters that end a formula and are no unit. A unit is set off, as in "2 m"."""
    return {last["letter"] for last in _LAST_LETTER.finditer(text) if not last["spaced"]}


def _parsed(text: str, variables: set[str]) -> list[Any]:
    """Each way to read the text. 2e-1 is 0.2, but it is also twice Euler's number less 1."""
    latex = LatexExtractionConfig()
    if any(last["letter"] in variables for last in _LAST_LETTER.finditer(text)):
        # The library would drop the m of 2m as metres.
        keeping_units = replace(latex.normalization_config, units=False)
        latex = replace(latex, normalization_config=keeping_units)
    in_decimals = _SCIENTIFIC.sub(lambda number: format(Decimal(number[0]), "f"), text)
    readings = list(parse(in_decimals, [latex, ExprExtractionConfig()], parsing_timeout=None))
    if in_decimals != text:
        as_written = parse(text, [latex], parsing_timeout=None)
        readings += [one for one in as_written if isinstance(one, Expr) and one.has(E)]
    return readings


def _numbers_agree(first: Any, second: Any, float_rounding: int, numeric_precision: int) -> bool:
    """The library's comparison finds all small values equal, so their ratio is checked too."""
    if not _agree_to_six_places(first, second, float_rounding, numeric_precision):
        return False
    if not all(isinstance(one, Expr) and not one.is_Matrix for one in (first, second)):
        return True  # The entries of a matrix have each been through this function.
    is_percentage = first.has(UnevaluatedExpr) or second.has(UnevaluatedExpr)
    if is_percentage and (first.is_Integer or second.is_Integer) and 0 not in (first, second):
        return True  # The library takes 9% for 9.
    tolerance = _RELATIVE_ERROR if first.has(Float) or second.has(Float) else 10 ** (10 - _DIGITS)
    first, second = first.doit(), second.doit()
    if first == second or (first.is_zero and second.is_zero):
        return True
    error = simplify(first / second - 1).evalf(_DIGITS)
    return bool(error.is_number and error.is_finite and abs(error) <= tolerance)


def _refuse_side_effects(event: str, arguments: tuple[object, ...]) -> None:
    """SymPy evaluates pieces of an answer as Python, and none has reason to do these things."""
    is_write = event == "open" and any(letter in str(arguments[1] or "") for letter in "wax+")
    if is_write or event in _FORBIDDEN or event.startswith("socket."):
        raise PermissionError(f"An answer may not call {event}.")


def main() -> None:
    logging.disable()
    # The library has no setting for a relative error. It calls this function for every pair of
    # values, also inside tuples, sets and equations, and nothing else in this process uses it.
    grader.sympy_numeric_eq = _numbers_agree
    # The parser builds its tables on first use, which must not count against an answer's time.
    _MathWorker().is_equivalent(r"$\frac{2x^2}{\sqrt{4}} + (1 - 1)$", r"$\left( x^2, \pi \right)$")
    sys.addaudithook(_refuse_side_effects)
    serve(_MathWorker())
