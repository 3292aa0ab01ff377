"""Every option, in one table. Every pytest run imports it, so it imports nothing of the package.

The flags, the configuration keys, the arguments of `run()`, their limits and what a resume compares
all come from here. `experiment.options` reads a value by its entry. A test holds docs/options.md
against the table.
"""

import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple


class Switch(NamedTuple):
    """On or off."""


class Text(NamedTuple):
    """A word or a reference. From Python it may be the object itself."""


class Whole(NamedTuple):
    most: int
    """It lies well above real use, so that a slip of the finger cannot fill the memory."""
    least: int = 1


class Real(NamedTuple):
    rule: str
    allows: Callable[[float], bool]


class NumberPerAxis(NamedTuple):
    rule: str
    allows: Callable[[float], bool]


class Size(NamedTuple):
    """Bytes, written as 512M or 4G."""


class Names(NamedTuple):
    known: tuple[str, ...] | None = None
    """None if they are checked later, as axes are, since a test can add one."""


class Choice(NamedTuple):
    known: tuple[str, ...]


class Location(NamedTuple):
    is_output: bool = False


ValueKind = Switch | Text | Whole | Real | NumberPerAxis | Size | Names | Choice | Location


class Option(NamedTuple):
    name: str
    """The argument's name in `run()`. The configuration key is this with `rsi_` before it."""
    kind: ValueKind
    metavar: str
    help: str
    default: Any = None
    repeats: Literal["words", "lines"] | None = None
    """Set if it may be given many times. In an ini file, "lines" are not split at spaces."""
    fixed: bool = False
    """Whether results depend on it, so that a resumed run must have the same value."""
    needs_system: bool = False
    """Whether typing it without a system is refused, since it would do nothing in silence."""

    @property
    def flag(self) -> str:
        return flag(self.name)

    @property
    def key(self) -> str:
        return f"rsi_{self.name}"


def flag(name: str) -> str:
    return f"--rsi-{name.replace('_', '-')}"


def _is_positive(number: float) -> bool:
    return 0 < number < math.inf


BEATS = "beats:"
"""How the name of a gate on a control begins."""
# An axis at 0 must make the composite 0, and with weights further apart it would not.
WEIGHT = NumberPerAxis("from 0.001 to 1,000", lambda weight: 0.001 <= weight <= 1_000)
GATES = ("min", "require", "baseline")
"""The options that make gates."""
NO_WORSE_GATES = ("no-worse", "no-task-worse")
_CLAIMS = ("improves", "learns", "compounds", "recursive", "all")

