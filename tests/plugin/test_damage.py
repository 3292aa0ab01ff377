"""A damaged log is repaired by doing its work again, or refused by name."""

import re
import shutil

import pytest

WALKER = ("--rsi-system=tracked:Walker", "--rsi-seeds=1", "--rsi-axes=itq", "--rsi-checkpoints=1")
REPORTER = ("--rsi-system=tracked:Reporter", "--rsi-seeds=1", "--rsi-cycles=3", "--rsi-chain-axes")

pytestmark = [pytest.mark.usefixtures("calls"), pytest.mark.slow]


def altered(line):
    """Still valid JSON, with another figure or problem id."""
    changed = re.sub(rb'(\d\.\d|"ids":\["\w)', rb"\g<1>7", line, count=1)
    assert changed != line
    return changed


def unchecked(line):
    """As earlier versions wrote it."""
    return re.sub(rb',"crc(":"|:)\w{8}"', b"", line)


LOSSES = {
    "missing": lambda line: [],
    "cut short": lambda line: [line[:20]],
    "not text": lambda line: [line[:5] + b"\xff\0" + line[5:]],
    "altered": lambda line: [altered(line)],
}


def damage(log, index, how):
    lines = log.read_bytes().splitlines()
    lines[index : index + 1 or None] = how(lines[index])
    log.write_bytes(b"".join(line + b"\n" for line in lines))


def first(project, pattern):
    return min(project.path.glob(f".rsibench/runs/*/{pattern}"))


@pytest.mark.parametrize(
    ("options", "pattern", "index", "loss", "repeated"),
    [
        (WALKER, "exams/*", 1, "altered", 1),
        (WALKER, "trials/*system*", -1, "cut short", 1),
        (WALKER, "trials/*problems*", 0, "not text", 0),
        (REPORTER, "trials/*system*", 2, "missing", 18),
    ],
)
def test_a_lost_line_is_done_again(
    project, run, calls, figures, options, pattern, index, loss, repeated
):
    whole = run(*options)
    damage(first(project, pattern), index, LOSSES[loss])
    calls.take()
    done = run(*options, "--rsi-resume")
    assert figures(done.record) == figures(whole.record)
    assert calls.take().total() == repeated


@pytest.mark.parametrize("options", [WALKER, REPORTER])
def test_lines_that_are_doubled_or_out_of_order_change_nothing(
    project, run, calls, figures, options
):
    whole = run(*options)
    for log in project.path.glob(".rsibench/runs/*/**/*.jsonl"):
        lines = log.read_bytes().splitlines(keepends=True)
        log.write_bytes(b"".join([*reversed(lines), b"\n", b"\xffjunk\n", lines[0]]))
    calls.take()
    assert figures(run(*options, "--rsi-resume").record) == figures(whole.record)
    assert not calls.take()


def test_the_lines_of_another_log_do_not_pass(project, run, calls, figures):
    whole = run(*WALKER)
    shutil.copy(*project.path.glob(".rsibench/runs/*/exams/*"))
    calls.take()
    assert figures(run(*WALKER, "--rsi-resume").record) == figures(whole.record)
    assert calls.take().total() == 6


def conflicting(line):
    return [line, altered(unchecked(line))]


@pytest.mark.parametrize(
    ("options", "pattern", "how"),
    [
        (WALKER, "trials/*system*", LOSSES["missing"]),
        (WALKER, "trials/*system*", conflicting),
        (WALKER, "trials/*problems*", conflicting),
        (WALKER, "exams/*", conflicting),
        (REPORTER, "trials/*system*", conflicting),
    ],
)
def test_other_damage_is_refused_with_a_remedy_that_works(
    project, run, calls, figures, options, pattern, how
):
    whole, log = run(*options), first(project, pattern)
    damage(log, 1, how)
    calls.take()
    refused = run(*options, "--rsi-resume")
    assert (refused.code, refused.record, calls.take()) == (4, None, {})
    assert f"{log.name} is damaged" in refused.text
    assert "Delete that file" in refused.text
    log.unlink()
    assert figures(run(*options, "--rsi-resume").record) == figures(whole.record)


def test_work_that_mends_nothing_is_not_tried_for_ever(project, run):
    run(*WALKER)
    log = first(project, "exams/*")
    damage(log, 0, lambda line: [unchecked(line).replace(b'"a",0,3,', b'"a",0,4,')])
    done = run(*WALKER, "--rsi-resume")
    assert (done.code, f"{log.name} is damaged" in done.text) == (1, True)


def test_resuming_a_folder_in_the_project_leaves_its_gitignore_alone(project, run):
    run(*WALKER)
    assert (project.path / ".rsibench/runs/.gitignore").read_text() == "*\n"
    first(project, "run.json").parent.rename(project.path / "kept")
    ignore = project.path / ".gitignore"
    assert (run(*WALKER, "--rsi-resume=kept").code, ignore.exists()) == (0, False)
    ignore.write_text("mine\n")
    assert (run(*WALKER, "--rsi-resume=kept").code, ignore.read_text()) == (0, "mine\n")
