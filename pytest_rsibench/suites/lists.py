"""The list language: a program is a sequence of primitives, applied in turn to a list of digits.

This is all that a system may know about the `programs` suite in advance.
"""

from collections.abc import Callable, Iterable, Mapping
from itertools import accumulate

from pytest_rsibench.contract.errors import show, suggest

Digits = bytes
"""One digit per byte: searches spend most of their time on these, and bytes are fast."""
Program = tuple[str, ...]
Example = tuple[tuple[int, ...], tuple[int, ...]]
"""A list, and what the program makes of it."""


def _digitwise(function: Callable[[int], int]) -> Callable[[Digits], Digits]:
    table = bytes(function(byte) % 10 for byte in range(256))
    return lambda digits: digits.translate(table)


_last_digits = _digitwise(lambda total: total)

PRIMITIVES: Mapping[str, Callable[[Digits], Digits]] = {
    "reverse": lambda digits: digits[::-1],
    "rotate": lambda digits: digits[1:] + digits[:1],
    "swap": lambda digits: digits[1::-1] + digits[2:],
    "deal": lambda digits: digits[::2] + digits[1::2],
    "tail": lambda digits: digits[1:],
    "sort": lambda digits: bytes(sorted(digits)),
    "increment": _digitwise(lambda digit: digit + 1),
    "triple": _digitwise(lambda digit: digit * 3),
    "accumulate": lambda digits: _last_digits(bytes(accumulate(digits))),
}
"""Arithmetic is modulo 10. A list has at most 28 digits, so that its sum fits in a byte."""


def run(program: Iterable[str], digits: Digits) -> Digits:
    """What the program makes of a list."""
    for name in program:
        digits = PRIMITIVES[name](digits)
    return digits


def parse(value: object) -> Program:
    """The program that an answer or a goal spells out. Raises ValueError if there is none."""
    if not isinstance(value, list | tuple) or not all(isinstance(name, str) for name in value):
        raise ValueError(
            f"A program is a list of primitives, such as ['sort', 'tail'], not {show(value)}."
        )
    for name in value:
        if name not in PRIMITIVES:
            raise ValueError(f"There is no primitive {show(name)}. {suggest(name, PRIMITIVES)}")
    return tuple(value)
