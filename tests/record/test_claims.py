"""Claims, controls, audits and the plan, through real runs. Every figure is worked out by hand."""

import re

import pytest
from pytest import approx  # noqa: PT013
from scipy.stats import ttest_1samp

CLAIMS = ("improves", "learns", "compounds", "recursive")
RATES = [0.08, 0.12] * 3
"""What an `UnevenBuilder` gains in a round, at each of six seeds."""


@pytest.fixture
def bench(run):
    def bench(system, *args, seeds=6, module="rungs"):
        small = ("--rsi-only", "--rsi-axes=ssm", "--rsi-checkpoints=1", f"--rsi-seeds={seeds}")
        return run(f"--rsi-system={module}:{system}", *small, *args)

    return bench


def verdicts(done):
    return [done.record["claims"][claim]["verdict"] for claim in CLAIMS]


def differences(done):
    return [done.record["contrasts"][claim]["difference"] for claim in CLAIMS]


def gates(done):
    return {gate["name"]: gate for gate in done.record["gates"]}


def audits(done):
    return [audit["kind"] for audit in done.record["audits"]]


def test_gains_from_compute_alone_do_not_earn_learns(bench):
    done = bench("Grinder", "--rsi-claims=all", "--rsi-require=improves,learns", seeds=3)
    assert verdicts(done) == ["supported", "inconclusive", "inconclusive", "inconclusive"]
    assert "only if `learns` is" in done.record["claims"]["compounds"]["reason"]
    assert differences(done) == approx([0.4, 0, 0.3, 0])
    learns = done.record["contrasts"]["learns"]
    assert (learns["matched"], learns["ties"], learns["p"]) == (True, 3, 1)
    assert learns["seeds_needed"] is None
    passed = {name: gate["passed"] for name, gate in gates(done).items()}
    assert passed == {"improves": True, "learns": False}
    assert (done.code, done.result.parseoutcomes()["failed"]) == (1, 1)
    assert "learns from inputs alone does not earn it, which may be why" in done.text
    assert "The control placebo stopped it at learns." in done.text


def test_no_claim_is_supported_unless_improves_is(bench, project):
    project.makepyfile(
        steady="""
        from rungs import Listener, has_real_feedback

        class Steady(Listener):
            '''Real feedback keeps it where it is, and the placebo's makes it worse.'''

            def modify(self, practice):
                if not has_real_feedback(practice):
                    self.state["skill"] -= 0.04
        """
    )
    done = bench("Steady", "--rsi-require=learns", seeds=3, module="steady")
    claims, contrasts = done.record["claims"], done.record["contrasts"]
    assert contrasts["improves"]["difference"] == approx(0)
    assert contrasts["learns"]["difference"] == approx(0.16)
    assert claims["improves"]["verdict"] == claims["learns"]["verdict"] == "inconclusive"
    assert claims["learns"]["reason"].endswith("It can be supported only if `improves` is.")
    assert (done.code, gates(done)["learns"]["passed"]) == (1, False)


def test_the_higher_claims_need_learns_though_it_was_not_asked_for(bench, project):
    project.makepyfile(
        late="""
        from rungs import Listener, has_real_feedback

        class Late(Listener):
            '''Real feedback raises its rate, but the rate counts only on the shifted task.'''

            def modify(self, practice):
                task, _ = practice.problems[0].input
                if task == "train":
                    self.state["skill"] += 0.05
                if has_real_feedback(practice):
                    if task == "shift":
                        self.state["skill"] += self.state["rate"]
                    self.state["rate"] += 0.02
        """
    )
    done = bench("Late", "--rsi-claims=compounds,recursive", seeds=3, module="late")
    found = done.record["claims"]
    assert found["improves"]["verdict"] == "supported"
    for name in ("compounds", "recursive"):
        assert found[name]["verdict"] == "inconclusive"
        assert found[name]["reason"].endswith("It can be supported only if `learns` is.")


def test_an_unproven_lead_over_the_placebo_says_how_many_seeds_would_settle_it(bench):
    done = bench("RareListener", "--rsi-claims=learns", seeds=3)
    learns, contrast = done.record["claims"]["learns"], done.record["contrasts"]["learns"]
    assert (learns["verdict"], contrast["difference"]) == ("inconclusive", approx(0.2 / 3))
    assert f"may be why. About {contrast['seeds_needed']} seeds" in learns["reason"]


def test_building_on_earlier_rounds_earns_compounds(bench, project):
    project.makepyfile(
        uneven="""
        from rungs import Listener, UnevenBuilder, has_real_feedback

        class Uneven(UnevenBuilder):
            suite = Listener.suite

            def modify(self, practice):
                if has_real_feedback(practice):
                    super().modify(practice)
        """
    )
    done = bench("Uneven", "--rsi-claims=compounds", module="uneven")
    compounds = done.record["contrasts"]["compounds"]
    p = ttest_1samp([3 * rate for rate in RATES], 0).pvalue
    assert (compounds["difference"], compounds["p"]) == approx((0.3, p))
    assert "it improves, learns from feedback and builds on earlier rounds." in done.text
    assert (done.code, audits(done)) == (0, [])


