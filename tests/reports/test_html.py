import re
import warnings
from html.parser import HTMLParser

import matplotlib
import pytest
from msgspec.structs import replace
from scripted.hand_records import FIVE, assessed

from pytest_rsibench import Measurement
from pytest_rsibench.record import files
from pytest_rsibench.record.schema import ArmResult, Audit
from pytest_rsibench.reports.html import render
from pytest_rsibench.store.entries import Failure, Spend

SECTIONS = [
    *("verdicts", "curves", "gates", "axes", "composite", "contrasts", "grid", "spend"),
    *("budget", "audits", "failures", "provenance"),
]


class Page(HTMLParser):
    """The text and the elements of each section."""

    def __init__(self, record):
        super().__init__()
        self.texts, self.elements, self.section = {}, [], "head"
        with warnings.catch_warnings():
            warnings.simplefilter("error", UserWarning)
            warnings.simplefilter("error", RuntimeWarning)
            self.source = render(record)
        self.feed(self.source)

    def handle_starttag(self, tag, attrs):
        if tag in ("header", "section"):
            self.section = dict(attrs)["id"]
        self.elements.append((self.section, tag, dict(attrs)))

    def handle_data(self, data):
        self.texts.setdefault(self.section, []).append(data)

    def text(self, section):
        return " ".join(" ".join(self.texts[section]).split())

    def find(self, section, tag):
        return [attrs for *place, attrs in self.elements if place == [section, tag]]


def test_a_measured_run(run, project):
    finished = run(
        *("--rsi-system=ladder:Climber", "--rsi-seeds=2", "--rsi-axes=itq,mas", "--rsi-only"),
        *("--rsi-min=itq=0.9", "--rsi-json=record.json", "--rsi-html=page.html"),
    )
    assert finished.code == 1
    record = files.load(project.path / "record.json")
    with matplotlib.rc_context({"font.size": 30, "text.usetex": True}):
        page = Page(record)
    assert page.source == (project.path / "page.html").read_text(encoding="utf-8")
    assert list(page.texts) == ["head", *SECTIONS[:5], "shift", *SECTIONS[5:]]
    assert "1 of 1 gate failed" in page.text("verdicts")
    assert "from 0.200 to 0.600" in page.text("verdicts")
    assert "not asked for" in page.text("verdicts")
    assert "--rsi-claims=recursive" in page.text("verdicts")
    assert "failed itq" in page.text("gates")
    assert "not measured. Left out by --rsi-axes." in page.text("axes")
    assert "Not measured: smd depth, odr operators, ssm safety, agg goals." in page.text("axes")
    assert "system frozen" in page.text("axes")
    assert "single seeds faint behind them" in page.text("curves")
    assert "score on the shifted tasks" in page.text("shift")
    assert "+0.400" in page.text("contrasts")
    assert page.text("grid").endswith("0 1 a 25 25 b 25 25")
    assert "system 0.600 0.600 to 0.600 4.0 yes" in page.text("spend")

    ids = [attrs["id"] for *_, attrs in page.elements if "id" in attrs]
    links = re.findall(r'(?:href="|src="|url\()([^")]*)', page.source)
    assert len(ids) == len(set(ids))
    assert links
    assert set(links) <= {f"#{name}" for name in ids}
    assert not re.search("<script|<link|@import|https?:", page.source)


@pytest.mark.slow
def test_a_reported_run_of_one_seed(run, project):
    run("--rsi-system=four:Rising", "--rsi-seeds=1", "--rsi-axes=itq,mas", "--rsi-json=r.json")
    page = Page(files.load(project.path / "r.json"))
    assert "self-reported" in page.text("verdicts")
    assert "no interval" in page.text("axes")
    assert "reported fitness" in page.text("curves")
    assert "held-out" not in (page.text("curves") + page.text("spend")).lower()
    assert "no tasks" in page.text("grid")


def test_both_means_are_weighted_and_a_missing_axis_has_no_mark():
    scores = {"itq": 0.2, "thrift": 0.8}
    page = Page(assessed(scores, axes=["itq", "mas", "thrift"], weights={"thrift": 3.0}))
    assert "0.457 harmonic" in page.text("composite")  # 4 / (1 / 0.2 + 3 / 0.8)
    assert "0.650 arithmetic" in page.text("composite")
    assert "partial: without smd, odr, mas, ssm, agg" in page.text("composite")
    assert "held down by itq" in page.text("composite")
    assert "frozen" not in page.text("axes")
    assert [svg["x"] for svg in page.find("axes", "svg") if "x" in svg] == ["20.00%", "80.00%"]


def test_a_stopped_run_with_nothing_measured_shows_no_figure():
    page = Page(replace(assessed({}), seeds=[0], stopped="It was interrupted."))
    assert "This record is partial. It was interrupted." in page.text("verdicts")
    assert list(page.texts) == ["head", *SECTIONS]
    assert not any("0.000" in page.text(section) for section in SECTIONS)
    assert not page.find("curves", "svg")


def test_users_text_stays_text():
    name = '_<blink>$x^$</svg>"\x1b\ud800学习' + "w" * 300
    record = assessed(FIVE, controls=[name], titles={"itq": name})
    record.system = record.stopped = name
    record.arms = {name: ArmResult(score=1, interval=None, spent=1, cycles=[1], curve=[1])}
    record.budget = {name: Spend()}
    record.audits = [Audit(name, name)]
    record.failures = [Failure(name, 0, 1, name, name, detail=f"Traceback\n{name}")]
    record.measurements.append(Measurement(axis="itq", value=0.5, seed=0, task=name))
    record.provenance.command_line = [name]
    page = Page(record)
    shown = '_<blink>$x^$</svg>"\\x1b\\ud800学习' + "w" * 300
    assert [s for s in SECTIONS if shown not in page.text(s)] == ["gates", "composite"]
    assert f"Traceback {shown}" in page.text("failures")
    assert b"<blink" not in page.source.encode()


@pytest.mark.parametrize(("seeds", "tasks", "tiles"), [(100, 2, 10), (3, 150, 6)])
def test_a_large_grid_is_cut_into_tiles_and_keeps_its_gaps(seeds, tasks, tiles):
    cells = [
        Measurement(axis="itq", value=0.0, seed=seed, task=f"t{task}")
        for seed in range(seeds)
        for task in range(tasks)
    ]
    cells[:2] = [replace(cells[0], value=-0.3)]
    page = Page(replace(assessed(FIVE), seeds=list(range(seeds)), measurements=cells))
    styles = [cell["class"] for cell in page.find("grid", "td")]
    assert len(page.find("grid", "table")) == tiles
    assert sorted(styles) == ["absent", *["gain0"] * (seeds * tasks - 2), "loss"]


def test_a_huge_fitness_is_plotted():
    curve = [-1.7e308, 1.7e308]
    arm = ArmResult(score=curve[-1], interval=None, spent=0, cycles=[1, 2], curve=curve)
    page = Page(replace(assessed(FIVE), arms={"system": arm}))
    assert "reported fitness / 1e+308" in page.text("curves")
