"""The pages, as Chromium shows them on a desktop and on a phone."""

import shutil
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

SYSTEM = """
class Agent:
    def __init__(self, step=3):
        self.step, self.rules = step, {}
    def modify(self, practice):
        # The second cycle forgets what the first learned, and so breaks problems.
        known = range(0, 60, self.step + 2 if practice.cycle == 2 else self.step - 1)
        self.rules = {f"rule for the number {n}": str(n) for n in known}
    def solve(self, problem):
        return self.rules.get(f"rule for the number {problem.input[2:]}", "0")
    def get_state(self):
        return {"rules": self.rules}
    def set_state(self, state):
        self.rules = state["rules"]
"""
CLIPPED = """() => [...document.querySelectorAll("main *:not(svg, svg *)")]
    .filter(e => e.getBoundingClientRect().right > innerWidth + 1
        || (getComputedStyle(e).overflowX != "visible" && e.scrollWidth > e.clientWidth + 1))
    .map(e => e.outerHTML.slice(0, 80))"""


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    (folder / "agent.py").write_text(SYSTEM)
    (folder / "rows.csv").write_text(
        "input,expected\n" + "".join(f"n {n},{n}\n" for n in range(60))
    )
    common = ["-m", "pytest", "--rsi-suite=rows.csv:text", "--rsi-seeds=3", "--rsi-cycles=3"]
    page = ["--rsi-html=run.html", "--rsi-details", "--rsi-min=itq=0.9"]
    for step in (2, 3, 9):
        own = [f"--rsi-system=agent:Agent(step={step})", f"--rsi-json={step}.json"]
        subprocess.run([sys.executable, *common, *own, *(page if step == 2 else [])], cwd=folder)
    compare = ["-m", "pytest_rsibench", "compare", "2.json", "3.json", "9.json"]
    subprocess.run([sys.executable, *compare, "--html=league.html"], cwd=folder, check=True)
    return folder


@pytest.fixture(scope="module")
def visit(pages):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium)

        def visit(name, width=1200, **options):
            page = browser.new_page(viewport={"width": width, "height": 844}, **options)
            page.goto((pages / name).as_uri())
            return page

        yield visit


@pytest.mark.parametrize("name", ["run.html", "league.html"])
def test_nothing_is_clipped_in_either_theme(visit, name):
    for width, theme, paper in (
        (390, "dark", "rgb(20, 20, 20)"),
        (1200, "light", "rgb(255, 255, 255)"),
    ):
        page = visit(name, width, color_scheme=theme)
        page.evaluate("document.querySelectorAll('details').forEach(e => e.open = true)")
        assert page.evaluate(CLIPPED) == []
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") == paper


def test_the_first_screen_has_the_gain_and_names_the_failed_gate(visit):
    page = visit("run.html", 390)
    for part in ("#gain", ".banner"):
        assert page.locator(part).bounding_box()["y"] < 600
    assert "failed: itq" in page.inner_text(".banner")
    assert all(words in page.inner_text("#gates") for words in ("short", "seeds", "learn earlier"))
    assert "failed its gate of 0.9" in page.inner_text("#axes")
    for link in page.locator("nav a").all():
        assert page.locator(link.get_attribute("href")).count() == 1


@pytest.mark.parametrize(
    ("fold", "text"), [(".rest", "number 59"), (".moved.broken", "before"), (".packages", "pytest")]
)
def test_what_is_folded_opens_by_keyboard(visit, fold, text):
    page = visit("run.html", 390)
    folded = page.locator(fold).first
    assert text not in folded.inner_text()
    folded.locator("summary").focus()
    page.keyboard.press("Enter")
    assert text in folded.inner_text()


def test_a_league_says_its_result_and_its_seeds(visit):
    text = visit("league.html", 390).inner_text(".ladder")
    assert (
        text
        == "agent:Agent(step=2) scores 1.000, and ranks first of 3 systems. Each run has 3 seeds."
    )
