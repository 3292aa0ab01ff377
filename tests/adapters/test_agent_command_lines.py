"""The real Claude Code and Codex, run by the lines in docs/commands.md against a mock model.

`.ci/run` installs them into `.agents-npm`. They get dummy keys, and no address but the mock's.
"""

import os
import re
import shlex
import shutil
import threading
from pathlib import Path

import pytest
from scripted.agent_model import AgentModel

ROOT = Path(__file__).parents[2]
PROGRAMS = ROOT / ".agents-npm/node_modules/.bin"

CODEX_CONFIG = """\
model = "mock"
model_provider = "mock"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
otel.metrics_exporter = "none"
features.plugins = false
features.apps = false

[model_providers.mock]
name = "mock"
base_url = "{address}/v1"
env_key = "OPENAI_API_KEY"
request_max_retries = 0
stream_max_retries = 0
"""


@pytest.fixture
def model(project, monkeypatch):
    """The mock, and an environment that has none of the user's own logins or settings."""
    server = AgentModel()
    threading.Thread(target=server.serve_forever, daemon=True).start()
    for name in list(os.environ):
        if re.match("ANTHROPIC|CLAUDE|CODEX|OPENAI|OTEL|XDG_|.*_PROXY$", name.upper()):
            monkeypatch.delenv(name)
    home = project.path / "home"
    (home / ".codex").mkdir(parents=True)
    (home / ".codex/config.toml").write_text(CODEX_CONFIG.format(address=server.address))
    environment = {
        "HOME": str(home),
        # The programs are links into their parent. If this checkout is in the temporary folder,
        # the guard shows that parent only because it is on PATH too.
        "PATH": os.pathsep.join([str(PROGRAMS), str(PROGRAMS.parent), os.environ["PATH"]]),
        "ANTHROPIC_BASE_URL": server.address,
        "ANTHROPIC_API_KEY": "dummy-key",
        "OPENAI_API_KEY": "dummy-key",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "DISABLE_AUTOUPDATER": "1",
        "DISABLE_ERROR_REPORTING": "1",
        "DISABLE_TELEMETRY": "1",
        # Otherwise it waits out the 429 itself, for minutes, before the plugin sees any.
        "CLAUDE_CODE_MAX_RETRIES": "0",
    }
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    yield server
    server.shutdown()
    server.server_close()


def documented_arguments(program):
    text = (ROOT / "docs/commands.md").read_text().replace("\\\n", " ")
    (line,) = re.findall(rf"^pytest (.*&& {program} .*)$", text, re.MULTILINE)
    return shlex.split(line)


@pytest.mark.slow
@pytest.mark.parametrize("program", ["claude", "codex"])
def test_an_agent_answers_by_its_versions_skills_after_a_429(run, project, model, program):
    if not shutil.which(program, path=PROGRAMS):
        pytest.skip(f"needs {program} in .agents-npm, where .ci/run installs it")
    for version, skill in (("v1", "open-with-trout"), ("v2", "open-with-swordfish")):
        folder = project.path / "skills" / version / skill
        folder.mkdir(parents=True)
        (folder / "SKILL.md").write_text(f"---\nname: {skill}\ndescription: Doors\n---\nSay it.\n")
    rows = "input,expected\nWhat opens the door?,swordfish\nAnd the gate?,swordfish\n"
    (project.path / "tasks.csv").write_text(rows)
    model.refusals_left = 1

    done = run(*documented_arguments(program), "--rsi-axes=none", "--rsi-seeds=1")

    assert (done.code, done.record["failures"]) == (0, []), done.text
    assert done.record["arms"]["system"]["score"] == 1
    assert done.record["contrasts"]["improves"]["difference"] == 1
    assert sum(spend["retries"] for spend in done.record["budget"].values()) == 1
