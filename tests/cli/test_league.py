import csv
import json
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

import pytest_rsibench
from pytest_rsibench.cli import main

ODD = "=a_b 5% & $x^2$ #{~}\\ <b>|[é 学"


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """Three systems on one suite, the best twice, and one on another suite."""
    folder = tmp_path_factory.mktemp("league")
    for name in ("sums.py", "ladder.py"):
        shutil.copy(Path(__file__).parents[1] / "scripted" / name, folder)
    systems = [f"sums:Model(start=0.1, end={end})" for end in (0.1, 0.9, 0.91)]
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        return [
            pytest_rsibench.run(system, seeds=4, axes=["itq"], checkpoints=1)
            for system in (*systems, "ladder:Climber")
        ]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_command_ranks_each_suite_apart(results, capsys):
    for name, result in zip("abcd", results, strict=True):
        shutil.copy(result.folder / "record.json", f"{name}.json")
    typed = ["./a.json", "b.json", "c.json", "d.json"]
    assert main(["compare", *typed, "--csv=t.csv", "--markdown=t.md", "--html=t.html"]) == 0
    text = capsys.readouterr().out
    with Path("t.csv").open(newline="") as file:
        rows = {row["record"]: row for row in csv.DictReader(file)}
    assert [rows[name]["rank"] for name in typed] == ["3", "1", "1", "1"]
    for name, result in zip(typed, results, strict=True):
        assert float(rows[name]["score"]) == pytest.approx(result.record["arms"]["system"]["score"])
        assert rows[name]["improves"] == result.record["claims"]["improves"]["verdict"]
    assert text.count("rank  system") == 2
    words = " ".join(text.split())
    assert re.search(r"#[23] is better than #1, and cannot be told apart from #[23]\.", words)
    assert re.findall(r"^#\d +(#\d) .*\*", text, re.MULTILINE) == ["#1", "#1"]
    assert max(map(len, text.splitlines())) <= 80
    assert MarkdownIt().enable("table").render(Path("t.md").read_text()).count("<table>") == 5
    ids = re.findall(r' id="([^"]*)"', page := Path("t.html").read_text())
    assert (page.count('class="plot"'), len(ids)) == (8, len(set(ids)))
    assert main(["compare", "a.json", "b.json", "--csv=./b.json"]) == 2


def test_two_suites_of_one_module_are_not_pooled_by_their_name(results):
    for name in ("short", "long"):
        record = json.loads((results[1].folder / "record.json").read_text())
        record["settings"]["suite"] = f"poles:{name}"
        Path(f"{name}.json").write_text(json.dumps(record))
    rows = pytest_rsibench.compare(["short.json", "long.json"]).rows
    assert [row["suite"].split()[-1] for row in rows] == ["(poles:short)", "(poles:long)"]


@pytest.mark.slow
def test_python_does_the_same_and_names_stay_text(results):
    named = {ODD: results[0], "_b": results[1].folder}
    files = {"html": "t.html", "csv": "t.csv", "latex": "t.tex", "svg": "figures", "pdf": "figures"}
    comparison = pytest_rsibench.compare(named, **files)
    assert [(row["record"], row["rank"]) for row in comparison.rows] == [("_b", 1), (ODD, 2)]
    assert ODD in repr(comparison)
    assert "<b>|" not in Path("t.html").read_text()
    assert f"'{ODD},2," in Path("t.csv").read_text()
    for name in ("curves", "scores", "cost"):
        assert Path(f"figures/{name}.pdf").read_bytes().startswith(b"%PDF")
        texts = [
            text.strip() for text in ElementTree.parse(f"figures/{name}.svg").getroot().itertext()
        ]
        assert {ODD, "_b"} <= {*texts}


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles(results):
    named = dict(zip([ODD, "b", "c--d", "e"], results, strict=True))
    named |= {f"gepa_gpt4o_mini_reflect.{n}": results[1] for n in range(9)}
    pytest_rsibench.compare(named, latex="t.tex")
    Path("paper.tex").write_text(r"\documentclass{article}\begin{document}\input{t}\end{document}")
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "paper.tex"], capture_output=True, stdin=subprocess.DEVNULL
    )
    assert done.returncode == 0, done.stdout.decode(errors="replace")
    assert b"Float too large" not in done.stdout
    assert r"=a\_b 5\% \& " in Path("t.tex").read_text().replace(r"\allowbreak{}", "")


def test_a_report_s_figures(results):
    assert main(["report", str(results[0].folder), "--svg=out"]) == 0
    assert sorted(path.name for path in Path("out").iterdir()) == ["curves.svg", "spend.svg"]
    assert "frozen" in Path("out/curves.svg").read_text()


@pytest.mark.slow
def test_a_second_system_is_not_dropped_in_silence(project, run):
    project.chdir()
    small = "--rsi-seeds=1", "--rsi-axes=none", "--rsi-system=ladder:Climber"
    assert "more than once" not in run("--rsi-system=ladder:Climber", *small).text
    done = run("--rsi-system=sums:Model", *small, "-q")
    assert "Using the last, ladder:Climber, and not sums:Model." in done.text
