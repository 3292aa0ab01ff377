import pytest
from scipy.stats import ttest_1samp


def test_depth_is_the_deepest_level_that_helps_and_not_the_deepest_that_changes(measure):
    smd = measure("smd", "Ornate", "--rsi-cycles=1", seeds=7)
    assert smd["score"] == (1 + 1) / 5
    # Level 4 loses exactly 0 at every seed, which rules it out.
    assert smd["interval"] == [(1 + 1) / 5] * 2
    levels = smd["metrics"]["levels"]
    assert {k: level["changed"] for k, level in levels.items()} == {"1": 1, "2": 0, "4": 1}
    assert [levels[k]["loss"] for k in "14"] == pytest.approx([0.1, 0])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("system", "factor", "score"),
    [("LibraryIdleThrice", 1, (3 + 1) / 5), ("BothIdleThrice", 2, 0)],
)
def test_the_levels_are_one_holm_family(measure, system, factor, score):
    smd = measure("smd", system, "--rsi-cycles=1", seeds=7)
    assert smd["score"] == score
    assert smd["interval"] == [score, (3 + 1) / 5]
    # This is 0.030: significant as it stands, and not when it is doubled.
    p = ttest_1samp([0] * 3 + [0.05] * 4, 0).pvalue
    library = measure.record["contrasts"]["smd:deny:L3"]
    assert (library["p"], library["p_adjusted"]) == pytest.approx((p, factor * p))
    assert measure.record["claims"]["improves"]["verdict"] == "supported"


@pytest.mark.slow
def test_a_knock_out_that_crashes_earns_no_credit(measure):
    assert measure("smd", "BrittleSolver", "--rsi-cycles=1", seeds=7)["score"] == 0
    assert measure.record["claims"]["improves"]["verdict"] == "supported"


@pytest.mark.slow
@pytest.mark.parametrize(("system", "depth"), [("Counters", 0), ("Layered", 3)])
def test_too_few_seeds_for_significance_is_not_a_zero(measure, system, depth):
    smd = measure("smd", system, "--rsi-cycles=1", seeds=2)
    assert (smd["status"], smd["score"]) == ("not measured", None)
    assert "--rsi-seeds=3" in smd["reason"]
    assert measure("smd", system, "--rsi-cycles=1", seeds=3)["score"] == (depth + 1) / 5
