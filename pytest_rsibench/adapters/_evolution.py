"""Drives OpenEvolve one iteration at a time, for `adapters.openevolve`, in the system's process.

OpenEvolve runs an iteration in a worker process, where `practice` does not work. Here the worker
is a thread. Its model and evaluator are set here, so it never makes a client of its own.
"""

import asyncio
import random
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from copy import deepcopy
from dataclasses import dataclass, fields
from typing import Any

from pytest_rsibench.adapters._models import ChatModel
from pytest_rsibench.adapters._replies import Messages
from pytest_rsibench.common.outages import outage_behind
from pytest_rsibench.contract.errors import InputError, show, suggest

try:
    from openevolve import process_parallel
    from openevolve.config import Config, DatabaseConfig, LLMModelConfig, PromptConfig
    from openevolve.database import Program, ProgramDatabase
    from openevolve.llm.ensemble import LLMEnsemble
    from openevolve.prompt.sampler import PromptSampler
except ImportError as error:
    raise ImportError(
        f"The OpenEvolve adapter needs its extra ({error}). "
        "Install pytest-rsibench with its `openevolve` extra."
    ) from error

_SETTINGS = {
    "database",
    "diff_based_evolution",
    "diff_pattern",
    "enforce_evolve_blocks",
    "full_rewrite_probability",
    "language",
    "max_code_length",
    "prompt",
}
# These would call a service that the user did not name, or keep programs outside the state.
_CLOSED = {"db_path", "embedding_api_base", "embedding_model", "novelty_llm"}
_CLOSED |= {"island_initial_programs", "random_seed"}


def read_config(settings: Mapping[str, Any]) -> Config:
    """OpenEvolve ignores a key that it does not know, so the keys are checked here."""
    _check_keys("config", settings, _SETTINGS)
    for section, kind in (("database", DatabaseConfig), ("prompt", PromptConfig)):
        known = {field.name for field in fields(kind)} - _CLOSED
        _check_keys(f"config[{section!r}]", settings.get(section, {}), known)
    try:
        config = Config.from_dict({"language": "python", **deepcopy(dict(settings))})
    except Exception as error:
        raise InputError(f"OpenEvolve refused config {show(settings)}: {error}") from error
    # Otherwise each new database would seed `random` alike, at every seed and cycle.
    config.database.random_seed = None
    return config


def _check_keys(name: str, settings: object, known: set[str]) -> None:
    if not isinstance(settings, Mapping):
        raise InputError(f"{name} is {show(settings)}. Give a dict of OpenEvolve's settings.")
    for key in settings:
        if key not in known:
            raise InputError(f"{name} does not take {show(key)}. {suggest(str(key), known)}")


@dataclass(frozen=True)
class Progress:
    """The counters by which OpenEvolve picks the next island and schedules migrations."""

    iteration: int = 0
    generations: tuple[int, ...] = ()
    migrated: int = 0


class _Database(ProgramDatabase):  # type: ignore[misc, unused-ignore]
    closed = False
    added = 0

    def add(self, program: Program, *args: Any, **kwargs: Any) -> str | None:
        if self.closed:
            return None
        # Parents are drawn from sets of ids, so random ids would make a seed unrepeatable.
        self.added += 1
        program.id = str(self.added)
        admitted: str | None = super().add(program, *args, **kwargs)
        return admitted


class _Worker:
    """Stands in for the pool of processes, and for the model and evaluator in them."""

    def __init__(self, config: Config, model: ChatModel, score: Callable[[str], float]) -> None:
        self._model, self._score = model, score
        self.error: Exception | None = None
        self._globals = {
            "_worker_config": config,
            "_worker_evaluator": self,
            "_worker_llm_ensemble": LLMEnsemble([LLMModelConfig(init_client=lambda _: self)]),
            "_worker_prompt_sampler": PromptSampler(config.prompt),
        }

    def submit(self, iteration: Callable[..., Any], *args: Any) -> Future[Any]:
        vars(process_parallel).update(self._globals)
        # An iteration runs an event loop, so it cannot share the controller's thread.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(iteration, *args)

    async def generate_with_context(self, system_message: str, messages: Messages, **_: Any) -> str:
        asked = [{"role": "system", "content": system_message}, *messages]
        try:
            return await asyncio.to_thread(self._model.in_training, asked)
        except Exception as error:
            if outage_behind(error):
                self.error = error  # OpenEvolve would go on, as if the model had had its turn.
            raise

    async def evaluate_program(self, code: str, _: str) -> dict[str, float]:
        try:
            return {"combined_score": await asyncio.to_thread(self._score, code)}
        except Exception as error:
            self.error = error  # OpenEvolve would log it and go on.
            raise

    def get_pending_artifacts(self, _: str) -> None:
        return None


class Evolution:
    """One cycle's OpenEvolve database. Every score in it was obtained in that cycle."""

    def __init__(
        self, config: Config, model: ChatModel, score: Callable[[str], float], progress: Progress
    ) -> None:
        config.random_seed = random.getrandbits(31)
        self._language = config.language
        self._iteration = progress.iteration
        self._database = _Database(config.database)
        if progress.generations:
            self._database.island_generations = list(progress.generations)
        self._database.last_migration_generation = progress.migrated
        self._worker = _Worker(config, model, score)
        self._controller: Any = process_parallel.ProcessParallelController(
            config,
            "",
            self._database,
            island_selector=lambda context: context.iteration % len(context.islands),
        )
        self._controller.executor = self._worker

    def settle(self, programs: Sequence[tuple[str, int]], scores: Mapping[str, float]) -> None:
        """Put each program on its island, and the best on any that is left empty."""
        best = max((code for code, _ in programs), key=scores.__getitem__)
        empty = set(range(len(self._database.islands))) - {island for _, island in programs}
        for code, island in [*programs, *((best, island) for island in sorted(empty))]:
            metrics = {"combined_score": scores[code]}
            program = Program(id="", code=code, language=self._language, metrics=metrics)
            self._database.add(program, target_island=island)

    def close(self) -> None:
        """Stop adding programs to the database, so that no prompt includes an earlier edit."""
        self._database.closed = True

    def step(self) -> None:
        """Ask the model once, and score the program in its reply if there is one."""
        self._iteration += 1
        asyncio.run(self._controller.run_evolution(self._iteration, 1))
        if self._worker.error is not None:
            raise self._worker.error

    @property
    def last_error(self) -> str | None:
        error: str | None = self._controller.last_iteration_error
        return error

    @property
    def population(self) -> list[tuple[str, int]]:
        """The programs of the database, each with its island, best first."""
        programs = self._database.programs.values()
        ranked = sorted(programs, key=lambda program: -program.metrics["combined_score"])
        return list(dict.fromkeys((each.code, each.metadata["island"]) for each in ranked))

    @property
    def progress(self) -> Progress:
        database = self._database
        generations = tuple(database.island_generations)
        return Progress(self._iteration, generations, database.last_migration_generation)
