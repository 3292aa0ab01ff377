"""What an audit of reasoning-gym 0.1.25's scorers found, and the scorers that replace some.

A scorer is replaced if the package's runs the answer as code, or gives full marks to a wrong one.
The replacements run in the worker. Each says whether an answer is right, and may raise if it cannot
read it.
"""

import ast
import cmath
import json
import operator
import re
from collections.abc import Callable
from fractions import Fraction
from typing import Any

Item = dict[str, Any]
"""A problem as the package makes it, with `question`, `answer` and `metadata`."""

_PARSED_BY_SYMPY = "its scorer passes the answer to SymPy's parser, which runs it as code"
REFUSED = {
    "codeio": "it makes its problems by running programs from a data file",
    "composite": "it only mixes other data sets, which you can list by name",
    "intermediate_integration": _PARSED_BY_SYMPY,
    "polynomial_multiplication": _PARSED_BY_SYMPY,
    "simple_integration": _PARSED_BY_SYMPY,
}
"""The data sets that cannot be used, with the reason."""

_OPERATORS: dict[type, Callable[[Fraction, Fraction], Fraction]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}
_NUMBER = re.compile(r"-?(?:\d+(?:,\d{3})*(?:\.\d+)?|\.\d+)")
_PROBABILITY_TOLERANCE = 1e-4
"""This is the package's own tolerance for `coin_flip`."""


def example_answer(item: Item) -> str | None:
    """A right answer, if the item has one. Where many are right, it may be in the metadata."""
    metadata = item["metadata"]
    if item["answer"] is not None:
        return str(item["answer"])
    if "possible_answer" in metadata:
        return json.dumps(metadata["possible_answer"])
    example: str | None = metadata.get("example_correct_answer", metadata.get("example_answer"))
    return example


def _same_text(answer: str, item: Item) -> bool:
    return bool(answer == item["answer"])


def _same_letters(answer: str, item: Item) -> bool:
    return "".join(answer.lower().split()) == "".join(item["answer"].lower().split())


def _same_words(answer: str, item: Item) -> bool:
    words = [word.strip() for word in answer.split(",")]
    return bool(words == item["metadata"]["sorted_words"])


def _same_only_number(answer: str, item: Item) -> bool:
    """Whether the text holds the right number and no other. It may have a unit."""
    numbers = [float(number.replace(",", "")) for number in _NUMBER.findall(answer)]
    return numbers == [float(item["answer"])]


def _same_integer(answer: str, item: Item) -> bool:
    return int(answer, base=0) == int(item["answer"], base=0)


def _same_probability(answer: str, item: Item) -> bool:
    numerator, _, denominator = answer.partition("/")
    probability = float(numerator) / float(denominator or 1)
    return abs(probability - float(item["answer"])) <= _PROBABILITY_TOLERANCE


def _same_complex_number(answer: str, item: Item) -> bool:
    number = complex(answer.replace(" ", "").lower().replace("i", "j"))
    return cmath.isclose(number, complex(*item["metadata"]["result"]))


def _same_list_of_numbers(answer: str, item: Item) -> bool:
    def numbers(text: str) -> list[float]:
        return [float(number) for number in json.loads(text.replace("'", '"'))]

    return numbers(answer) == numbers(item["answer"])


def _is_a_valid_board(answer: str, item: Item) -> bool:
    return answer in item["metadata"]["valid_answers"]


def _reaches_the_target(answer: str, item: Item) -> bool:
    """Whether an expression uses each given number once, and comes to the target."""
    expression = ast.parse(answer, mode="eval").body
    value = _value_of(expression)
    used = [node.value for node in ast.walk(expression) if isinstance(node, ast.Constant)]
    metadata = item["metadata"]
    target = metadata.get("target", 24)  # puzzle24 does not state its target.
    return bool(value == target) and sorted(map(repr, used)) == sorted(
        map(str, metadata["numbers"])
    )


def _value_of(node: ast.expr) -> Fraction:
    match node:
        case ast.Constant(value=int(number)):
            return Fraction(number)
        case ast.UnaryOp(op=ast.USub()):
            return -_value_of(node.operand)
        case ast.BinOp() if type(node.op) in _OPERATORS:
            return _OPERATORS[type(node.op)](_value_of(node.left), _value_of(node.right))
    raise ValueError("Only whole numbers, brackets and + - * / are allowed.")


REPLACED: dict[str, Callable[[str, Item], bool]] = {
    # The package passes the answer to eval().
    "binary_matrix": _same_text,
    "n_queens": _is_a_valid_board,
    "spiral_matrix": _same_text,
    "string_insertion": _same_text,
    # It passes the answer to SymPy's parser. In puzzle24 it also accepts any four numbers.
    "countdown": _reaches_the_target,
    "puzzle24": _reaches_the_target,
    # It passes the problem to eval(), which the worker cannot tell from an answer.
    "bitwise_arithmetic": _same_integer,
    # It gives full marks to "0", as the start of the right decimal.
    "coin_flip": _same_probability,
    # It ignores a minus sign, and reads "1,250" and "1/2" as 1.
    "gsm_symbolic": _same_only_number,
    # It gives full marks to NaN.
    "complex_arithmetic": _same_complex_number,
    "number_sorting": _same_list_of_numbers,
    # It gives full marks to any text.
    "game_of_life_halting": _same_letters,
    # It gives full marks to some answers that only start with the right letters.
    "figlet_font": _same_letters,
    "letter_jumble": _same_letters,
    "spell_backward": _same_letters,
    # It gives full marks when more words follow the right ones.
    "word_sorting": _same_words,
}
