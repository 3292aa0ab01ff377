"""A command's outages are tried again, and its other failures are not."""

import pytest

OPTIONS = (
    """--rsi-system=command(solve="sh {project}/solve.sh {version}")""",
    *("--rsi-history=name:a", "--rsi-history=name:b", "--rsi-axes=none", "--rsi-seeds=1"),
    "--rsi-allow-write=seen",
)


@pytest.fixture
def failing_once(run, project):
    """Run a history whose last version does `first` on its first call, and otherwise says yes."""

    def failing_once(first, *options, rows="q1,yes\nq2,yes\n", suite="rows.csv"):
        (project.path / "seen").mkdir()
        (project.path / "rows.csv").write_text(f"input,expected\n{rows}")
        (project.path / "solve.sh").write_text(
            f'if [ $1 = b ] && mkdir "$(dirname "$0")/seen/it" 2>&-; then {first}; fi; echo yes'
        )
        return run(*OPTIONS, f"--rsi-suite={suite}", *options)

    return failing_once


def retries(done):
    assert done.record, done.text
    return sum(spend["retries"] for spend in done.record["budget"].values())


@pytest.mark.parametrize(
    ("first", "options"),
    [
        ("echo 'API Error: Request rejected (429)'; exit 1", []),
        ("echo 'API error 429: quota used up' >&2; exit 0", []),
        ("echo 'All lines are busy'; exit 0", ["--rsi-retry-on=text:lines are (busy|down)"]),
    ],
)
def test_an_outage_is_tried_again_and_never_scored(failing_once, first, options):
    done = failing_once(first, *options)
    assert (retries(done), done.record["arms"]["system"]["score"]) == (1, 1)
    assert done.record["failures"] == []


@pytest.mark.parametrize(
    "rows", ["q1,yes\nq2,Too Many Requests\n", "Is HTTP 429 bad?,yes\nIs a rate limit bad?,yes\n"]
)
def test_words_of_an_expected_answer_or_the_input_are_no_outage(failing_once, rows):
    done = failing_once("echo Too Many Requests; exit 0", rows=rows)
    assert (retries(done), done.record["failures"]) == (0, [])


def test_a_scorers_output_is_never_an_outage(failing_once, project):
    (project.path / "repo").mkdir()
    (project.path / "repo/check.sh").write_text("test -e done || ! echo 'Error: rate limit'")
    (project.path / "other").mkdir()
    (project.path / "other/check.sh").write_text("test -e done || ! echo 'Error: overloaded'")
    (project.path / "folders.csv").write_text("input,repo\nq1,repo\nq2,other\n")
    suite = 'folders.csv(files="repo", scorer="command:sh check.sh")'
    done = failing_once("touch done", "--rsi-retry-for=0", "--rsi-retry-on=text:Error", suite=suite)
    assert (retries(done), done.record["arms"]["system"]["score"]) == (0, 0.5)


def test_a_crash_shows_both_streams_without_secrets(failing_once, monkeypatch):
    monkeypatch.setenv("MY_API_KEY", "sk-0123456789")
    done = failing_once("echo Bad key $MY_API_KEY; echo Giving up >&2; exit 2")
    assert "status 2: Giving up" in done.text
    assert "standard output: Bad key [secret]" in done.record["failures"][0]["message"]
    assert retries(done) == 0
