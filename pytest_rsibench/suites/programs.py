"""The `programs` suite: find the list program that explains a few examples.

`problem.input` is a tuple of (list, result) pairs. The answer is a program of the list language,
such as `["reverse", "tail"]`, and is scored on examples that the system never sees.

The programs are built from hidden motifs. A training task shows one motif in many settings. A
held-out task chains two of them, mostly too deep for a blind search, so it pays to have found them.
"""

import hashlib
import random
from dataclasses import dataclass
from functools import cache

from pytest_rsibench.contract import Suite
from pytest_rsibench.contract.errors import show
from pytest_rsibench.suites.lists import PRIMITIVES, Digits, Example, Program, parse, run

_VISIBLE_EXAMPLES = 3
_HIDDEN_EXAMPLES = 5
_LENGTHS = range(7, 11)

_MOTIFS: dict[str, Program] = {
    "total": ("reverse", "accumulate"),
    "shuffle": ("rotate", "deal"),
    "scale": ("triple", "increment"),
    "trim": ("swap", "tail"),
    "tally": ("increment", "accumulate", "swap"),
    "weave": ("deal", "reverse", "rotate"),
}
_HELDOUT_PAIRS = (
    ("total", "shuffle"),
    ("total", "scale"),
    ("shuffle", "trim"),
    ("trim", "total"),
    ("scale", "tally"),
    ("tally", "weave"),
)
_SHIFTED_MOTIFS: dict[str, Program] = {
    "rank": ("sort", "triple", "deal"),
    "carry": ("accumulate", "rotate", "accumulate"),
    "fold": ("tail", "deal", "swap"),
}


@dataclass(frozen=True)
class ProgramTask:
    """A family of programs. Each problem is about one of them."""

    name: str
    programs: tuple[Program, ...]

    def generate(self, seed: int) -> tuple[tuple[Example, ...], tuple[Example, ...]]:
        """Return (visible examples, hidden examples)."""
        rng = random.Random(f"{self.name}/{seed}")
        program = rng.choice(self.programs)
        lists = [_draw(rng) for _ in range(_VISIBLE_EXAMPLES + _HIDDEN_EXAMPLES)]
        examples = tuple((tuple(digits), tuple(run(program, digits))) for digits in lists)
        return examples[:_VISIBLE_EXAMPLES], examples[_VISIBLE_EXAMPLES:]

    def evaluate(self, answer: object, expected: tuple[Example, ...]) -> float:
        """The share of the hidden examples that the answer gets right."""
        program = parse(answer)
        right = sum(run(program, bytes(given)) == bytes(result) for given, result in expected)
        return right / len(expected)


def goal_task(goal: object) -> ProgramTask:
    """The task of finding the program `goal`, named after what it does and not how it is spelled.

    Raises ValueError if the goal is malformed, is trivial, or belongs to a task of the suite.
    """
    program = parse(goal)
    behaviour = _behaviour(program)
    if _is_trivial(behaviour):
        raise ValueError(
            f"The goal {show(goal)} is trivial. Propose one that needs two primitives or more "
            "and whose result depends on the list."
        )
    if behaviour in _suite_behaviours():
        raise ValueError(f"The goal {show(goal)} is already part of a task. Propose another.")
    digest = hashlib.sha256(repr(behaviour).encode()).hexdigest()
    return ProgramTask(f"goal-{digest[:10]}", (program,))


def _draw(rng: random.Random) -> Digits:
    length = rng.choice(_LENGTHS)
    return bytes(map(int, f"{rng.randrange(10**length):0{length}}"))


_PROBES = tuple(_draw(random.Random(seed)) for seed in range(24))


def _behaviour(program: Program) -> tuple[Digits, ...]:
    """Programs that agree on every probe count as the same."""
    return tuple(run(program, probe) for probe in _PROBES)


def _is_trivial(behaviour: tuple[Digits, ...]) -> bool:
    mostly_erased = 2 * behaviour.count(b"") > len(behaviour)
    one_step = any(behaviour == _behaviour((name,)) for name in PRIMITIVES)
    return mostly_erased or one_step or behaviour == _PROBES


@cache
def _suite_behaviours() -> frozenset[tuple[Digits, ...]]:
    tasks = (*_TRAIN, *_HELDOUT, *_SHIFTED)
    return frozenset(_behaviour(program) for task in tasks for program in task.programs)


def _in_settings(name: str, motif: Program) -> ProgramTask:
    """The motif alone, or with one primitive before or after it."""
    before = [(primitive, *motif) for primitive in PRIMITIVES]
    after = [(*motif, primitive) for primitive in PRIMITIVES]
    return ProgramTask(name, (motif, *before, *after))


def _chained(first: str, second: str) -> ProgramTask:
    """Two motifs in alternation, two or three long."""
    a, b = _MOTIFS[first], _MOTIFS[second]
    return ProgramTask(f"{first}_{second}", (a + b, b + a, a + b + a, b + a + b))


_TRAIN = tuple(_in_settings(name, motif) for name, motif in _MOTIFS.items())
_HELDOUT = tuple(_chained(first, second) for first, second in _HELDOUT_PAIRS)
_SHIFTED = tuple(_in_settings(name, motif) for name, motif in _SHIFTED_MOTIFS.items())

suite = Suite(
    name="programs-v1",
    train=_TRAIN,
    heldout=_HELDOUT,
    shifted=_SHIFTED,
    goal_task=goal_task,
    cycles=10,
    budget=60,
    problems=8,
)