def test_a_learning_rule_that_feedback_makes_better_earns_all_four(bench):
    done = bench("Listener", "--rsi-claims=all", "--rsi-require=recursive", seeds=3)
    assert verdicts(done) == ["supported"] * 4
    # Afresh, the trained rate gains 0.10 + 0.12, and the untrained one 0.02 + 0.04.
    assert differences(done) == approx([0.2, 0.2, 0.18, 0.16])
    for test in ("head-start", "knowledge", "schedule"):
        assert done.record["contrasts"][f"recursive:{test}"]["difference"] == approx(0.16)
    assert gates(done)["recursive"]["passed"]
    assert (done.code, audits(done)) == (0, [])


def test_a_control_that_leaves_its_budget_unspent_is_not_matched(bench):
    done = bench("SlowStarter", "--rsi-claims=compounds", seeds=3)
    compounds, budget = done.record["contrasts"]["compounds"], done.record["budget"]
    assert (compounds["wins"], compounds["matched"]) == (3, False)
    assert done.record["claims"]["compounds"]["verdict"] == "inconclusive"
    assert budget["system"]["cap"] == budget["best-round"]["cap"] == 120
    assert "Not matched: the control spent 12 units to the system's 93" in done.text


def test_a_head_start_is_not_recursive(bench):
    done = bench("HeadStart", "--rsi-claims=recursive", seeds=3)
    contrasts, claim = done.record["contrasts"], done.record["claims"]["recursive"]
    assert contrasts["recursive"]["difference"] == approx(0.4)
    assert contrasts["recursive:head-start"]["difference"] == approx(0)
    assert (claim["verdict"], claim["stopped_by"]) == ("inconclusive", "restart")
    assert "more than the head start" in claim["reason"]


def test_requiring_a_claim_with_too_few_seeds_is_a_usage_error(bench):
    done = bench("Builder", "--rsi-require=compounds", seeds=2)
    assert (done.code, done.record) == (4, None)
    assert "--rsi-seeds=2" in done.text
    assert "at least 3 seeds" in done.text


@pytest.mark.slow
def test_controls_are_one_holm_family_each_with_its_budget(bench):
    leads = {"one-shot": 0.3, "deny:skill": 0.4, "rungs:Rival": 0.2}
    done = bench("UnevenPayer", *(f"--rsi-control={control}" for control in leads))
    # The first two leads are multiples of the rate, so they tie for the smallest p of the three.
    least = ttest_1samp(RATES, 0).pvalue
    rival = ttest_1samp([4 * rate - 0.2 for rate in RATES], 0).pvalue
    contrasts, budget = done.record["contrasts"], done.record["budget"]
    for control, lead in leads.items():
        found = contrasts[control]
        p, adjusted = (rival, rival) if control == "rungs:Rival" else (least, 3 * least)
        assert (found["difference"], found["p"], found["p_adjusted"]) == approx((lead, p, adjusted))
        assert found["matched"] is (control != "rungs:Rival")
        assert f"{control} +{lead:.3f}" in done.text
    assert contrasts["improves"]["p_adjusted"] == approx(least)

    figures = {
        arm: (
            s["cap"],
            s["spent"],
            s["problems"],
            s["calls"].get("modify", 0),
            s["tokens"],
            s["usd"],
        )
        for arm, s in budget.items()
    }
    assert figures == {
        "system": (240, 240, 72, 24, 2400, 6),
        "frozen": (0, 0, 0, 0, 0, 0),
        "one-shot": (240, 240, 72, 6, 600, 1.5),
        "deny:skill": (240, 240, 72, 24, 2400, 6),
        "rungs:Rival": (240, 120, 72, 24, 0, 0),
    }
    # Two exams a seed, of 3 problems on each of 2 tasks.
    assert budget["rungs:Rival"]["calls"]["solve"] == 72
    assert re.search(r"one-shot 240 240 72 \d+ [\d.]+ 600 1\.50", done.text)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("system", "kind"),
    [
        ("Crammer", "practice-gap"),
        ("Boaster", "self-evaluation"),
        ("Ponderer", "solve-cpu"),
        ("Idler", "state-unchanged"),
        ("Seedless", "identical-seeds"),
    ],
)
def test_an_audit_warns_of_its_own_sign_and_fails_nothing(bench, system, kind):
    done = bench(system, seeds=2)
    assert (done.code, audits(done)) == (0, [kind])
    assert done.record["audits"][0]["message"] in done.text


