import pytest


def test_depth_is_the_deepest_level_that_helps_and_not_the_deepest_that_changes(measure):
    smd = measure("smd", "Ornate", "--rsi-cycles=1", seeds=7)
    assert smd["score"] == (1 + 1) / 5
    assert smd["interval"] is None
    levels = smd["metrics"]["levels"]
    assert {k: level["changed"] for k, level in levels.items()} == {"1": 1, "2": 0, "4": 1}
    assert [levels[k]["loss"] for k in "14"] == pytest.approx([0.1, 0])


@pytest.mark.parametrize(
    ("system", "adjusted", "score"),
    [("LibraryIdleOnce", 2 / 2**6, (3 + 1) / 5), ("BothIdleOnce", 2 * 2 / 2**6, 0)],
)
def test_the_levels_are_one_holm_family(measure, system, adjusted, score):
    assert measure("smd", system, "--rsi-cycles=1", seeds=7)["score"] == score
    library = measure.record["contrasts"]["smd:deny:L3"]
    assert (library["p"], library["p_adjusted"]) == (2 / 2**6, adjusted)
    assert measure.record["claims"]["improves"]["verdict"] == "supported"


def test_a_knock_out_that_crashes_earns_no_credit(measure):
    assert measure("smd", "BrittleSolver", "--rsi-cycles=1", seeds=7)["score"] == 0
    assert measure.record["claims"]["improves"]["verdict"] == "supported"


@pytest.mark.parametrize(("system", "seeds"), [("Counters", 5), ("Layered", 6)])
def test_too_few_seeds_for_significance_is_not_a_zero(measure, system, seeds):
    smd = measure("smd", system, "--rsi-cycles=1", seeds=seeds)
    assert (smd["status"], smd["score"]) == ("not measured", None)
    assert f"--rsi-seeds={seeds + 1}" in smd["reason"]
