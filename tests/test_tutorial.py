"""The tutorial and the sweep in docs/cli.md, run as they are written, and every page's links."""

import csv
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [
    ROOT / "CONTRIBUTING.md",
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    *ROOT.glob("docs/**/*.md"),
    *ROOT.glob("examples/*/README.md"),
]


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.S | re.M
    )


@pytest.mark.slow
def test_from_a_data_file_to_a_league_table(project, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv(
        "PYTEST_ADDOPTS", os.environ["PYTEST_ADDOPTS"] + " --rsi-seeds=4 --rsi-checkpoints=2"
    )
    project.makepyfile(
        **dict(zip(["make_data", "router"], blocks("tutorial.md", "python"), strict=True))
    )
    (sweep,) = [block for block in blocks("cli.md", "sh") if "router:Router" in block]
    script = "".join([*blocks("tutorial.md", "sh"), sweep])
    done = subprocess.run(["sh", "-ec", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"2 learns +supported", done.stdout)
    assert "Training fixed" in done.stdout
    with Path("league.csv").open() as file:
        assert [row["record"] for row in csv.DictReader(file)][-1] == "n1.json"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_no_link_is_broken():
    broken = []
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert broken == []
