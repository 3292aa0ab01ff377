"""What pytest and the commands take from the user's project."""

import sys

import pytest

TINY = ("rsibench", "--rsi-seeds=1", "--rsi-cycles=1", "--rsi-axes=itq")


@pytest.fixture
def command(project):
    """In a new process, since a pytest run in this one leaves its paths in `sys.path`."""

    def command(*args):
        done = project.run(sys.executable, "-m", "pytest_rsibench", *args)
        assert done.ret == 0, done.stdout.str() + done.stderr.str()
        return done.stdout.str()

    return command


def test_a_parameter_whose_name_starts_with_rsi_seed_leaves_rsi_seed_on(project, run):
    project.makepyfile(
        test_mine="""
        import pytest

        @pytest.mark.parametrize("rsi_seed_offset", [10])
        def test_it(rsi_seed, rsi_seed_offset):
            print(f"sum={rsi_seed + rsi_seed_offset}")
    """
    )
    done = run("-k", "test_mine", "-s", "--rsi-system=ladder:Climber", "--rsi-seeds=2")
    done.result.assert_outcomes(passed=2)
    assert "sum=10" in done.text
    assert "sum=11" in done.text


@pytest.mark.parametrize(
    ("system", "suite"),
    [("ladder.py:Climber", "data/rows.csv(name='rows')"), ("ladder:Climber", "ladder.py:suite")],
)
@pytest.mark.slow
def test_configured_paths_work_from_a_subfolder(project, run, command, monkeypatch, system, suite):
    rows = "".join(f"{n},0.3\n" for n in range(10))
    (project.mkdir("data") / "rows.csv").write_text(f"input,expected\n{rows}")
    project.makeini(f"""
        [pytest]
        rsi_system = {system}
        rsi_suite = {suite}
        rsi_control = tracked.py:ladder.Climber
        rsi_json = record.json
    """)
    monkeypatch.chdir(project.mkdir("below"))
    done = run(*TINY, subprocess=True)
    assert (done.code, done.record["failures"]) == (0, [])
    if "csv" in suite:
        assert "gave the same figures" in command("verify", "../record.json", "--rerun")


@pytest.mark.slow
def test_the_commands_follow_pythonpath_and_a_rerun_finds_a_hook_s_suite(project, run, command):
    (project.path / "ladder.py").rename(project.mkdir("src") / "ladder.py")
    project.makeini("[pytest]\npythonpath = src")
    command("check", "ladder:Climber")

    project.makeconftest("""
        from dataclasses import replace
        import ladder

        def pytest_rsi_suites():
            return [replace(ladder.suite, name="hooked")]
    """)
    flags = ("--rsi-system=ladder:Climber", "--rsi-suite=hooked", "--rsi-json=record.json")
    assert run(*TINY, *flags).record["suite"] == "hooked"
    assert "gave the same figures" in command("verify", "record.json", "--rerun")
