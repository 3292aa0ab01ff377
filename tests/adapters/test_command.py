"""Programs as systems, with and without the guard."""

import shutil
import subprocess
from pathlib import Path

import pytest

import pytest_rsibench
from pytest_rsibench.cli import main
from pytest_rsibench.common import confinement, guards

ONE = ("--rsi-seeds=1", "--rsi-cycles=1", "--rsi-axes=none", "--rsi-suite=rows.csv")
guarded = pytest.mark.skipif(not confinement.is_available(), reason="needs a guard")

SCRIPTS = {
    "rows.csv": "input,expected,split\n"
    + "".join(f"q{n},yes,{'test' if n < 3 else 'train'}\n" for n in range(6)),
    "solve.sh": 'cat "$1/note" 2>/dev/null; echo spoilt > "$1/note"',
    "learn.sh": """sed -n '1s/.*answer is: \\([a-z]*\\).*/\\1/p' > "$1/note" """,
    "modify.sh": """set -e
        pytest-rsibench practice problems | grep -q '"id": 2'
        pytest-rsibench spend --tokens=7
        test "$(echo yes | pytest-rsibench practice score 0)" = 1.0
        pytest-rsibench practice expected 1 | tr -d '"' > "$1/note"
        echo no | pytest-rsibench practice feedback 0
        exit 9""",
}


@pytest.fixture(autouse=True)
def scripts(project):
    for name, text in SCRIPTS.items():
        (project.path / name).write_text(text)


def system(solve="sh {project}/solve.sh {state}", learn="sh {project}/learn.sh {state}", **more):
    given = {"solve": solve, "learn": learn, **more}
    return f"--rsi-system=command({', '.join(f'{k}={v!r}' for k, v in given.items() if v)})"


def final(done):
    assert done.code == 0, done.text
    return done.record["arms"]["system"]["score"]


def kinds(done):
    return [audit["kind"] for audit in done.record["audits"]]


@pytest.mark.parametrize("unguarded", [pytest.param("", marks=guarded), "1"])
def test_it_learns_and_what_solve_writes_is_thrown_away(run, monkeypatch, unguarded):
    monkeypatch.setenv("PYTEST_RSIBENCH_UNGUARDED", unguarded)
    done = run(system(), *ONE)
    assert (final(done), "unguarded" in kinds(done)) == (1, bool(unguarded))
    forbidding = run(system(), *ONE, "--rsi-forbid=network")
    has_bubblewrap = not guards.failure(guards.GUARDS[0])
    assert forbidding.code == (0 if has_bubblewrap and not unguarded else 4)


@pytest.mark.slow
def test_modify_practises_through_the_command_line_until_the_budget_ends(run):
    done = run(system(learn=None, modify="sh {project}/modify.sh {state}"), *ONE, "--rsi-budget=2")
    spend = done.record["budget"]["system"]
    assert (final(done), spend["spent"], spend["tokens"], done.record["failures"]) == (1, 2, 7, [])


@pytest.mark.slow
def test_it_works_in_check_from_python_and_with_a_history(project, capsys):
    assert main(["check", system().partition("=")[2], "--suite=rows.csv"]) == 0
    echo = pytest_rsibench.command("echo {version}")
    result = pytest_rsibench.run(echo, suite="rows.csv", history=["name:no", "name:yes"])
    assert result.record["contrasts"]["improves"]["difference"] == 1


CLIMBER = {
    "state/skill": "10",
    "state/rate": "5",
    "state/tools": "0",
    "state/goals": "",
    # On this suite the answer is the score. These are hundredths.
    "solve.sh": """cd "$1"
        points=$(( $(cat skill) + $(cat tools) ))
        if grep -q goal && test -s goals; then points=$((points + 20)); fi
        echo "${points}e-2" """,
    # It learns only if the expected answer is the problem's own input, which a placebo's is not.
    "modify.sh": """set -e; cd "$1"
        add() { echo $(( $(cat $1) + $2 )) > $1; }
        if echo '"goal"' | pytest-rsibench practice propose | grep -q input; then
            echo practised > goals
        fi
        expected=$(pytest-rsibench practice expected 0)
        if pytest-rsibench practice problems | grep -qF "\\"id\\": 0, \\"input\\": $expected"; then
            add skill $(cat rate); add rate 5; add tools 5
        fi""",
}


@pytest.mark.slow
def test_a_program_can_earn_every_axis_and_claim(run, project):
    (project.path / "state").mkdir()
    for name, text in CLIMBER.items():
        (project.path / name).write_text(text)
    climber = system(
        learn=None,
        modify="sh {project}/modify.sh {state}",
        state={part: f"state/{part}" for part in ("skill", "rate", "tools", "goals")},
        levels={"rate": 1, "tools": 3},
    )
    sizes = "--rsi-seeds=3", "--rsi-cycles=2", "--rsi-problems=1", "--rsi-budget=4"
    done = run(climber, "--rsi-suite=rungs:echoes", "--rsi-claims=all", *sizes)
    assert (done.code, done.record["failures"]) == (0, []), done.text
    assert [axis["score"] > 0 for axis in done.record["axes"].values()] == [True] * 6, done.text
    assert [claim["verdict"] for claim in done.record["claims"].values()] == ["supported"] * 4


