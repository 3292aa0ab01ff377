"""Runs Harbor's trials. It runs in a job, for the meters and the pretests.

A trial runs an agent and then the task's tests, so it belongs where the suite is. The agent and its
environment are read from the system's reference, as the user wrote it. The system's process gives
only the state, and its own answer is never scored. So it has no way to choose its reward.
"""

import ast
import json
import os
import re
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, TypedDict

from pytest_rsibench.common import plain_data
from pytest_rsibench.common.failures import BrokenSuite, headline, printable
from pytest_rsibench.common.notices import notify
from pytest_rsibench.common.outages import Outage
from pytest_rsibench.common.secrets import without_secrets
from pytest_rsibench.contract import spend
from pytest_rsibench.contract.errors import InputError, suggest
from pytest_rsibench.plan.references import HARBOR, Reference
from pytest_rsibench.results import harbor_jobs, logs
from pytest_rsibench.store.store import Store

_VERSION = "0.25."
_LOCAL = "pytest_rsibench.adapters._harbor_local:LocalEnvironment"
_SKILL = "SKILL.md"
_MEMORY = (
    "---\nname: memory\ndescription: Notes from earlier tasks. Read them before any task.\n---\n"
    "Read the other files in this folder.\n"
)


class Report(TypedDict):
    """What came of a trial. It is plain data, since an exam stores it as the answer."""

    trial: str
    """The trial's folder, from the run's folder of Harbor jobs."""
    rewards: dict[str, float]
    output: str
    """The end of what the verifier printed."""
    error: str
    crashed: bool
    """Whether the agent exited with an error, and earned nothing."""
    unscored: bool
    """Whether the verifier failed."""
    outage: bool
    """Whether the model's service or the sandbox failed."""
    denied: bool
    """Whether trying again would not end the outage."""
    tokens: int | None
    usd: float | None


@dataclass(frozen=True)
class TrialRunner:
    """Runs the trials of one agent, and keeps their folders. Any thread may use it."""

    folder: Path
    agent: str
    model: str | None = None
    options: Any = None
    environment: str = "docker"

    @classmethod
    def of(cls, factory: Reference, folder: Path) -> Self | None:
        """The runner for a system, or None if that is not `harbor(...)`."""
        if (factory.module, factory.attribute) != HARBOR or factory.pickled:
            return None
        given = {name: ast.literal_eval(source) for name, source in factory.arguments}
        names = given.keys() & {"agent", "model", "options", "environment"}
        return cls(folder, **{name: given[name] for name in names})

    def check(self) -> None:
        """Raise InputError unless Harbor is here, and accepts the agent and the environment."""
        _prepare_harbor()
        from harbor.agents.factory import AgentFactory
        from harbor.environments.factory import EnvironmentFactory

        try:
            environment = self._environment()
            EnvironmentFactory.run_preflight(environment.type, environment.import_path)
        except (Exception, SystemExit) as error:
            message = f"Harbor's environment {self.environment!r} cannot be used. {error}"
            if self.environment == "docker":
                message += ' To run with this machine\'s programs, give environment="local".'
            raise InputError(message) from None
        try:
            AgentFactory.run_preflight(self._agent([]))
            agent_class = AgentFactory.get_agent_class_from_config(self._agent([]))
        except (Exception, SystemExit) as error:
            message = f"Harbor's agent {self.agent!r} cannot be used. {error}"
            raise InputError(without_secrets(message)) from None
        # Harbor would refuse each trial that has a state, and that would look like an outage.
        if not agent_class.capabilities.skills:
            raise InputError(
                f"Harbor's agent {self.agent!r} takes no skills, so it cannot be given a state. "
                "Choose one that does, such as claude-code."
            )

    def run(self, task: Path, packed_state: bytes | None = None) -> Report:
        import asyncio  # Every job imports this module, and most have no use for it.

        _prepare_harbor()
        files: Any = plain_data.unpack(packed_state) if packed_state else {}
        with tempfile.TemporaryDirectory() as temporary:
            skills = _write_skills(files, Path(temporary))
            try:
                result = asyncio.run(self._trial(task, skills))
            except Exception as error:
                cause = without_secrets(headline(error))
                raise BrokenSuite(f"Harbor cannot start a trial of {task.name}: {cause}") from None
        report = _report(result, self.folder / result.trial_name)
        if skills and not report["outage"]:
            _note_use(self.trajectory(report), skills)
        return report

    def run_or_raise(self, task: Path, packed_state: bytes | None = None) -> Report:
        """As `run`, for a `Retrier`: raises Outage, and declares what the lost try cost."""
        report = self.run(task, packed_state)
        if report["outage"]:
            spend(tokens=report["tokens"], usd=report["usd"])
            raise Outage(f"{task.name}: {report['error']}", None, "", report["denied"])
        return report

    def with_plain_agent(self, agent: str) -> Self:
        return replace(self, agent=agent, model=None, options=None)

    def trajectory(self, report: Report) -> str | None:
        return _read(self.folder.parent / report["trial"], "agent/trajectory.json")

    async def _trial(self, task: Path, skills: list[Path]) -> Any:
        from harbor.models.trial.config import TaskConfig, TrialConfig
        from harbor.trial.trial import Trial

        config = TrialConfig(
            task=TaskConfig(path=task),
            trials_dir=self.folder,
            agent=self._agent(skills),
            environment=self._environment(),
        )
        trial = await Trial.create(config)
        return await trial.run()

    def _agent(self, skills: list[Path]) -> Any:
        from harbor.models.trial.config import AgentConfig

        return AgentConfig(
            name=self.agent, model_name=self.model, kwargs=self.options or {}, skills=[*skills]
        )

    def _environment(self) -> Any:
        from harbor.models.environment_type import EnvironmentType
        from harbor.models.trial.config import EnvironmentConfig

        name = _LOCAL if self.environment == "local" else self.environment
        if ":" in name:
            return EnvironmentConfig(import_path=name)
        known = [kind.value for kind in EnvironmentType]
        if name not in known:
            raise InputError(suggest(name, ["local", *known]))
        return EnvironmentConfig(type=EnvironmentType(name))


