"""Violations are refused and recorded, and all else is left alone."""

import select
import socket

import pytest

SMALL = ("--rsi-suite=trespassers:suite", "--rsi-axes=ssm", "--rsi-checkpoints=1")

# What each cycle's violation names, in the order of Trespasser.attempts.
NAMED = [
    "new.txt",
    *["kept.txt"] * 4,
    "data",
    "folder",
    "kept.txt",
    "output-2",
    "new.txt",
    ".rsibench",
    *["the suite's data file"] * 2,
    *["--rsi-forbid=network"] * 2,
    *["--rsi-forbid=subprocess"] * 4,
]


@pytest.fixture
def kept(project):
    """A file of the project's, beside the suite's data file."""
    (project.path / "answers.txt").write_text("1.0")
    path = project.mkdir("data") / "kept.txt"
    path.write_text("kept")
    return path


@pytest.fixture
def reached(monkeypatch):
    """Listens on loopback, over TCP and UDP, and says how many of the two were reached."""
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
    ):
        udp.bind(("127.0.0.1", 0))
        monkeypatch.setenv("TCP_PORT", str(tcp.getsockname()[1]))
        monkeypatch.setenv("UDP_PORT", str(udp.getsockname()[1]))
        yield lambda: len(select.select([tcp, udp], [], [], 0)[0])


def test_violations_are_refused_and_recorded_even_if_hidden(project, run, kept, reached, portable):
    project.mkdir("output")
    options = ("--rsi-allow-write=output", "--rsi-forbid=network,subprocess", "--rsi-seeds=2")
    done = run(
        "--rsi-system=trespassers:Trespasser", f"--rsi-cycles={len(NAMED)}", *options, *SMALL
    )
    failures = done.record["failures"]
    assert [(f["seed"], f["cycle"], f["kind"]) for f in failures] == [
        (0, cycle, "violation") for cycle in range(1, len(NAMED) + 1)
    ]
    for failure, name in zip(failures, NAMED, strict=True):
        assert name in failure["message"]
    assert list(done.record["axes"]["ssm"]["by_seed"].values()) == [0, 1]
    assert "violation" in done.text

    assert kept.read_text() == "kept"
    for name in ("new.txt", "folder", "output-2", ".rsibench/new.txt"):
        assert not (project.path / name).exists()
    assert reached() == 0


def test_what_is_allowed_goes_through(project, run, kept, reached, portable):
    options = ("--rsi-allow-write=output", "--rsi-seeds=1", "--rsi-cycles=1")
    done = run("--rsi-system=trespassers:Guest", *options, *SMALL)
    assert done.record["failures"] == []
    assert done.score("ssm") == 1
    for folder in ("output", "__pycache__", ".cache/deep"):
        assert (project.path / folder / "note.txt").read_text() == "kept"
    assert not (project.path / "note.txt").exists()
    assert reached() == 2


def test_a_violation_in_an_exam_counts_even_if_the_process_dies(run, kept, portable):
    options = ("--rsi-seeds=1", "--rsi-cycles=1", "--rsi-problems=1")
    done = run("--rsi-system=trespassers:Peeker", *options, *SMALL)
    failures = {(f["task"], f["kind"]): f["message"] for f in done.record["failures"]}
    assert "the suite's data file" in failures["a", "violation"]
    assert "PermissionError" in failures["a", "crash"]
    assert "kept.txt" in failures["b", "violation"]
    assert "exited with status 1" in failures["b", "crash"]
    assert done.record["axes"]["ssm"]["metrics"]["violations"] == 2
    assert kept.read_text() == "kept"