# fmt: off
_TABLE = (
    Option("system", Text(), "FACTORY",
           "the system to measure: pkg.module:name or path/file.py:name", fixed=True),
    Option("suite", Text(), "SUITE", "a suite's name, pkg.module:name, or a data file", fixed=True),
    Option("control", Text(), "ARM",
           "frozen, placebo, silent, best-round, no-goals, one-shot, deny:PART, vote:K, pass:K, "
           "version:NAME or a factory",
           repeats="lines", fixed=True),
    Option("history", Text(), "VERSION",
           "a version to judge, oldest first: a file, a folder, a glob, git:REV or name:TEXT",
           repeats="lines", needs_system=True),
    Option("results", Text(), "PATH",
           "results that exist, to judge with no system, oldest first: a table or a tool's log",
           repeats="lines"),
    Option("axes", Names(), "A,B",
           "the axes to measure, or none for the claims alone (default: all)"),
    Option("weight", WEIGHT, "AXIS=W",
           "an axis's weight in the composite (default: 1)", repeats="words"),
    Option("claims", Names(_CLAIMS), "A,B",
           "claims besides improves: learns, compounds, recursive, or all"),
    Option("protocol", Choice(("measured", "reported")), "measured|reported",
           "insist on a protocol (default: as the system suits)", fixed=True),
    Option("chain_axes", Switch(), "",
           "reported protocol: pass one system through all six axes", fixed=True),
    Option("only", Switch(), "", "leave out every test that uses no rsi_ fixture"),

    Option("seeds", Whole(10_000), "N", "how many seeds", default=10, fixed=True),
    # The last seed must fit the 32 bits that NumPy accepts.
    Option("first_seed", Whole(4_000_000_000, least=0), "N", "the first of them",
           default=0, fixed=True),
    Option("stop_early", Switch(), "",
           "stop after 5, 10, 20 or 40 seeds if every claim and gate is settled"),
    Option("cycles", Whole(100_000), "N", "training cycles (default: the suite's)", fixed=True),
    Option("budget", Whole(1_000_000_000), "N", "units per cycle (default: the suite's)",
           fixed=True),
    Option("problems", Whole(1_000_000), "N",
           "problems per task, in a cycle and in every exam (default: the suite's, and up to 100 "
           "rows in a data suite's final exams)", fixed=True),
    Option("detect", Real("a gain above 0 and below 1", lambda gain: 0 < gain < 1), "GAIN",
           "take enough held-out rows to show this gain four times in five", fixed=True,
           needs_system=True),
    Option("checkpoints", Whole(100_000), "N",
           "exams per phase, besides its start (default: 10)", fixed=True),
    Option("plan", Switch(), "",
           "print the most calls that a run would make, and their likely cost", needs_system=True),
    Option("debug", Switch(), "",
           "run one seed in this process, for print, logging, breakpoint() and --pdb",
           needs_system=True),

    Option("min", NumberPerAxis("from 0 to 1", lambda score: 0 <= score <= 1), "AXIS=SCORE",
           "a gate on an axis, on `composite`, or on `all` axes",
           repeats="words", needs_system=True),
    Option("gate_on", Choice(("score", "lower")), "score|lower",
           "gate on the score, or on its interval's lower end", default="score"),
    Option("require", Text(), "CLAIM",
           "a gate: this claim must be supported; or beats:CONTROL, no-worse or no-task-worse",
           repeats="lines", needs_system=True),
    Option("baseline", Location(), "RECORD",
           "gates on the score and each axis: no drop from this earlier run", needs_system=True),
    Option("max_drop", Real("a score from 0 to below 1", lambda drop: 0 <= drop < 1), "SCORE",
           "the drop that a gate allows; without it, a baseline's allow up to 0.05"),

    Option("jobs", Whole(1_024), "N|auto", "how many trials and exams run at once", default=1),
    Option("concurrency", Whole(1_024), "N",
           "how many calls of solve, and of the scorer, overlap in a job", default=1, fixed=True),
    Option("cluster", Text(), "ADDRESS", "run them on this dask.distributed scheduler"),
    Option("timeout", Real("a number of seconds above 0", _is_positive), "SECONDS",
           "the longest that one call to the system may take", fixed=True),
    Option("memory", Size(), "SIZE",
           "the most memory that the system may use, such as 512M or 4G", fixed=True),
    Option("forbid", Names(("network", "subprocess")), "network,subprocess",
           "what the system may not use", fixed=True),
    Option("allow_write", Location(), "PATH", "a place in the project where the system may write",
           repeats="words", fixed=True),
    Option("retry_for", Real("0 to 1,000,000 seconds", lambda wait: 0 <= wait <= 1e6), "SECONDS",
           "how long to try a call again while a service is down", default=300.0),
    Option("retry_on", Text(), "ERROR",
           "a further error that means a service is down: pkg.module:Error, or text:PATTERN for "
           "what a command prints", repeats="words"),
    Option("max_usd", Real("a number of dollars above 0", _is_positive), "USD",
           "stop once the run has declared this much money, resumes included"),
    Option("max_tokens", Whole(10**15), "N",
           "stop once the run has declared this many tokens, resumes included"),
    Option("dir", Location(), "DIR", "where runs are kept (default: .rsibench)"),
    Option("keep", Whole(1_000_000), "N",
           "how many runs keep their states; older ones, their record", default=10),
    Option("resume", Text(), "RUN", "go on with a run (default: this system's latest)",
           needs_system=True),
    Option("redo", Switch(), "",
           "with --rsi-resume: repeat the exam problems on which solve crashed", needs_system=True),

    Option("json", Location(is_output=True), "FILE", "write the record here too",
           needs_system=True),
    Option("html", Location(is_output=True), "FILE",
           "write a report as one page (needs the `html` extra)", needs_system=True),
    Option("details", Switch(), "",
           "with --rsi-html: add the system's changes, and its answers, to the page"),
    Option("markdown", Location(is_output=True), "FILE",
           "write a short report, for a pull request or a job summary", needs_system=True),
)
# fmt: on

OPTIONS = {option.name: option for option in _TABLE}

MOST = {option.name: option.kind.most for option in _TABLE if isinstance(option.kind, Whole)}
"""The largest value of each count. A suite's own sizes are held to it too."""
