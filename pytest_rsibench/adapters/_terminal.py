"""Turns output that has a terminal's colour and cursor codes into the text that it shows.

The `command` adapter calls it, in the system's process. Deleting the codes is not enough: a program
that wraps lines prints half a word, moves back, erases it, and prints the word on the next line.
"""

import re

_PIECE = re.compile(
    r"""
    \x1b\[ (?P<parameters>[0-?]*+) [ -/]*+ (?P<action>[@-~])
    | \x1b\] [^\x07\x1b\n]*+ (?:\x07|\x1b\\)?  # A window's title, or a link's address.
    | \x1b [ -/]*+ [0-~]?
    | (?P<control>[\r\n\x08])
    | (?P<text>[^\x1b\r\n\x08]+)
    """,
    re.VERBOSE,
)
_WIDTH = 500
"""The cursor moves right no further than this column, unless the line is longer."""


def shown_text(output: str) -> str:
    """The text that a terminal is left showing. Output without escape codes is not changed."""
    if "\x1b" not in output:
        return output
    screen = _Screen()
    for piece in _PIECE.finditer(output):
        if piece["text"]:
            screen.write(piece["text"])
        elif piece["control"]:
            screen.control(piece["control"])
        elif piece["action"]:
            number = piece["parameters"][:6]
            screen.act(piece["action"], int(number) if number.isdigit() else 0)
    return "\n".join("".join(line) for line in screen.lines)


class _Screen:
    """Lines of any length, and a cursor."""

    def __init__(self) -> None:
        self.lines: list[list[str]] = [[]]
        self._row = 0
        self._column = 0

    def write(self, text: str) -> None:
        line = self.lines[self._row]
        line.extend(" " * (self._column - len(line)))
        line[self._column : self._column + len(text)] = text
        self._column += len(text)

    def control(self, character: str) -> None:
        if character == "\x08":
            self.act("D", 1)
            return
        self._column = 0
        if character == "\n":
            self._row += 1
            if self._row == len(self.lines):
                self.lines.append([])

    def act(self, action: str, number: int) -> None:
        """Carry out a code that moves the cursor or erases. Others, like colours, do nothing."""
        line = self.lines[self._row]
        steps = number or 1
        last_column = max(len(line), _WIDTH)
        match action:
            case "A":
                self._row = max(self._row - steps, 0)
            case "B":
                self._row = min(self._row + steps, len(self.lines) - 1)
            case "C":
                self._column = min(self._column + steps, last_column)
            case "D":
                self._column = max(self._column - steps, 0)
            case "G":
                self._column = min(steps - 1, last_column)
            case "K" if number == 0:
                del line[self._column :]
            case "K" if number == 1:
                line[: self._column + 1] = " " * len(line[: self._column + 1])
            case "K":
                line.clear()
            case "J" if number == 0:
                del line[self._column :]
                del self.lines[self._row + 1 :]
