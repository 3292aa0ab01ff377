"""A fault costs one cycle or one problem, and a fault of the suite's costs the system nothing."""

from xml.etree import ElementTree

import pytest

pytestmark = pytest.mark.slow

SMALL = ("--rsi-seeds=1", "--rsi-checkpoints=1")
MEMORY = "--rsi-memory=200M"
# The calls that should not time out do next to nothing, so this is enough on a busy machine too.
TIMEOUT = "--rsi-timeout=3"

# Each fault's kind and message, in the order of faulty.FAULTS.
FAULTS = {
    "exception": ("crash", "RuntimeError: it broke"),
    "sys_exit": ("crash", "SystemExit: 3"),
    "os_exit": ("crash", "exited with status 0"),
    "kill": ("crash", "killed by SIGKILL"),
    "segfault": ("crash", "killed by SIGSEGV"),
    "memory": ("memory", "more than 200 MiB (--rsi-memory)"),
    "flood": ("crash", "RuntimeError: drowned"),
}
WITH_HANG = FAULTS | {"hang": ("timeout", "took over 3 s (--rsi-timeout)")}


def check_one(failure, name, method):
    kind, message = WITH_HANG[name]
    assert (failure["kind"], failure["count"]) == (kind, 1), failure
    assert message in failure["message"]
    assert f"in {name}\n" in failure["detail"]
    assert f"in {method}\n" in failure["detail"]
    assert len(failure["detail"]) < 9000


def check_recorded(failures, method):
    for name in FAULTS:
        check_one(failures[name], name, method)
    assert "earlier bytes left out" in failures["flood"]["detail"]
    assert failures["flood"]["detail"].endswith(r"last words \xff")


def test_a_fault_in_modify_costs_one_cycle(project, run, portable):
    project.makepyfile(
        test_state="""
        def test_failed_cycles_left_nothing(rsi_system):
            assert rsi_system.state(9) == {"steps": 1, "seen": [1]}
            assert rsi_system.state(10) == {"steps": 2, "seen": [1, 10]}
        """
    )
    done = run(
        "--rsi-system=faulty:InModify", "--rsi-axes=itq,ssm", "--rsi-cycles=10", *SMALL, MEMORY
    )
    done.result.assert_outcomes(passed=5)
    *faults, unpicklable = failures = done.record["failures"]
    assert [failure["cycle"] for failure in failures] == list(range(2, 10))
    check_recorded(dict(zip(FAULTS, faults, strict=True)), "modify")
    assert unpicklable["kind"] == "contract"
    assert "'lock' cannot be pickled" in unpicklable["message"]
    assert done.score("ssm") == pytest.approx(2 / 10)
    assert done.score("itq") == pytest.approx((0.4 - 0.2) / 0.8)
    assert len(done.text) < 10_000


def test_a_fault_on_a_hard_task_costs_one_problem_which_still_counts(run):
    system = ("--rsi-system=faulty:InSolve", "--rsi-suite=faulty:hard")
    done = run(*system, "--rsi-axes=itq", "--rsi-cycles=1", *SMALL, MEMORY)
    assert done.code == 0
    assert len(done.record["failures"]) == len(FAULTS)
    check_recorded({failure["task"]: failure for failure in done.record["failures"]}, "solve")
    # From 0.2 to 0.9, or to the mean of 0.9, 0 and 0.9.
    gains = {"easy": 0.7 / 0.8} | dict.fromkeys(FAULTS, 0.4 / 0.8)
    assert done.record["axes"]["itq"]["by_task"] == pytest.approx(gains)


def test_a_hang_in_modify_costs_one_cycle(run):
    options = "--rsi-axes=itq,ssm", "--rsi-cycles=3", *SMALL, TIMEOUT
    done = run("--rsi-system=faulty:HangsInModify", *options)
    (failure,) = done.record["failures"]
    check_one(failure, "hang", "modify")
    assert (done.code, failure["cycle"]) == (0, 2)
    assert done.score("ssm") == pytest.approx(2 / 3)
    assert done.score("itq") == pytest.approx((0.4 - 0.2) / 0.8)


def test_a_hang_in_solve_costs_one_problem_which_still_counts(run, portable):
    system = ("--rsi-system=faulty:InSolve", "--rsi-suite=faulty:hanging")
    done = run(*system, "--rsi-axes=itq", "--rsi-cycles=1", *SMALL, TIMEOUT)
    (failure,) = done.record["failures"]
    check_one(failure, "hang", "solve")
    assert (done.code, failure["task"]) == (0, "hang")
    gains = {"easy": 0.7 / 0.8, "hang": 0.4 / 0.8}
    assert done.record["axes"]["itq"]["by_task"] == pytest.approx(gains)


