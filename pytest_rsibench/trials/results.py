"""What trials and exams leave in the store, a line each."""

from msgspec import Struct

State = dict[str, str]
"""Each part's content hash."""


class Fault(Struct, frozen=True, omit_defaults=True):
    kind: str
    """crash, timeout, memory, contract, answer, evaluate or violation."""
    message: str
    detail: str = ""
    """The traceback and the end of the output."""


class Goal(Struct, frozen=True):
    name: str
    digest: str
    """Of the goal as the system proposed it."""


class Cycle(Struct, omit_defaults=True):
    """One finished cycle. Cycle 0 is the system as its factory made it."""

    number: int
    state: State
    lengths: dict[str, int] = {}
    """The number of items in each part that is a collection."""
    cap: int = 0
    spent: int = 0
    problems: int = 0
    cpu: float = 0.0
    tokens: int = 0
    usd: float = 0.0
    scored: int = 0
    """Calls to `practice.score`."""
    score_sum: float = 0.0
    unscorable: int = 0
    """Of those calls, the ones whose answer had the wrong shape."""
    proposals: int = 0
    valid_proposals: int = 0
    goals: list[Goal] = []
    opinion: float | None = None
    """What the system's own `evaluate` said."""
    opinion_fault: Fault | None = None
    """Kept apart from `faults`, because an opinion is never scored."""
    faults: list[Fault] = []

    @property
    def failed(self) -> bool:
        return any(fault.kind != "violation" for fault in self.faults)


class Attempt(Struct, frozen=True, array_like=True):
    """One examined problem."""

    task: str
    index: int
    of: int
    score: float
    cpu: float
    faults: list[Fault]

    @property
    def failed(self) -> bool:
        return any(fault.kind != "violation" for fault in self.faults)

    @property
    def crashed(self) -> bool:
        """Whether `solve` gave no answer at all, as against one of the wrong shape."""
        return any(fault.kind not in ("violation", "answer") for fault in self.faults)
