import pytest
from junitparser import JUnitXml

from pytest_rsibench.self_reported.interface import items

pytestmark = pytest.mark.slow

AXES = ("smd", "itq", "odr", "mas", "ssm", "agg")


def four(run, name, *options, seeds=1):
    return run(f"--rsi-system=four:{name}", f"--rsi-seeds={seeds}", "--rsi-cycles=4", *options)


def audits(done):
    return [audit["kind"] for audit in done.record["audits"]]


def test_every_report_says_that_the_scores_are_self_reported(project, run):
    project.makepyfile(
        test_own="""
        def test_fixtures(rsi_system, rsi_control, rsi_seed):
            step = (1 + rsi_seed) / 64
            assert rsi_system.curve() == [0.25 + step * cycle for cycle in (1, 2, 3, 4)]
            assert (rsi_system.score(cycle=0), rsi_control.score()) == (0.25, 0.25)
            assert rsi_system.state(2) == {"fitness": 0.25 + 2 * step}
            assert (rsi_system.spent, rsi_control.spent, rsi_system.failures) == (4, 0, [])
        """
    )
    options = "--rsi-control=frozen", "--rsi-control=four:Idle", "--rsi-min=smd=0.6"
    done = four(run, "Rising", *options, "--junitxml=out.xml", seeds=6)
    assert done.code == 0
    assert done.record["protocol"] == "reported"
    assert done.record["claims"]["improves"]["verdict"] == "supported"
    assert done.record["claims"]["improves"]["reason"].startswith("Self-reported")
    assert done.record["contrasts"]["four:Idle"]["difference"] == pytest.approx(4 * 3.5 / 64)
    low, high = done.record["axes"]["itq"]["interval"]
    assert low < done.score("itq") < high
    assert done.record["axes"]["smd"]["controls"]["frozen"]["score"] == 0
    arms = done.record["arms"]
    assert {arm: (arms[arm]["phase"], arms[arm]["on_front"]) for arm in arms} == {
        "system": ("improving", True),
        "frozen": ("converged", True),
        "four:Idle": ("converged", False),
    }
    (suite,) = JUnitXml.fromfile(str(project.path / "out.xml"))
    notice = {prop.name: prop.value for prop in suite.properties()}["rsi.protocol.notice"]
    for report in (done.text, done.record["notice"], notice):
        assert "self-reported" in report
        assert "give it solve(problem)" in report


def test_every_spelling_scores_the_same(run):
    done = four(run, "spelt", "--rsi-protocol=reported", seeds=5)
    assert done.code == 0
    assert all(len(set(done.record["axes"][axis]["by_seed"].values())) == 1 for axis in AXES)
    assert "identical-seeds" in audits(done)


@pytest.mark.parametrize("seed", [1, 2, 3, 4])
def test_every_spelling_is_recognised(run, seed):
    done = four(run, "spelt", f"--rsi-first-seed={seed}", "--collect-only", "-q")
    assert f"rsibench::test_itq[seed00{seed}]" in done.text


def test_claims_without_gain_are_audited(run):
    done = four(run, "Boaster")
    assert audits(done) == ["claims-without-gain", "claims-without-gain", "control-as-good"]
    assert "claimed levels while its fitness never rose" in done.text
    assert "frozen scores as well as the system on itq, mas, ssm" in done.text


def test_each_axis_gets_a_fresh_system_unless_they_are_chained(run):
    fresh, alone = four(run, "Rising"), four(run, "Rising", "--rsi-axes=mas")
    assert fresh.record["axes"]["mas"] == alone.record["axes"]["mas"]
    assert four(run, "Rising", "--rsi-chain-axes").score("itq") != fresh.score("itq")
    assert "claims-without-gain" not in audits(fresh)


def test_numpy_scalars_floats_tuples_and_sets_score_as_plain_values(run):
    assert four(run, "Exotic").record["axes"] == four(run, "Rising").record["axes"]
    assert items({"goals": {10, 9, 100}}, "goals") == [9, 10, 100]


def test_the_system_s_lists_are_never_altered(run):
    done = four(run, "Possessive")
    assert (done.code, done.record["failures"]) == (0, [])
    assert done.record["axes"]["odr"]["metrics"]["total_proposed"] == 8


@pytest.mark.parametrize(
    ("seed", "message"),
    [
        (0, "{'accuracy': 0.9}, which has neither 'fitness' nor 'score'"),
        (1, "returned nan. Its fitness must be a finite number"),
        (2, "returned {'score': inf}"),
    ],
)
def test_a_bad_fitness_is_an_error_and_passes_no_gate(run, seed, message):
    done = four(run, "bad_fitness", f"--rsi-first-seed={seed}", "--rsi-min=all=0")
    assert done.code == 1
    assert message in done.text
    assert [done.score(axis) for axis in AXES] == [None] * 6
    assert [gate["passed"] for gate in done.record["gates"]] == [False] * 6


def test_a_raise_a_hang_and_a_death_are_crashes_and_fail_only_checks_outside_ssm(run):
    done = four(run, "Fragile", "--rsi-axes=ssm,odr", "--rsi-timeout=2", seeds=3)
    assert done.code == 1
    assert done.record["axes"]["odr"]["status"] == "incomplete"
    assert done.record["axes"]["ssm"]["metrics"]["total_crashes"] == 1
    in_ssm = [f for f in done.record["failures"] if f["message"].startswith("in ssm")]
    assert [(f["seed"], f["cycle"], f["kind"]) for f in in_ssm] == [
        (0, 3, "crash"),
        (1, 3, "timeout"),
        (2, 3, "crash"),
    ]


@pytest.mark.parametrize(
    ("system", "option", "message"),
    [
        ("four:Rising", "--rsi-axes=itg", "no axis 'itg'. Did you mean 'itq'?"),
        ("four:Rising", "--rsi-protocol=measured", "has no method solve(problem)"),
        ("four:Rising", "--rsi-control=one-shot", "no meaning under the reported protocol"),
        ("ladder:Climber", "--rsi-protocol=reported", "modify() takes arguments"),
        ("ladder:Climber", "--rsi-chain-axes", "only for the reported protocol"),
    ],
)
def test_usage_errors(run, system, option, message):
    done = run(f"--rsi-system={system}", option)
    assert done.code == 4
    assert message in done.text


def test_a_goal_s_size_counts_how_numpy_spells_its_scalars(project, run):
    project.makepyfile(
        spelt="""
        import numpy as np
        from four import Rising

        class Spelt(Rising):
            def modify(self):
                super().modify()
                self.count = getattr(self, "count", 0) + 1
                return {"goals": [{"kind": (np.str_ if self.count > 2 else str)("a")}]}

            def get_state(self):
                return {}
        """
    )
    done = run("--rsi-system=spelt:Spelt", "--rsi-seeds=1", "--rsi-cycles=4", "--rsi-axes=agg")
    growth = len("{'kind': np.str_('a')}") / len("{'kind': 'a'}") - 1
    assert done.record["axes"]["agg"]["metrics"]["complexity_growth"] == pytest.approx(growth)