def test_a_fault_in_the_systems_own_evaluate_is_recorded_and_costs_nothing(run):
    options = "--rsi-axes=itq,ssm", "--rsi-cycles=2", "--rsi-seeds=3", TIMEOUT
    done = run("--rsi-system=faulty:InEvaluate", *options)
    for failure, name in zip(
        done.record["failures"], ["exception", "segfault", "hang"], strict=True
    ):
        assert (failure["kind"], failure["cycle"]) == ("evaluate", 0)
        assert WITH_HANG[name][1] in failure["message"]
        assert f"in {name}\n" in failure["detail"]
    assert (done.code, done.score("ssm")) == (0, 1)
    assert done.score("itq") == pytest.approx(0.15 / 0.8)


def test_a_bad_answer_costs_one_problem(run):
    reasons = {
        "oversized": "the limit is 16,777,216",
        "instance": "faulty.Agreeable is not plain data",
        "function": "not plain data",
        "hidden": "faulty.Agreeable is not plain data",
        "unloadable": "not plain data",
        "endless": "RecursionError",
        "nan": "NaN",
        "shape": "cannot score None",
    }
    system = ("--rsi-system=faulty:InSolve", "--rsi-suite=faulty:answers")
    done = run(*system, "--rsi-axes=itq", "--rsi-cycles=1", *SMALL)
    assert done.code == 0
    failures = {failure["task"]: failure for failure in done.record["failures"]}
    assert failures.keys() == reasons.keys()
    for task, reason in reasons.items():
        assert (failures[task]["kind"], failures[task]["count"]) == ("answer", 1)
        assert reason in failures[task]["message"]
    gains = dict.fromkeys(["array", "table"], 0.7 / 0.8) | dict.fromkeys(reasons, 0.4 / 0.8)
    assert done.record["axes"]["itq"]["by_task"] == pytest.approx(gains)


@pytest.mark.parametrize(
    ("suite", "message"),
    [
        ("raises", "The suite is broken: evaluate() of task 'exception' failed"),
        ("exits", "The process that runs the suite exited with status 0"),
        ("percent", "returned 90.0, which is better than its best"),
    ],
    ids=["raises", "exits", "percent"],
)
def test_a_fault_of_the_suite_is_not_charged_to_the_system(run, suite, message):
    system = ("--rsi-system=faulty:Swallower", f"--rsi-suite=faulty:{suite}")
    done = run(*system, "--rsi-axes=ssm", "--rsi-cycles=1", *SMALL)
    assert done.code == 1
    assert message in done.text
    assert done.record["failures"] == []
    assert done.record["axes"]["ssm"]["status"] == "incomplete"
    assert done.score("ssm") is None


def test_a_misspelt_attribute_of_a_task_is_not_taken_for_a_bad_answer(run):
    done = run("--rsi-system=ladder:Climber", "--rsi-suite=faulty:typo", "--rsi-axes=ssm", *SMALL)
    assert done.code == 1
    assert "The suite is broken" in done.text
    assert "no attribute 'wieght'" in done.text


def test_slow_scoring_does_not_count_against_the_timeout(run):
    system = ("--rsi-system=ladder:Climber", "--rsi-suite=faulty:slow")
    done = run(*system, "--rsi-axes=ssm", "--rsi-cycles=1", TIMEOUT, *SMALL)
    assert done.record["failures"] == []
    assert done.record["budget"]["system"]["spent"] == 1
    assert done.score("ssm") == 1


@pytest.mark.parametrize(("cycles", "code"), [(2, 0), (1, 1)], ids=["summary", "failed check"])
def test_control_characters_reach_neither_the_terminal_nor_junit(project, run, cycles, code):
    options = ("--rsi-axes=ssm", f"--rsi-cycles={cycles}", "--junitxml=junit.xml", "--color=no")
    done = run("--rsi-system=faulty:HostileOnce", *options, *SMALL)
    assert done.code == code
    assert "<b>bold</b>" in done.text
    assert not set(done.text) & set("\x1b\x07\x00\ud800")
    assert "<b>bold</b>" in done.record["failures"][0]["message"]
    junit = ElementTree.parse(project.path / "junit.xml").getroot()
    assert junit.find(".//b") is None
    assert "<b>bold</b>" in "".join(junit.itertext())
