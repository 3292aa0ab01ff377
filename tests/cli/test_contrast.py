import json
import subprocess
import sys
from pathlib import Path

import pytest

from pytest_rsibench.cli import main
from pytest_rsibench.record.schema import Contrast

PUBLISHED = Path(__file__).parents[3] / "shared" / "data" / "gated-experiments.jsonl"
COLUMNS = ["--arm=arm", "--pair=seed", "--value=score"]
KEYS = tuple(key for key in Contrast.__struct_fields__ if key != "advice")
TABLE = "arm,seed,score\nnew,1,2\nnew,2,4\nnew,3,6\nold,3,3\nold,2,2\nold,1,1\nother,1,n/a\n"


@pytest.fixture
def contrast(tmp_path, capsys):
    def contrast(text, *options, arms=("new", "old")):
        path = tmp_path / "results.csv"
        path.write_text(text, encoding="utf-8")
        return main(["contrast", str(path), *arms, *COLUMNS, *options]), *capsys.readouterr()

    return contrast


def test_a_contrast_worked_out_by_hand(contrast):
    code, out, err = contrast(TABLE, "--json")
    result = json.loads(out)
    assert (code, err) == (0, "")
    assert tuple(result) == KEYS
    # The differences are 1, 2 and 3, so the margin is 4.3027 / sqrt(3).
    assert result["interval"] == pytest.approx([-0.4841, 4.4841], abs=1e-4)
    expected = {"difference": 2, "p": 0.25, "n": 3, "wins": 3, "matched": None, "system_score": 4}
    assert {key: result[key] for key in expected} == expected


def test_the_text_gives_every_key_and_the_rows_used(contrast):
    headline, _, *lines = contrast(TABLE)[1].splitlines()
    assert headline == (
        "No difference is shown between new and old in score (3 pairs, from 6 of 7 rows)."
    )
    assert tuple(line.split()[0] for line in lines) == KEYS


def test_a_spreadsheet_gives_the_same_result(contrast):
    saved = "\ufeffResults\n\n" + TABLE.replace(",", " ; ").replace("new ; 1", "NEW;1.0").title()
    assert contrast(saved) == contrast(TABLE)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ("old,4,1", [], "line 9: 'old' with seed '4' is unpaired"),
        ("New,2,4", [], "line 9: 'New' with seed '2' is a duplicate of line 3"),
        ("new,4,\nold,4,1", [], "line 9: score is empty"),
        ("new,4,1\nold,4,inf", [], "line 10: score is 'inf'"),
        ("new,4,1e308\nold,4,1", [], "line 9: score is 1e+308"),
        ("new,,1", [], "line 9: seed is empty"),
        (",4,1", [], "line 9: arm is empty"),
        ("new,4,1.234\nold,4,1", [], "--decimal=point"),
        ("", ["--where=seed"], "KEY=VALUE"),
        ("", ["--where=seed=9"], "Choose from: 1, 2, 3."),
        ("", ["--where=sed=1"], "Did you mean 'seed'?"),
        ("", ["--value=seed"], "Name three columns"),
    ],
)
def test_bad_input_is_named_and_refused(contrast, rows, options, message):
    code, out, err = contrast(TABLE + rows, *options)
    assert (code, out) == (2, "")
    assert message in err


@pytest.mark.parametrize(("mark", "difference"), [("point", 0.25), ("comma", 1249)])
def test_the_decimal_mark_can_be_given(contrast, mark, difference):
    _, out, _ = contrast("arm,seed,score\nnew,1,1.250\nold,1,1", f"--decimal={mark}", "--json")
    assert json.loads(out)["difference"] == difference


def test_users_text_does_not_act(contrast):
    table = TABLE.replace("old", "\x1b[2J")
    for control in ("\x1b[2J", "absent"):
        _, out, err = contrast(table, arms=("new", control))
        assert "\x1b" not in out + err
        assert r"\x1b[2J" in out + err


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "pytest_rsibench", "contrast", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split()[-1] for line in done.stderr.splitlines()}
    assert "--pair" in done.stdout
    assert "pytest_rsibench.cli" in imported
    assert not imported & {"numpy", "scipy", "pytest"}


@pytest.mark.skipif(not PUBLISHED.exists(), reason="gated-self-improvement's log is not present")
@pytest.mark.parametrize(
    ("arms", "difference", "interval", "counts", "significant"),
    [
        (["R5PLUS", "ROUND1_5X"], 1.55, [0.919, 2.181], [28, 5, 7], True),
        (["R5PLUS", "ROUND5"], 2.18, [1.574, 2.776], [32, 5, 3], True),
        (["ROUND5", "COLD"], -2.08, [-2.609, -1.541], [4, 2, 34], True),
        (["R5PLUS", "COLD"], 0.10, [-0.501, 0.701], [16, 9, 15], False),
    ],
)
def test_sung_hun_kwags_published_contrasts(
    capsys, arms, difference, interval, counts, significant
):
    options = "--arm=cond --pair=seed --value=solved --where=exp=xv2 --where=battery=holdout --json"
    assert main(["contrast", str(PUBLISHED), *arms, *options.split()]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["difference"] == pytest.approx(difference, abs=0.0051)
    assert result["interval"] == pytest.approx(interval, abs=0.0005)
    assert [result[key] for key in ("wins", "ties", "losses")] == counts
    assert result["p"] < 1e-4 if significant else result["p"] > 0.05
