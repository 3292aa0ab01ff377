import pytest

SMALL = ("--rsi-system=ladder:Climber", "--rsi-seeds=2", "--rsi-cycles=1")
MINE = "def test_plain(): pass\ndef test_check(rsi_task): pass"
CHECKS = ["test_mine.py::test_check[a]", "test_mine.py::test_check[b]"]


@pytest.fixture
def collect(project, run):
    project.makepyfile(test_mine=MINE)

    def collect(*args):
        done = run(*SMALL, "--collect-only", "-q", *args)
        assert done.code == 0
        return [line for line in done.result.outlines if "::" in line]

    return collect


def test_built_in_checks_follow_the_users_tests_with_the_claims_first(collect):
    names = ["itq[@-a]", "itq[@-b]", "ssm[@]", "mas[@-shift]"]
    names += ["agg[@]", "odr[@-a]", "odr[@-b]", "smd[@]"]
    seeds = ("seed000", "seed001")
    built_in = [f"rsibench::test_improves[{seed}]" for seed in seeds]
    built_in += [f"rsibench::test_{name.replace('@', seed)}" for seed in seeds for name in names]
    assert collect() == ["test_mine.py::test_plain", *CHECKS, *built_in]
    assert collect("-m", "rsi") == [*CHECKS, *built_in]
    assert collect("rsibench") == built_in


@pytest.mark.parametrize(
    ("args", "ids"),
    [
        (["-m", "not rsi"], ["test_mine.py::test_plain"]),
        (["--rsi-seeds=11", "-k", "ssm and seed001"], ["rsibench::test_ssm[seed001]"]),
        (["rsibench::test_ssm"], ["rsibench::test_ssm[seed000]", "rsibench::test_ssm[seed001]"]),
        (
            ["rsibench::test_itq[seed001-b]", "test_mine.py::test_plain"],
            ["test_mine.py::test_plain", "rsibench::test_itq[seed001-b]"],
        ),
    ],
)
def test_checks_are_selected_like_any_test(collect, args, ids):
    assert collect(*args) == ids


def test_a_gate_fails_on_part_of_an_axis(run):
    done = run(*SMALL, "rsibench::test_itq[seed001-b]", "--rsi-min=itq=0")
    done.result.assert_outcomes(passed=1, failed=1, deselected=17)
    assert done.record["axes"]["itq"]["status"] == "incomplete"


def test_only_needs_no_unrelated_import_to_work(project, run, collect):
    project.makepyfile(test_unrelated="import no_such_module")
    assert collect("--rsi-only", "-k", "not seed") == CHECKS
    assert run(*SMALL).code == pytest.ExitCode.INTERRUPTED


def test_only_does_not_hide_a_broken_file_of_checks(project, run):
    project.makepyfile(test_mine=f"import no_such_module\n{MINE}")
    done = run(*SMALL, "--rsi-only")
    assert done.code == pytest.ExitCode.INTERRUPTED
    assert "no_such_module" in done.text


def test_selecting_nothing_leaves_the_json_file_untouched(project, run):
    kept = project.makefile(".json", kept="an earlier record")
    done = run(*SMALL, "-k", "nomatch", "--rsi-json=kept.json", "--rsi-min=itq=1")
    assert done.code == pytest.ExitCode.NO_TESTS_COLLECTED
    assert kept.read_text() == "an earlier record"
    assert done.record is None
