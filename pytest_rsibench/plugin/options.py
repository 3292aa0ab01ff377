"""The options. Each is a flag, and a key in pytest's configuration file."""

from typing import Any, Literal, NamedTuple

import pytest


class Option(NamedTuple):
    name: str
    metavar: str
    help: str
    kind: Literal["text", "list", "flag"] = "text"
    implied: str | None = None
    """The value when the flag is given without one."""


OPTIONS = (
    Option("system", "FACTORY", "the system to measure: pkg.module:name or path/file.py:name"),
    Option("suite", "SUITE", "a suite's name, pkg.module:name, or a data file"),
    Option("control", "ARM", "frozen, one-shot, deny:PART, deny:L3 or a factory", "list"),
    Option("axes", "A,B", "the axes to measure (default: all)"),
    Option("weight", "AXIS=W", "an axis's weight in the composite (default: 1)", "list"),
    Option("claims", "A,B", "claims besides improves: compounds, recursive, or all"),
    Option("protocol", "measured|reported", "insist on a protocol (default: as the system suits)"),
    Option("chain_axes", "", "reported protocol: pass one system through all six axes", "flag"),
    Option("only", "", "leave out every test that uses no rsi_ fixture", "flag"),
    Option("seeds", "N", "how many seeds (default: 10)"),
    Option("first_seed", "N", "the first of them (default: 0)"),
    Option("cycles", "N", "training cycles (default: the suite's)"),
    Option("budget", "N", "units per cycle (default: the suite's)"),
    Option("problems", "N", "problems per task, in a cycle or an exam (default: the suite's)"),
    Option("checkpoints", "N", "exams per phase, besides its start (default: 10)"),
    Option("plan", "", "print the most trials, exams and calls that a run would make", "flag"),
    Option("min", "AXIS=SCORE", "a gate on an axis, on `composite`, or on `all` axes", "list"),
    Option("gate_on", "score|lower", "gate on the score (default) or its interval's lower end"),
    Option("require", "CLAIM", "a gate: this claim must be supported", "list"),
    Option("baseline", "RECORD", "a gate per axis: no significant drop from this earlier run"),
    Option("max_drop", "SCORE", "the drop from the baseline that is allowed (default: 0)"),
    Option("jobs", "N|auto", "how many trials and exams run at once (default: 1)"),
    Option("cluster", "ADDRESS", "run them on this dask.distributed scheduler"),
    Option("timeout", "SECONDS", "the longest that one call to the system may take"),
    Option("memory", "SIZE", "the most memory that the system may use, such as 512M or 4G"),
    Option("forbid", "network,subprocess", "what the system may not use"),
    Option("allow_write", "PATH", "a place in the project where the system may write", "list"),
    Option("dir", "DIR", "where runs are kept (default: .rsibench)"),
    Option("keep", "N", "how many runs keep their states; older ones, their record (default: 10)"),
    Option("resume", "RUN", "go on with a run (default: this system's latest)", implied="latest"),
    Option("json", "FILE", "write the record here too"),
    Option("html", "FILE", "write a report as one page (needs the `html` extra)"),
    Option("markdown", "FILE", "write a short report, for a pull request or a job summary"),
)
_BY_NAME = {option.name: option for option in OPTIONS}


def flag(name: str) -> str:
    return f"--rsi-{name.replace('_', '-')}"


def declare(parser: pytest.Parser) -> None:
    group = parser.getgroup("rsibench", "measuring self-improvement")
    for name, metavar, text, kind, implied in OPTIONS:
        key = f"rsi_{name}"
        if kind == "flag":
            group.addoption(flag(name), dest=key, action="store_true", default=None, help=text)
            parser.addini(key, text, type="bool", default=False)
        elif kind == "list":
            text += "; repeatable"
            group.addoption(flag(name), dest=key, action="append", metavar=metavar, help=text)
            parser.addini(key, text, type="args")
        else:
            optional: dict[str, Any] = {"nargs": "?", "const": implied} if implied else {}
            group.addoption(flag(name), dest=key, metavar=metavar, help=text, **optional)
            parser.addini(key, text, default=None)


def on_command_line(config: pytest.Config, name: str) -> Any:
    return config.getoption(f"rsi_{name}")


def in_file(config: pytest.Config, name: str) -> Any:
    """The configuration file's value, in the form that the command line would give it."""
    key, kind = f"rsi_{name}", _BY_NAME[name].kind
    try:
        value = config.getini(key)
    except (TypeError, ValueError, pytest.UsageError) as error:
        # Newer versions of pytest wrap the first two in the third.
        cause = error.__cause__ or error
        if kind == "flag" or not isinstance(cause, TypeError):
            raise pytest.UsageError(f"{key} in the configuration file: {cause}.") from None
        value = _from_toml(config, key)
    if kind == "flag" or value is None:
        return value
    words = list(map(str, value if isinstance(value, list) else [value]))
    return words if kind == "list" else ",".join(words)


def _from_toml(config: pytest.Config, key: str) -> object:
    """pytest allows a key one type, but `rsi_seeds = 5` and `rsi_seeds = "5"` are both clear."""
    import tomllib

    assert config.inipath is not None
    document = tomllib.loads(config.inipath.read_text(encoding="utf-8"))
    table = document.get("tool", document)["pytest"]
    return table.get("ini_options", table)[key]


def read(config: pytest.Config, name: str) -> Any:
    """The command line's value, or else the file's."""
    value = on_command_line(config, name)
    return in_file(config, name) if value is None else value


def refuse_empty(config: pytest.Config) -> None:
    """`--rsi-min=$UNSET` in a CI script would switch the gate off in silence."""
    for name in ("system", "min", "require", "baseline"):
        value = on_command_line(config, name)
        words = [value] if isinstance(value, str) else value or ()
        if not all(word.strip() for word in words):
            example = f"{flag(name)}={_BY_NAME[name].metavar}"
            raise pytest.UsageError(f"{flag(name)} is empty. Write {example}, or leave it out.")


def refuse_idle(config: pytest.Config) -> None:
    """A gate with no system to measure would pass in silence."""
    typed = [str(argument).partition("=")[0] for argument in config.invocation_params.args]
    for name in ("min", "require", "plan", "resume", "baseline", "json", "html", "markdown"):
        if flag(name) in typed:
            raise pytest.UsageError(f"{flag(name)} needs a system. Add --rsi-system=pkg:factory.")
