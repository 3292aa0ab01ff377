import json

import pytest

from pytest_rsibench.experiment.request import make_request
from pytest_rsibench.option_table import flag
from pytest_rsibench.plugin import options

VALUES = {
    "system": "ladder:Climber",
    "suite": "ladder:suite",
    "control": ["one-shot", "frozen"],
    "axes": "itq,ssm",
    "weight": ["itq=2", "ssm=0.5"],
    "seeds": 2,
    "first_seed": 5,
    "cycles": 2,
    "budget": 7,
    "problems": 4,
    "checkpoints": 1,
    "min": ["itq=0.5", "ssm=0.5"],
    "gate_on": "lower",
    "timeout": 30.5,
    "memory": "4G",
    "forbid": "network,subprocess",
    "allow_write": ["logs", "cache"],
    "dir": "kept",
    "json": "out/record.json",
}
TABLES = {"ini": "pytest", "ini_options": "tool.pytest.ini_options", "native": "tool.pytest"}


def listed(value):
    return value if isinstance(value, list) else [value]


def parse(config):
    return make_request(options.read(config), config.rootpath)


def configure(project, kind):
    def spell(value):
        return "\n  ".join(map(str, listed(value))) if kind == "ini" else json.dumps(value)

    keys = (f"rsi_{name} = {spell(value)}" for name, value in {**VALUES, "only": True}.items())
    file = project.path / ("pytest.ini" if kind == "ini" else "pyproject.toml")
    file.write_text("\n".join([f"[{TABLES[kind]}]", *keys]))


@pytest.mark.parametrize("kind", TABLES)
def test_every_option_means_the_same_in_the_file(project, run, monkeypatch, kind):
    if kind == "native" and pytest.version_tuple < (9,):
        pytest.skip("pytest reads [tool.pytest] from version 9")
    flags = [f"{flag(name)}={word}" for name, value in VALUES.items() for word in listed(value)]
    typed = parse(project.parseconfig(*flags))
    configure(project, kind)
    project.makepyfile(test_unrelated="import no_such_module")
    done = run("--collect-only", "-q", "--strict-config")
    assert done.code == 0
    assert "rsibench::test_control[seed006-one-shot]" in done.text

    # Paths stay relative to the file.
    monkeypatch.chdir(project.mkdir("below"))
    filed = parse(project.parseconfig())
    by_place = dict.fromkeys(["limits", "context", "suite_home", "values"])
    assert vars(filed) | by_place == vars(typed) | by_place
    assert (filed.limits.timeout, filed.limits.memory) == (30.5, 4 * 2**30)
    assert filed.limits.forbid == ("network", "subprocess")
    assert filed.limits.writable == (project.path / "logs", project.path / "cache")


def test_zero_on_the_command_line_overrides_the_file(project, run):
    configure(project, "ini")
    assert run("--rsi-min=itq=0", "--rsi-first-seed=0").code == 0
    record = json.loads((project.path / "out" / "record.json").read_text())
    assert record["seeds"] == [0, 1]
    assert {gate["name"]: gate["threshold"] for gate in record["gates"]} == {"itq": 0, "ssm": 0.5}
    settings = record["settings"]
    assert settings["sizes"] == {"cycles": 2, "budget": 7, "problems": 4, "checkpoints": 1}
    assert (settings["gate_on"], settings["controls"]) == ("lower", ["one-shot", "frozen"])
    assert record["composite"]["score"] == pytest.approx(2.5 / (2 / 0.25 + 0.5))
    assert len(list(project.path.glob("kept/runs/*/record.json"))) == 1
    assert not (project.path / ".rsibench").exists()


@pytest.mark.parametrize("table", ["tool.pytest.ini_options", "tool.pytest"])
def test_a_flag_in_the_file_must_be_true_or_false(project, run, table):
    if table == "tool.pytest" and pytest.version_tuple < (9,):
        pytest.skip("pytest reads [tool.pytest] from version 9")
    project.makepyprojecttoml(f'[{table}]\nrsi_only = "maybe"')
    done = run()
    assert done.code == pytest.ExitCode.USAGE_ERROR
    assert "rsi_only in the configuration file" in done.text
