"""`examples/published`, run with its page's commands and held to plain paired t-tests."""

import re
import shlex
import shutil
from itertools import pairwise
from pathlib import Path

import pytest
from scipy.stats import binomtest

FOLDER = Path(__file__).parents[1] / "examples" / "published"
PAGE = (FOLDER / "README.md").read_text()
ACCEPTED = ["seed", "cand_0001", "cand_0003", "cand_0005", "cand_0006", "cand_0007"]


@pytest.fixture(autouse=True)
def files(project):
    shutil.copytree(FOLDER, project.path / "examples" / "published")


def lines(language):
    return "".join(re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.S | re.M)).splitlines()


# The figures were worked out apart from this package, by Student's t on the differences.
@pytest.mark.parametrize(
    ("number", "problems", "before", "after", "plain_interval"),
    [
        (0, 200, 0.397, 0.470, (0.027, 0.120)),
        (1, 200, 0.463, 0.470, (-0.035, 0.049)),
        (2, 133, 40 / 133, 51 / 133, (0.016, 0.150)),
        (3, 50, 0.536, 0.694, (0.072, 0.244)),
    ],
    ids=["SEAL", "SEAL against GPT-4.1", "Dynamic Cheatsheet", "cap-evolve"],
)
def test_a_command_prints_what_the_page_says(run, number, problems, before, after, plain_interval):
    done = run(*shlex.split(lines("sh")[number])[1:])
    assert done.code == 0
    assert lines("text")[number] in " ".join(done.text.split())

    contrast = done.record["contrasts"]["improves"]
    assert contrast["n"] == problems
    assert contrast["control_score"] == pytest.approx(before, abs=0.0005)
    assert contrast["system_score"] == pytest.approx(after, abs=0.0005)
    # Our interval is widened for right-or-wrong scores. It must hold the plain one, and add less
    # than the margin that it has when no answer changes at all.
    allowance = 3.84 / problems
    (low, high), (plain_low, plain_high) = contrast["interval"], plain_interval
    assert plain_low - allowance <= round(low, 3) <= plain_low
    assert plain_high <= round(high, 3) <= plain_high + allowance
    is_supported = done.record["claims"]["improves"]["verdict"] == "supported"
    assert is_supported == (plain_low > 0)


def test_the_cheatsheet_s_counts_and_sign_test_are_as_the_page_says(run):
    command = lines("sh")[2].replace('["Empty', '["Baseline", "Empty')
    done = run(*shlex.split(command)[1:], "--rsi-control=version:EmptyCheatsheet")
    contrasts = done.record["contrasts"]
    assert contrasts["improves"]["control_score"] == pytest.approx(9 / 133)
    memory = contrasts["version:EmptyCheatsheet"]
    assert (memory["wins"], memory["losses"], round(memory["p"], 3)) == (16, 5, 0.016)
    assert round(binomtest(memory["wins"], memory["wins"] + memory["losses"]).pvalue, 3) == 0.027


@pytest.mark.slow
@pytest.mark.parametrize("step", list(pairwise(ACCEPTED)), ids=ACCEPTED[1:])
def test_no_accepted_step_of_cap_evolve_is_significant_alone(run, step):
    done = run("rsibench", f"--rsi-results=examples/published/cap_evolve_tau2.csv(versions={step})")
    low, high = done.record["contrasts"]["improves"]["interval"]
    assert low < 0 < high
