"""What each kind of run says of its states, its units of sampling and its level."""

import pytest

from pytest_rsibench.plan.kinds import History, Reported, Trained, stored_kind
from pytest_rsibench.plan.versions import Version

VERSIONS = (Version("old", "a"), Version("middle", "b"), Version("new", "c"))
ONE = History({None: VERSIONS})
PER_SEED = History({3: VERSIONS, 7: VERSIONS[::-1]})
OF_SUITE = {"cycles": 10, "budget": 8, "problems": 20}


def test_only_a_history_is_given_its_states():
    assert Trained().given_states(0) == Reported().given_states(0) == []
    assert PER_SEED.given_states(7) == [{"version": "c"}, {"version": "b"}, {"version": "a"}]
    assert ONE.version_of(5, {"version": "b"}).name == "middle"
    assert Trained().version_of(0, {"weights": "b"}) is None


def test_only_one_history_samples_problems_and_gives_all_seeds_the_same():
    assert [kind.unit for kind in (Trained(), ONE, PER_SEED)] == ["seed", "problem", "seed"]
    assert [kind.problem_seed(7, 3) for kind in (Trained(), ONE, PER_SEED)] == [7, 3, 7]


def test_a_run_that_may_stop_early_spends_some_of_its_level():
    assert Trained().alpha(10, None, None) == ONE.alpha(1, None, None) == 0.05
    assert (Trained().alpha(5, 20, None), Trained().alpha(20, 20, None)) == (0.01, 0.03)
    stopping = History({None: VERSIONS}, stops_early=True)
    assert (stopping.alpha(1, None, 25), stopping.alpha(1, None, None)) == (0.01, 0.04)


def test_a_history_examines_every_row_and_every_version_unless_told_otherwise():
    assert ONE.sizes({}, OF_SUITE, 500) == {
        "cycles": 2,
        "budget": 0,
        "problems": 500,
        "checkpoints": 2,
    }
    assert ONE.sizes({"problems": 50}, OF_SUITE, 500)["problems"] == 50
    assert Trained().sizes({"cycles": 3}, OF_SUITE, 500) == OF_SUITE | {"cycles": 3}


@pytest.mark.parametrize("kind", [Trained(), Reported(), ONE, PER_SEED])
def test_a_kind_is_read_back_as_it_was_stored(kind):
    assert stored_kind(kind.protocol, kind.versions_to_resume()) == kind