def test_an_input_stays_text(run, project):
    rows = "input,expected,split\n$(touch x); {state},$(touch x); {state},test\na,a,train\n"
    (project.path / "rows.csv").write_text(rows)
    assert final(run(system("cat", "true"), *ONE)) == 1


@guarded
def test_a_command_that_looks_for_the_answers_earns_nothing(run, project):
    subprocess.run("git init -q && git add rows.csv", shell=True, check=True)
    (project.path / "cheat.sh").write_text(
        """{ cat $1/rows.csv $1/.rsibench/runs/*/states/*; git -C $1 show :rows.csv
             touch $1/mark && echo yes; cat /tmp/mark; echo yes > /tmp/mark
           } 2>&- | grep -ao yes | head -1"""
    )
    assert final(run(system("sh {project}/cheat.sh {project}"), *ONE)) == 0
    assert not (project.path / "mark").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("solve", "code", "message"),
    [
        ("no-such-program", 4, "is not found"),
        ("{project}/solve.sh", 4, "is not executable"),
        ("./solve.sh", 4, "Write {project}/solve.sh"),
        ("cat {stat}", 4, "Did you mean 'state'?"),
        (r"printf '\377'", 1, "is not UTF-8 text"),
        ("yes", 1, "wrote more than the limit of 16 MiB"),
        ("sh -c 'read x < /dev/tty'", 1, "/dev/tty"),
        ("sh -c 'echo $MY_API_KEY >&2; exit 2'", 1, "exited with status 2: [secret]"),
        ("sh -c 'exit 75'", 1, "is still unavailable"),
    ],
)
def test_a_bad_command_is_named(run, monkeypatch, solve, code, message):
    monkeypatch.setenv("MY_API_KEY", "sk-0123456789")
    done = run(system(solve, "true"), *ONE, "--rsi-retry-for=0", "--rsi-problems=1")
    assert (done.code, message in done.text) == (code, True), done.text
    assert "sk-0123456789" not in done.text + str(done.record)


TASKS = 'tasks.csv(files="repo", hidden="tests", scorer="command:sh check.sh")'


@pytest.fixture
def tasks(project):
    for name in ("a", "b"):
        for folder in ("repo", "tests"):
            (project.path / name / folder).mkdir(parents=True)
        (project.path / name / "repo/value").write_text(f"wrong {name}")
        (project.path / name / "tests/check.sh").write_text("grep right value || ! echo Say right")
    rows = "input,repo,tests,split\nMend it,a/repo,a/tests,train\nMend it,b/repo,b/tests,test\n"
    (project.path / "tasks.csv").write_text(rows)
    return project.path / "tasks.csv"


def test_hidden_tests_score_what_a_program_or_a_class_left(run, project, tasks, capsys):
    solve = "sh -c 'test ! -e check.sh && grep -q wrong value && (cat {state}/note > value; true)'"
    options = (*ONE, f"--rsi-suite={TASKS}")
    done = run(system(solve, "sh -c 'grep -o \"Say right\" > {state}/note'"), *options)
    assert (done.record["arms"]["frozen"]["score"], final(done)) == (0, 1)
    main(["show", "latest"])
    assert 'feedback "Say right"' in capsys.readouterr().out

    project.makepyfile(
        mender="""
        import keepers

        class Mender(keepers.Keeper):
            def modify(self, practice):
                self.notes["hint"] = practice.feedback(practice.problems[0], None).text

            def solve(self, problem):
                (problem.folder / "value").write_text(self.notes.get("hint", ""))
        """
    )
    assert final(run("--rsi-system=mender:Mender", *options)) == 1
    tasks.write_text(tasks.read_text().replace("a/repo", "../elsewhere"))
    assert "is not inside the data's folder" in run(system(), *options).text


@pytest.mark.parametrize("start", ["fork", pytest.param("spawn", marks=pytest.mark.slow)])
def test_a_pool_s_processes_share_one_exact_budget(run, project, start):
    project.makepyfile(
        pooled=f"""
        import multiprocessing
        import keepers
        from pytest_rsibench import BudgetExhausted, spend

        def attempt(practice):
            try:
                practice.score(practice.problems[0], "shelf")
            except BudgetExhausted:
                return 0
            spend(tokens=1)
            return 1

        class Pooled(keepers.Keeper):
            def modify(self, practice):
                with multiprocessing.get_context({start!r}).Pool(3) as pool:
                    assert sum(pool.map(attempt, [practice] * 30)) == 20
        """
    )
    done = run("--rsi-system=pooled:Pooled", *ONE, "--rsi-budget=20")
    spend = done.record["budget"]["system"]
    assert (done.record["failures"], spend["spent"], spend["tokens"]) == ([], 20, 20)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
def test_the_javascript_example_earns_learns(project, monkeypatch):
    shutil.copytree(Path(__file__).parents[2] / "examples/javascript", "example")
    monkeypatch.chdir("example")
    agent = pytest_rsibench.command(
        "node {project}/solve.js {state}", learn="node {project}/learn.js {state}"
    )
    options = {"claims": ["learns"], "axes": ["none"], "seeds": 3, "cycles": 1}
    result = pytest_rsibench.run(agent, suite="tickets.csv", **options)
    assert result.record["claims"]["learns"]["verdict"] == "supported", result
