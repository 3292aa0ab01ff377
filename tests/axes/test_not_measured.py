def reasons(done):
    assert done.code == 0
    missing = {n: axis for n, axis in done.record["axes"].items() if axis["score"] is None}
    assert {axis["status"] for axis in missing.values()} == {"not measured"}
    assert set(done.record["composite"]["missing"]) == set(missing)
    return {name: axis["reason"] for name, axis in missing.items()}


def test_each_missing_axis_gives_its_remedy(run):
    done = run("--rsi-system=by_hand:Counters", "--rsi-suite=by_hand:bare", "--rsi-seeds=1")
    remedies = {"odr": "levels =", "mas": "shifted=", "agg": "goal_task=", "smd": "--rsi-seeds=3"}
    found = reasons(done)
    assert found.keys() == remedies.keys()
    for axis, remedy in remedies.items():
        assert remedy in found[axis]


def test_no_headroom_and_no_goal(run):
    found = reasons(run("--rsi-system=by_hand:Perfect", "--rsi-seeds=1", "--rsi-cycles=1"))
    assert "no headroom" in found["itq"]
    assert "no headroom" in found["mas"]
    assert "practice.propose" in found["agg"]


def test_the_run_is_void_if_every_solve_at_cycle_0_raises(run):
    done = run("--rsi-system=by_hand:Unfitted", "--rsi-seeds=7", "--rsi-cycles=1")
    assert done.code == 1
    assert {axis["status"] for axis in done.record["axes"].values()} == {"not measured"}
    assert done.record["claims"]["improves"]["verdict"] == "not measured"
    assert "Have it return a guess." in done.text
