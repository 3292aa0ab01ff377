import pytest

AGENT = """
from pytest_rsibench import spend

class Agent:
    def __init__(self, version): self.tokens = str(version).partition("@")[2]
    def solve(self, problem):
        if self.tokens:
            spend(tokens=int(self.tokens))
        return "0"
"""


@pytest.mark.parametrize(
    ("old", "new", "clause"),
    [
        ("10", "100", "per answer, new@100 costs 10 times the tokens"),
        ("16", "10", "per answer, old@16 costs 1.6 times the tokens"),
        pytest.param("10", "15", None, marks=pytest.mark.slow),
        pytest.param("", "100", None, marks=pytest.mark.slow, id="undeclared is not free"),
    ],
)
def test_the_verdict_names_the_side_whose_answers_cost_much_more(project, run, old, new, clause):
    project.makepyfile(agent=AGENT)
    project.makefile(".csv", rows="input,expected\n" + "".join(f"{n}?,{n}\n" for n in range(12)))
    versions = f"--rsi-history=name:old@{old}", f"--rsi-history=name:new@{new}"
    done = run("rsibench", "--rsi-system=agent:Agent", "--rsi-suite=rows.csv", *versions)
    assert done.record["claims"]["improves"]["verdict"] == "inconclusive"
    assert (clause in done.text) if clause else ("per answer," not in done.text)
