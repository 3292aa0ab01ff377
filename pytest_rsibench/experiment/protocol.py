"""What the rest of the plugin needs from a protocol."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

from pytest_rsibench import Task, Trial
from pytest_rsibench.executors.dispatcher import Dispatcher
from pytest_rsibench.experiment.request import Request
from pytest_rsibench.plan.limits import ImportContext
from pytest_rsibench.store.run_folder import Manifest
from pytest_rsibench.store.store import Store
from pytest_rsibench.trials.accounts import Accounts
from pytest_rsibench.trials.forecast import Workload
from pytest_rsibench.trials.planner import Demand


@dataclass(frozen=True)
class Facts:
    """What is known of a run before it starts."""

    protocol: Literal["measured", "reported"]
    checks: str
    """The module of its built-in checks."""
    sizes: dict[str, int]
    system_sources: dict[str, str]
    failure: str | None
    """Why no check can work."""
    suite: str | None
    split: Mapping[str, Sequence[str]]
    evaluator_sources: dict[str, str]


class Experiment(Protocol):
    """A run under one protocol. It is pickled for xdist's workers."""

    @property
    def facts(self) -> Facts: ...

    def trials(
        self, dispatcher: Dispatcher, demand: Demand, scratch: Callable[[], Path]
    ) -> Callable[[str, int], Trial]:
        """A function from an arm's name and a seed to its trial."""

    def tasks(self) -> Mapping[str, Task]:
        """Loads the suite into this process."""

    def accounts(self, store: Store) -> Accounts: ...

    def forecast(self, topics: Collection[str]) -> dict[str, Workload]:
        """The most work per arm and seed that the checks of these topics can ask for."""


@dataclass(frozen=True)
class Run:
    request: Request
    context: ImportContext
    experiment: Experiment
    store: Store


def manifest(request: Request, facts: Facts, root: Path) -> Manifest:
    """What must be the same for a run to be resumed. Gates, selection and jobs may differ."""

    def portable(path: str | Path) -> str:
        return os.path.relpath(path, root) if Path(path).is_relative_to(root) else str(path)

    limits = request.limits
    settings = {
        "system": request.system,
        "protocol": facts.protocol,
        "suite": facts.suite,
        "control": list(request.controls),
        "seeds": len(request.seeds),
        "first-seed": request.seeds[0],
        **facts.sizes,
        "chain-axes": request.chain_axes,
        "timeout": limits.timeout,
        "memory": limits.memory,
        "forbid": sorted(limits.forbid),
        "allow-write": sorted(map(portable, limits.writable)),
    }
    sources = {"system": facts.system_sources, "suite": facts.evaluator_sources}
    return Manifest(
        settings={f"--rsi-{name}": value for name, value in settings.items()}
        | {"the task split": {split: list(tasks) for split, tasks in facts.split.items()}},
        sources={who: {portable(p): h for p, h in some.items()} for who, some in sources.items()},
    )
