"""Renders league tables as LaTeX floats, which need no package."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

from pytest_rsibench.record.league import League
from pytest_rsibench.reports.league import tables
from pytest_rsibench.reports.text import visible

_SYMBOLS = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\`{}",
    "[": "{[}",  # After the end of a row, it would open an argument.
}
# What pdfLaTeX can set with its default fonts, beyond ASCII.
_LETTERS = "ßøØåÅæÆœŒłŁçÇ"
_ACCENTED = "áàâäãéèêëíìîïóòôöõúùûüñýÿčšžřěńśźż"
_NAME_WIDTH = 0.34
"""The share of a line that a column of names takes. In a wide table it is narrower."""
_MOST_ROWS = 15
"""The most rows in one float, which cannot go on to the next page. A name may take three lines."""
_MOST_IN_WORDS = 5
"""With more systems, a caption that says which of them differ would not fit on the page."""


def render(leagues: Sequence[League]) -> str:
    floats = []
    for league in leagues:
        names = tables.labels(league)
        is_small = len(league.standings) <= _MOST_IN_WORDS
        on_league = tables.notes(league, names) if is_small else tables.caveats(league, names)
        for place, table in enumerate(tables.tables(league, names)):
            notes = [table.note, *(on_league if place == 0 else ())]
            caption = f"{table.title}: {tables.title(league)}. {' '.join(notes)}"
            for start in range(0, len(table.rows), _MOST_ROWS):
                some = table.rows[start : start + _MOST_ROWS]
                title = f"{table.title}, continued." if start else caption
                floats.append("\n".join(_float(table, some, title)))
    return "\n\n".join(floats) + "\n"


def _float(table: tables.LeagueTable, rows: Sequence[Sequence[str]], caption: str) -> Iterator[str]:
    are_names = [title in ("system", "against") for title in table.header[: table.names]]
    width = _NAME_WIDTH * (1 if sum(are_names) == 1 and len(table.header) < 8 else 0.6)
    left = "".join(f"p{{{width:.2f}\\linewidth}}" if is_name else "l" for is_name in are_names)
    yield r"\begin{table}"
    yield r"\centering\footnotesize\setlength{\tabcolsep}{3pt}\renewcommand{\arraystretch}{1.2}"
    yield rf"\caption{{{_escaped(caption)}}}\smallskip"
    yield rf"\begin{{tabular}}{{{left}{'r' * (len(table.header) - table.names)}}}"
    yield r"\hline"
    yield " & ".join(map(_escaped, table.header)) + r" \\ \hline"
    for row in rows:
        names = (
            _name(x) if is_name else _figure(x) for x, is_name in zip(row, are_names, strict=False)
        )
        yield " & ".join([*names, *map(_figure, row[table.names :])]) + r" \\"
    yield r"\hline"
    yield r"\end{tabular}"
    yield r"\end{table}"


def _name(name: str) -> str:
    """A reference has few spaces, so a line may break after punctuation, or 14 characters."""
    found = re.findall(r".{0,13}?[:/(,_.=]|.{1,14}", unicodedata.normalize("NFC", name), re.DOTALL)
    pieces = map(_escaped, found)
    return r"\raggedright\texttt{" + r"\allowbreak{}".join(pieces) + "}"


def _figure(cell: str) -> str:
    return "--" if cell == "-" else re.sub(r"(?<!\w)-(?=\d)", "$-$", _escaped(cell))


def _escaped(text: str) -> str:
    text = unicodedata.normalize("NFC", re.sub(r"\s+", " ", visible(text)))
    return "".join(map(_character, text)).replace("--", "-{}-")


def _character(character: str) -> str:
    if character.isascii():
        return _SYMBOLS.get(character, character)
    is_known = character in _LETTERS or character.lower() in _ACCENTED
    return character if is_known else f"(U+{ord(character):04X})"