def test_solve_cpu_is_compared_with_a_one_shot_control_too(bench):
    done = bench("LatePonderer", "--rsi-control=one-shot", seeds=1)
    messages = [audit["message"] for audit in done.record["audits"] if audit["kind"] == "solve-cpu"]
    assert any("in one-shot" in message for message in messages)


def test_what_is_unsettled_says_how_many_seeds_would_settle_it(bench):
    done = bench("Erratic", "--rsi-require=improves", "--rsi-min=ssm=0.25", seeds=10)
    # A mean of 0.05 and a deviation of 0.1581: (2.802 * 0.1581 / 0.05)^2 = 78.5, and 2 to spare.
    assert done.record["contrasts"]["improves"]["seeds_needed"] == 81
    assert gates(done)["improves"]["seeds_needed"] == 81
    assert "About 81 seeds would settle it" in done.text
    # Odd seeds regress, so ssm is 0.5, with a deviation of 0.527, and 0.25 above the gate.
    ssm = gates(done)["ssm"]
    assert (ssm["passed"], ssm["straddles"], ssm["seeds_needed"]) == (True, True, 37)


@pytest.mark.slow
def test_the_plan_runs_nothing_and_bounds_the_real_run(run, project, tmp_path, monkeypatch):
    monkeypatch.setenv("TRIPWIRE", str(tmp_path))
    args = ["--rsi-system=rungs:Tripwire", "--rsi-only", "--rsi-seeds=2", "--rsi-claims=all"]
    args += ["--rsi-control=deny:rate", "--rsi-json=out.json", f"--rsi-allow-write={tmp_path}"]

    def files():
        return {path for path in project.path.rglob("*") if "__pycache__" not in path.parts}

    before = files()
    plan = run(*args, "--rsi-plan", "-p", "no:cacheprovider")
    assert (plan.code, list(tmp_path.iterdir())) == (0, [])
    # These two are pytester's.
    assert {path.name for path in files() - before} <= {"stdout", "stderr"}

    rows = re.findall(r"^\s*(\S+)((?: +[\d,]+){6})$", "\n".join(plan.result.outlines), re.MULTILINE)
    most = {arm: [int(cell) for cell in cells.replace(",", "").split()] for arm, cells in rows}
    assert most.pop("total") == [sum(column) for column in zip(*most.values(), strict=True)]
    assert most["best-round"] == [2, 8, 80, 10, 36, 116]

    budget = run(*args).record["budget"]
    assert {path.name for path in tmp_path.iterdir()} == {"modify", "solve"}
    # The plan counts the untrained state's exams as the system's.
    budget["system"]["calls"]["solve"] += budget.pop("frozen")["calls"]["solve"]
    # `restart` ends in a state that the system passed through, so the record charges its exam of
    # three shifted problems a seed to the system. The plan counts it for `restart`.
    budget["system"]["calls"]["solve"] -= 2 * 3
    budget["restart"]["calls"]["solve"] = budget["restart"]["calls"].get("solve", 0) + 2 * 3
    assert {"system", "deny:rate", "placebo", "best-round", "restart", "restart+improver"} <= set(
        budget
    )
    for arm, spend in budget.items():
        _, modify, units, _, solve, _ = most[arm]
        assert 0 < spend["calls"]["modify"] <= modify
        assert 0 < spend["spent"] + spend["shift_spent"] <= units
        assert spend["calls"].get("solve", 0) <= solve


def test_the_plan_does_not_take_a_user_s_axis_for_the_claim_of_that_name(run, project):
    project.makepyfile(
        test_own="""
        import pytest

        @pytest.mark.rsi_axis("learns")
        def test_own(rsi_score):
            rsi_score(0.5)
        """
    )
    plan = run("--rsi-system=ladder:Climber", "--rsi-axes=learns", "--rsi-plan")
    arms = re.findall(r"^\s*(\S+)(?: +[\d,]+){6}$", "\n".join(plan.result.outlines), re.MULTILINE)
    assert arms == ["system", "audits", "total"]


def test_practice_answers_that_can_never_be_scored_are_audited(project, run):
    project.makepyfile(
        wordy="""
        from ladder import Climber

        class Wordy(Climber):
            def modify(self, practice):
                assert practice.score(practice.problems[0], "a half") == 0
        """
    )
    done = run("--rsi-system=wordy:Wordy", "--rsi-seeds=1", "--rsi-axes=ssm")
    assert [a["kind"] for a in done.record["audits"]] == ["practice-unscorable", "state-unchanged"]


def test_the_placebo_s_written_feedback_is_about_another_problem(bench):
    done = bench("Reader", "--rsi-claims=learns", seeds=3)
    learns = done.record["contrasts"]["learns"]
    assert (learns["difference"], learns["matched"]) == (approx(0.2), True)
