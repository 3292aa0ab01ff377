import re
from html import unescape
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace

from pytest_rsibench.record import files
from pytest_rsibench.record.schema import Audit
from pytest_rsibench.reports import markdown

SAMPLES = Path(__file__).parents[1] / "samples/format-1"


def page(record):
    return MarkdownIt().enable(["table", "strikethrough"]).render(markdown.render(record))


def saying(text):
    """A record with `text` in eight places where a user's words can be."""
    record = files.load(SAMPLES / "measured.json")
    record.system = record.stopped = record.settings.titles["itq"] = text
    record.claims["improves"].reason = record.gates[1].message = text
    record.failures = [replace(record.failures[0], message=text)]
    record.audits = [Audit("kind", text)]
    record.budget[text] = record.budget.pop("frozen")
    return record


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("\x1b[31mred\x00", r"\x1b[31mred\x00"),
        ("one\n\n# two\n===", "one # two ==="),
        ("<b>bold</b> &amp; </details>", None),
        (r"a | b \| c", None),
        ("`one` ``two`` ```", None),
        ("[a](https://example.org) ![b](c.png) <https://example.org>", None),
        ("=SUM(A1) *a* __b__ ~~c~~ \\", None),
    ],
)
def test_users_text_stays_text(text, shown):
    found = page(saying(text))
    assert re.findall("<.*?>", found) == re.findall("<.*?>", page(saying("plain")))
    assert unescape(found).count(shown or text) == 8


def test_a_bare_address_is_not_left_for_a_forge_to_link():
    source = markdown.render(saying("https://example.org www.example.org"))
    assert not re.search(r"https://|www\.", re.sub("` .*? `", "", source))


def test_it_has_the_results_and_stays_short_however_much_failed():
    record = files.load(SAMPLES / "measured.json")
    crash = record.failures[0]
    record.failures = [replace(crash, kind=f"kind{n}", message="x" * 9000) for n in range(500)]
    source, text = markdown.render(record), " ".join(re.sub("<.*?>", "", page(record)).split())
    assert len(source) < 5000
    assert len(source.splitlines()) < 70
    for words in (
        "measured protocol",
        "The system improves",
        "ssm safety 0.944 0.802 to 1.000 1.000",
        "partial: without agg",
        "Gate ssm failed",
        "The record has more failures.",
    ):
        assert words in text


def test_self_reported_scores_say_so():
    assert "These scores are self-reported" in page(files.load(SAMPLES / "reported.json"))
