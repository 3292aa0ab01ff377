import json
from types import SimpleNamespace

import pytest

from pytest_rsibench.cli import main


@pytest.fixture
def command(capsys):
    """Run `pytest-rsibench`, and give its exit code and all that it printed."""

    def command(*words):
        capsys.readouterr()
        code = main(list(map(str, words)))
        return SimpleNamespace(code=code, text="".join(capsys.readouterr()))

    return command


@pytest.fixture
def rescored(command, project):
    def rescored(suite, *more):
        done = command("rescore", "latest", f"--suite={suite}", "--json=new.json", *more)
        new = project.path / "new.json"
        done.record = json.loads(new.read_text()) if new.exists() else None
        return done

    return rescored


@pytest.fixture
def calls(tmp_path_factory, monkeypatch):
    log = tmp_path_factory.mktemp("calls") / "calls"
    monkeypatch.setenv("CALLS", str(log))

    def take():
        found = log.read_text().split() if log.exists() else []
        log.unlink(missing_ok=True)
        return found

    return take
