"""The formula language: a function of x, in postfix. `["x", "sin", 2, "mul"]` is 2 sin x.

This is all that a system may know about the `symbolic` suite in advance.
"""

import sys
from collections.abc import Callable, Iterable, Mapping
from numbers import Real

import numpy as np
from numpy.typing import NDArray

from pytest_rsibench.contract.errors import InputError, show, suggest

Values = NDArray[np.float64]
Formula = tuple[str | float, ...]

UNARY: Mapping[str, Callable[[Values], Values]] = {
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
    "abs": np.abs,
    "square": np.square,
}
BINARY: Mapping[str, Callable[[Values, Values], Values]] = {"add": np.add, "mul": np.multiply}
MAX_TOKENS = 100


def compute(formula: Iterable[str | float], x: Values) -> Values:
    """The values of a well-formed formula. They are infinite or NaN where it overflows."""
    stack: list[Values] = []
    with np.errstate(all="ignore"):
        for token in formula:
            if not isinstance(token, str):
                stack.append(np.full_like(x, token))
            elif token in UNARY:
                stack.append(UNARY[token](stack.pop()))
            elif token in BINARY:
                stack.append(BINARY[token](stack.pop(), stack.pop()))
            else:
                stack.append(x)
    return stack.pop()


def parse(value: object) -> Formula:
    """The formula that an answer spells out. Raises ValueError if there is none."""
    if not isinstance(value, list | tuple) or len(value) > MAX_TOKENS:
        raise InputError(
            f"A formula is a postfix list of at most {MAX_TOKENS} tokens, such as "
            f"['x', 'sin', 2, 'mul'], not {show(value)}."
        )
    formula = tuple(map(_token, value))
    depth = 0
    for token in formula:
        if token in BINARY:
            depth -= 1
        elif token not in UNARY:
            depth += 1
        if depth < 1:
            raise InputError(f"In {show(value)}, {token!r} lacks an operand. Put operands first.")
    if depth != 1:
        raise InputError(f"The formula {show(value)} leaves {depth} values. It must leave one.")
    return formula


def _token(token: object) -> str | float:
    if isinstance(token, str):
        if token not in (known := ("x", *UNARY, *BINARY)):
            raise InputError(f"There is no token {show(token)}. {suggest(token, known)}")
        return token
    # float() overflows on a huge int, so check the size before converting.
    if isinstance(token, Real) and not isinstance(token, bool):
        number = token if isinstance(token, int) else float(token)
        if abs(number) <= sys.float_info.max:
            return float(number)
    raise InputError(f"A token is a name or a finite number, not {show(token)}.")
