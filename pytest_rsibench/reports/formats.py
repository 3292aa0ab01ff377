"""Renders a record or a league in a format given by name. `outputs` writes it."""

import html
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.record import files
from pytest_rsibench.record.league import League
from pytest_rsibench.record.schema import Record
from pytest_rsibench.reports import junit, markdown
from pytest_rsibench.reports.league import latex, plain, tables
from pytest_rsibench.reports.outputs import Output
from pytest_rsibench.reports.rows import as_csv
from pytest_rsibench.stored_runs.timeline import Timeline

FORMATS = ("json", "html", "markdown")
LEAGUE_FORMATS = ("html", "markdown", "latex", "csv")
FIGURE_FORMATS = ("svg", "pdf")


def missing_libraries(kind: str) -> list[str]:
    return [name for name in ("jinja2", "matplotlib") if kind == "html" and not find_spec(name)]


def require(kind: str) -> None:
    """Raise InputError if a format's libraries are missing. Call it before the run starts."""
    if missing := missing_libraries(kind):
        raise InputError(
            f"An HTML report, or a figure, needs {' and '.join(missing)}. "
            "Install pytest-rsibench with its `html` extra."
        )


def render(kind: str, record: Record, timeline: Timeline | None = None) -> bytes:
    """Render a record in one format. HTML and Markdown use the timeline."""
    if kind == "json":
        return files.encode(record)
    record = files.masked(record)
    if kind == "html":
        require(kind)
        from pytest_rsibench.reports.html import render as page

        return page(record, timeline).encode()
    if kind == "junit":
        return junit.render(record)
    return markdown.render(record, timeline).encode()


def render_leagues(kind: str, leagues: Sequence[League]) -> bytes:
    """`kind` is one of LEAGUE_FORMATS, or `text`."""
    if kind == "html":
        require(kind)
        from pytest_rsibench.reports.html import render_leagues as page

        return page(leagues).encode()
    if kind == "csv":
        rows = tables.flat_rows(leagues)
        return as_csv(list(rows[0]), rows)
    renderer = {"latex": latex.render, "markdown": plain.markdown, "text": plain.text}[kind]
    return renderer(leagues).encode()


def figures(
    kind: str, source: Record | Sequence[League], folder: Path, option: str
) -> list[Output]:
    """A record's or some leagues' figures, as `svg` or `pdf` files for that folder."""
    require("html")
    from pytest_rsibench.reports.html.figures import figure_files

    drawn = figure_files(kind, source)
    if not drawn:
        raise InputError("There is no figure to draw, since no run has a final score.")
    return [Output(option, folder / name, content) for name, content in drawn.items()]


def in_frame(page: bytes) -> str:
    """Wrap a page in a frame, so that its styles do not reach the notebook that shows it."""
    escaped = html.escape(page.decode())
    return f'<iframe sandbox srcdoc="{escaped}" style="width:100%;height:48em;border:0"></iframe>'
