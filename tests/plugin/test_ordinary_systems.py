"""A system that works in plain Python works here, or is told why not."""

import pytest

from pytest_rsibench.cli import main

ONE = ("--rsi-seeds=1", "--rsi-axes=none")


@pytest.fixture(autouse=True)
def notes(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("NOTES", str(tmp_path_factory.mktemp("home") / "notes"))


def audits(done):
    return {audit["kind"]: audit["message"] for audit in done.record["audits"]}


def faults(done):
    return [(failure["kind"], failure["count"]) for failure in done.record["failures"]]


def gain(done):
    assert done.code == 0, done.text
    return done.record["contrasts"]["improves"]["difference"]


def checked(system, capsys):
    code = main(["check", system])
    return code, " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize(
    "options",
    [
        ["--rsi-system=keepers:Typed"],
        ["--rsi-system=keepers:OneTask", "--rsi-cycles=2"],
        ["--rsi-system=keepers:OneTask", "--rsi-cycles=2", "--rsi-concurrency=4"],
        ["--rsi-system=keepers:Keeper", "--rsi-suite=keepers:alarmed", "--rsi-concurrency=4"],
    ],
    ids=["an Enum", "one task", "context under concurrency", "a scorer in the main thread"],
)
def test_it_learns_as_in_plain_python(run, options):
    done = run(*options, *ONE)
    assert (gain(done), faults(done), audits(done)) == (1, [], {})


def test_a_long_temporary_folder_leaves_room_for_a_socket(run, tmp_path, monkeypatch):
    folder = tmp_path / ("long" * 10)
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    done = run("--rsi-system=keepers:Managing", *ONE)
    assert (gain(done), faults(done), list(folder.iterdir())) == (1, [], [])


def test_a_run_finds_learning_outside_the_state(run):
    assert "learning-outside-state" in audits(run("--rsi-system=keepers:Outsider", *ONE))


def test_check_finds_learning_outside_the_state(project, capsys):
    code, text = checked("keepers:Outsider", capsys)
    assert code == 1
    assert "FAULT all learning is in the state The untrained system scored otherwise" in text


def test_sampling_is_not_learning_and_costs_a_few_solves(run):
    done = run("--rsi-system=keepers:Guesser", *ONE)
    assert "learning-outside-state" not in audits(done)
    assert 6 <= done.record["budget"]["frozen"]["calls"]["audit"] < 40


def test_a_score_that_changes_once_and_comes_back_is_not_learning(run):
    done = run("--rsi-system=keepers:LuckyOnce", *ONE)
    assert "learning-outside-state" not in audits(done)
    # Three problems are asked twice before training, once after it, and once more to confirm.
    assert done.record["budget"]["frozen"]["calls"]["audit"] == 3 * 4


def test_a_run_finds_a_false_deterministic(run):
    assert "not-deterministic" in audits(run("--rsi-system=keepers:Boaster", *ONE))


@pytest.mark.slow
def test_a_path_into_the_old_workdir_is_named_with_its_part(run, capsys):
    found = audits(run("--rsi-system=keepers:Indexer", *ONE))
    assert "The part 'checkpoints' holds the full path" in found["workdir-path"]
    assert "format" not in found["all-zero"]
    code, text = checked("keepers:Indexer", capsys)
    assert (code, "The part 'checkpoints' holds the full path" in text) == (1, True)


@pytest.mark.slow
@pytest.mark.parametrize("swallows", [False, True])
def test_a_file_of_the_project_is_pointed_to(run, swallows):
    done = run(f"--rsi-system=keepers:Prompted(swallows={swallows})", *ONE)
    assert "ladder.py is in the project, but the system runs in its own workdir" in done.text
    assert done.code == (0 if swallows else 1)


def test_crashes_come_before_the_format_and_many_name_the_remedy(run):
    found = audits(run("--rsi-system=keepers:Failing", *ONE))
    assert found["all-zero"] == "Every exam scored 0, and the system crashed. Mend that first."
    assert found["repeated-crash"].startswith("16 solves crashed with one same error")
    assert "--rsi-retry-on" in found["repeated-crash"]


@pytest.mark.parametrize("concurrency", [1, 4])
def test_one_failing_problem_is_its_own_fault(run, concurrency):
    options = "--rsi-retry-for=0.2", f"--rsi-concurrency={concurrency}"
    done = run("--rsi-system=keepers:Stuck", *ONE, *options)
    assert (gain(done), faults(done)) == (15 / 16, [("refused", 1)])
    assert "problems-refused" in audits(done)


@pytest.mark.slow
def test_an_error_that_was_traced_to_a_problem_is_not_waited_out_again(run):
    options = "--rsi-system=keepers:Stuck", "--rsi-axes=none"
    run(*options, "--rsi-seeds=1", "--rsi-retry-for=0")
    done = run(*options, "--rsi-seeds=2", "--rsi-retry-for=1000000", "--rsi-resume")
    assert faults(done) == [("refused", 1)] * 2


def test_an_outage_of_every_problem_is_never_scored(run):
    done = run("--rsi-system=keepers:Stuck(everywhere=True)", *ONE, "--rsi-retry-for=0")
    assert (done.record["stopped_by"], faults(done)) == ("outage", [])


def test_a_failing_training_problem_is_left_out_and_not_waited_out_again(run):
    options = "--rsi-system=keepers:Flagged", "--rsi-axes=none", "--rsi-cycles=3"
    run(*options, "--rsi-seeds=1", "--rsi-retry-for=0")
    done = run(*options, "--rsi-seeds=2", "--rsi-retry-for=1000000", "--rsi-resume")
    assert (gain(done), faults(done)) == (1, [])
    assert audits(done)["problems-withheld"].startswith("Over all trials, 2 training problem(s)")


@pytest.mark.slow
@pytest.mark.parametrize("arguments", ["ending=''", "in_solve=False"])
def test_an_outage_of_training_that_no_problem_explains_stops_the_run(run, arguments):
    system = f"--rsi-system=keepers:Flagged({arguments})"
    done = run(system, *ONE, "--rsi-cycles=2", "--rsi-retry-for=0")
    assert (done.record["stopped_by"], faults(done)) == ("outage", [])
    assert "problems-withheld" not in audits(done)


@pytest.mark.slow
@pytest.mark.parametrize("unavailable", [False, True])
def test_an_answer_that_the_judge_refuses_is_left_out(run, unavailable):
    suite = f"--rsi-suite=keepers:choosy(unavailable={unavailable})"
    done = run("--rsi-system=keepers:Keeper", suite, *ONE, "--rsi-retry-for=0")
    assert (gain(done), faults(done)) == (1, [("unscored", 1)])
    assert done.record["adjustments"] == {"unscored": 1}


@pytest.mark.slow
@pytest.mark.parametrize("concurrency", [1, 16])
def test_a_death_that_does_not_recur_still_costs_one_problem(run, concurrency):
    done = run("--rsi-system=keepers:Unlucky", *ONE, f"--rsi-concurrency={concurrency}")
    assert (gain(done), faults(done)) == (15 / 16, [("crash", 1)])