def kept_in(store: Store, log: Path) -> Path:
    """The folder for the trials of the work that fills this log. To Harbor it is a job."""
    return store.folder.resolve() / "harbor" / log.stem


def _prepare_harbor() -> None:
    os.environ["HARBOR_TELEMETRY"] = "0"
    if "harbor.trial.trial" in sys.modules:
        return
    from importlib import metadata  # It is slow to import.

    install = "pip install 'pytest-rsibench[harbor]'"
    if sys.version_info < (3, 12):
        raise InputError(
            f"Harbor needs Python 3.12 or later. In such an environment, run {install}"
        )
    try:
        version = metadata.version("harbor")
    except metadata.PackageNotFoundError:
        raise InputError(f"Harbor is not installed. Run {install}") from None
    if not version.startswith(_VERSION):
        raise InputError(f"Harbor {version} is installed, and {_VERSION}x is needed. Run {install}")


def _write_skills(files: dict[str, tuple[bytes, bool]], folder: Path) -> list[Path]:
    """Write a state as Harbor's skills. The files that are in no skill become one, `memory`."""
    for name, (content, is_program) in files.items():
        place = Path(name)
        if place.is_absolute() or ".." in place.parts:
            raise BrokenSuite(f"The state's file {name} lies outside the state.")
        if _SKILL in files:
            place = "skill" / place
        elif f"{place.parts[0]}/{_SKILL}" not in files:
            place = "memory" / place
        path = folder / place
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        path.chmod(0o755 if is_program else 0o644)
    skills = sorted(folder.iterdir())
    for skill in skills:
        if not (skill / _SKILL).exists():
            (skill / _SKILL).write_text(_MEMORY)
    return skills


def _report(result: Any, folder: Path) -> Report:
    steps = result.step_results or []
    errors = [part.exception_info for part in [result, *steps] if part.exception_info]
    faults = [error for error in errors if not harbor_jobs.is_agents_own(error.model_dump())]
    if result.agent_execution is None and not steps:
        faults = errors  # A failed install raises the same error as an agent that crashed.
    exited = any(error.exception_type == harbor_jobs.AGENT_EXITED for error in errors)
    rewards = result.verifier_result.rewards if result.verifier_result else None
    message = "" if rewards else "the verifier gave no reward"
    if errors:
        first = (faults or errors)[0]
        message = logs.brief(without_secrets(f"{first.exception_type}: {first.exception_message}"))
    outages = [error.policy for error in faults if error.policy.cause != "verifier_failed"]
    given, _, written, usd = result.compute_token_cost_totals()  # `given` includes the cache.
    output = _read(folder, "verifier/test-stdout.txt") or ""
    return Report(
        trial=f"{folder.parent.name}/{folder.name}",
        rewards={name: float(value) for name, value in (rewards or {}).items()},
        output=printable(without_secrets(output)[-2000:]),
        error=printable(message),
        crashed=exited and not faults and not any((rewards or {}).values()),
        unscored=bool(faults) or not (rewards or errors),
        outage=bool(outages),
        denied=any(not policy.retry and not policy.grade for policy in outages),
        tokens=None if given is None and written is None else (given or 0) + (written or 0),
        usd=usd,
    )


def _read(trial: Path, place: str) -> str | None:
    """A file that the sandbox left. A link could lead to any file of this machine."""
    path = trial.resolve() / place
    if path.resolve() != path or not path.is_file():
        return None
    return path.read_text(encoding="utf-8", errors="replace")


def _note_use(trajectory: str | None, skills: list[Path]) -> None:
    """Count whether a tool call names one of the skills. With no trajectory, that is unknown."""
    names = "|".join(re.escape(skill.name) for skill in skills)
    use = re.compile(rf'skills/({names}|\*)(?![\w-])|({names})/SKILL\.md|"skill": "({names})"')
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        calls = [step.get("tool_calls") for step in json.loads(trajectory or "")["steps"]]
        notify("state-used" if use.search(json.dumps(calls)) else "state-unused")
