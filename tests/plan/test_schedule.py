"""The order of an exam's problems."""

from hypothesis import given
from hypothesis import strategies as st

from pytest_rsibench.plan.factory import Traits
from pytest_rsibench.plan.kinds import History, Trained
from pytest_rsibench.plan.limits import Limits
from pytest_rsibench.plan.plan import Plan, Sizes
from pytest_rsibench.plan.schedule import schedule

SIZES = st.dictionaries(st.sampled_from("abcd"), st.integers(1, 150), min_size=1)
KINDS = st.sampled_from([Trained(), History({None: ()}), History({None: ()}, stops_early=True)])
TRAITS = st.builds(Traits, st.booleans(), batch_size=st.none() | st.integers(1, 40))


def turns_of(sizes, kind, traits, seed=0):
    plan_sizes = Sizes(1, 1, max(sizes.values()))
    fields = {"traits": {"system": traits}, "kind": kind}
    plan = Plan(None, None, (0,), plan_sizes, Limits(), {}, tuple(sizes), (), False, **fields)
    turns = schedule(plan, seed, sizes)
    return [[(task, index) for task, indices in turn for index in indices] for turn in turns]


def order_of(*arguments):
    return [problem for turn in turns_of(*arguments) for problem in turn]


@given(SIZES, KINDS, TRAITS)
def test_every_problem_is_asked_once(sizes, kind, traits):
    everything = [(task, index) for task, size in sizes.items() for index in range(size)]
    assert sorted(order_of(sizes, kind, traits)) == sorted(everything)


def test_tasks_are_mixed_anew_at_each_seed_and_leaving_one_out_moves_no_other():
    both = order_of({"a": 50, "b": 50}, Trained(), Traits())
    assert {task for task, _ in both[:10]} == {task for task, _ in both[-10:]} == {"a", "b"}
    assert both != order_of({"a": 50, "b": 50}, Trained(), Traits(), 1)
    assert [one for one in both if one[0] == "a"] == order_of({"a": 50}, Trained(), Traits())


def test_the_problems_of_an_early_look_come_first():
    order = order_of({"a": 300}, History({None: ()}, stops_early=True), Traits())
    assert {index for _, index in order[:25]} == set(range(25))
    assert {index for _, index in order[:100]} == set(range(100))


def test_only_one_history_has_its_batches_cut_so_that_it_gets_ten_turns():
    batched = Traits(batch_size=32)
    assert list(map(len, turns_of({"a": 40}, History({None: ()}), batched))) == [4] * 10
    assert sorted(map(len, turns_of({"a": 40}, Trained(), batched))) == [8, 32]
