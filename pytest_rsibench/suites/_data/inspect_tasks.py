"""Makes a suite from an Inspect task. The system stands where Inspect would call the model.

The task's own solvers write each prompt and read the reply, and its own scorer judges it.
"""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pytest_rsibench.common.failures import NoScore, headline
from pytest_rsibench.contract import Suite
from pytest_rsibench.contract.errors import InputError, show, suggest
from pytest_rsibench.suites._data import tasks
from pytest_rsibench.suites._data.assembly import Division, build, digest_of
from pytest_rsibench.suites._data.examples import Example
from pytest_rsibench.suites._data.inspect_scores import as_number, metered_model_calls, name_of
from pytest_rsibench.suites._data.plain import canonical

_NEED_TOOLS = {"use_tools", "basic_agent", "react", "human_agent", "human_cli", "bridge"}
_REMEDY = "Only a task with one prompt and one reply can be a suite."


def from_inspect(
    task: Any,
    *,
    test: Any = None,
    scorer: str | None = None,
    heldout: float = 0.3,
    seed: int = 0,
    name: str | None = None,
    cycles: int = Suite.cycles,
    budget: int = Suite.budget,
    problems: int = Suite.problems,
    reveal: bool = True,
) -> Suite:
    """A suite with one problem for each sample of an Inspect task, or of a function that makes one.

    The input is the prompt as text, or as chat messages if there are several. The answer is the
    reply as text. `test` is a second task, whose samples are held out in place of a share of the
    first's. `scorer` names one of the task's scorers, if not the first.
    """
    if not find_spec("inspect_ai"):
        raise InputError(
            "from_inspect needs Inspect. Install pytest-rsibench with its `inspect` extra."
        )
    sizes = {"cycles": cycles, "budget": budget, "problems": problems, "reveal": reveal}
    division, judge = Division(heldout, seed, "drop", sizes), _Judge()
    splits = {"": task} if test is None else {"train": task, "heldout": test}
    evaluations = {split: _Evaluation(one, scorer) for split, one in splits.items()}
    found = [one for split, some in evaluations.items() for one in judge.add(some, split)]
    found, conflicts = tasks.distinct(found)
    if test is None:
        found = tasks.hold_out(found, heldout, seed)
    notices = {
        "rows-dropped": f"{len(conflicts):,} prompts are left out, since their samples "
        "disagree on the target or the split."
    }
    first, *_ = evaluations.values()
    places = (Path(one.task.dataset.location or "") for one in evaluations.values())
    facts = dict[str, list[str]](), notices if conflicts else {}, digest_of(found)
    title = name or f"{first.name}:{name_of(first.scorer)}"
    return build(
        title,
        found,
        judge.score,
        division,
        facts,
        [p for p in places if p.is_file()],
        is_split_here=test is None,
    )


class _Prompted(BaseException):
    """Leaves the solvers at their call to the model. They could catch an ordinary exception."""


class _Evaluation:
    """One Inspect task."""

    def __init__(self, task: Any, scorer: str | None) -> None:
        from inspect_ai import Task

        try:
            made = self.task = task() if callable(task) else task
        except TypeError as error:
            raise InputError(f"{headline(error)}. Call it yourself, and give the Task.") from None
        if not isinstance(made, Task):
            raise InputError(f"{show(task)} is no Inspect task. Give a Task, or its function.")
        self.name = self.task.name
        self.solvers = [*_unrolled(self.task.setup), *_unrolled(self.task.solver)]
        self._refuse_what_needs_more()
        scorers = {name_of(one): one for one in reversed(self.task.scorer or ())}
        if not scorers or (scorer and scorer not in scorers):
            hint = suggest(scorer, scorers) if scorer else "Give it one."
            raise InputError(f"The Inspect task {self.name!r} has no such scorer. {hint}")
        self.scorer = scorers[scorer] if scorer else self.task.scorer[0]

    async def prompt(self, sample: Any) -> object:
        async def generate(state: Any, *args: object, **options: object) -> Any:
            if state.tools:
                raise self._refusal("needs tools")
            raise _Prompted(state.messages)

        try:
            await self._solve(sample, generate)
        except _Prompted as prompted:
            messages = prompted.args[0]
        except InputError:
            raise
        except Exception as error:
            raise self._refusal(
                f"has a solver that fails outside Inspect ({headline(error)})"
            ) from None
        else:
            raise self._refusal("has solvers that never call generate()")
        parts = (
            part for one in messages if not isinstance(one.content, str) for part in one.content
        )
        if any(part.type != "text" for part in parts):
            raise self._refusal("has a prompt that is not all text")
        chat = [{"role": message.role, "content": message.text} for message in messages]
        if self.task.config.system_message:
            chat.insert(0, {"role": "system", "content": self.task.config.system_message})
        return chat[0]["content"] if [one["role"] for one in chat] == ["user"] else chat

    async def score(self, sample: Any, reply: str) -> float:
        state = await self.replied(sample, reply)
        with metered_model_calls():
            score = await self.scorer(state, state.target)
        if score is None:
            raise NoScore("the Inspect task's scorer returned None")
        if isinstance(score.value, dict | list):
            raise self._refusal(f"has a scorer that gave {show(score.value)}, not one value")
        return as_number(score, self.task, self.scorer)

    async def replied(self, sample: Any, reply: str) -> Any:
        """The state that the solvers leave, when the model gives this reply."""
        from inspect_ai.model import ModelOutput

        replies = [reply]

        async def generate(state: Any, *args: object, **options: object) -> Any:
            if not replies:
                raise self._refusal("calls the model more than once")
            state.output = ModelOutput.from_content("system", replies.pop())
            state.messages.append(state.output.message)
            return state

        return await self._solve(sample, generate)

    async def _solve(self, sample: Any, generate: Callable[..., Any]) -> Any:
        from inspect_ai.model import ChatMessageUser, ModelName
        from inspect_ai.scorer import Target
        from inspect_ai.solver import TaskState
        from inspect_ai.util._store import init_subtask_store

        sample = sample.model_copy(deep=True)  # Solvers alter the messages.
        given = sample.input
        state = TaskState(
            model=ModelName("rsibench/system"),
            sample_id=sample.id or 0,
            epoch=1,
            input=given,
            messages=[ChatMessageUser(content=given)]
            if isinstance(given, str)
            else [m.model_copy(deep=True) for m in given],
            target=Target(sample.target),
            choices=sample.choices,
            metadata=sample.metadata,
        )
        init_subtask_store(state.store)  # Solvers and scorers reach it by calling store().
        for solver in self.solvers:
            if not state.completed:
                state = await solver(state, generate)
        return state

    def _refuse_what_needs_more(self) -> None:
        from inspect_ai._util.registry import is_registry_object, registry_params

        samples = self.task.dataset
        if self.task.sandbox or any(one.sandbox or one.files or one.setup for one in samples):
            raise self._refusal("needs a sandbox")
        for solver in self.solvers:
            if (name := name_of(solver)) in _NEED_TOOLS:
                raise self._refusal(f"needs tools, for its solver {name}")
            if name == "self_critique":
                raise self._refusal("calls the model more than once, in self_critique")
            if is_registry_object(solver) and registry_params(solver).get("shuffle"):
                raise self._refusal("shuffles choices in its solver, and not in its dataset")

    def _refusal(self, why: str) -> InputError:
        return InputError(f"The Inspect task {self.name!r} {why}. {_REMEDY}")


class _Judge:
    """Finds a problem's sample again by its prompt, and scores the reply."""

    def __init__(self) -> None:
        self._samples: dict[str, tuple[_Evaluation, Any]] = {}

    def add(self, evaluation: _Evaluation, split: str) -> list[Example]:
        async def prompts() -> list[object]:
            found = [await evaluation.prompt(sample) for sample in samples]
            await evaluation.replied(samples[0], "")  # A second call to the model shows here.
            return found

        samples, found = list(evaluation.task.dataset), []
        with ThreadPoolExecutor(1) as thread:  # A notebook's own thread is running a loop.
            written = thread.submit(asyncio.run, prompts()).result()
        for number, (sample, prompt) in enumerate(zip(samples, written, strict=True), 1):
            key = canonical(prompt)
            self._samples.setdefault(key, (evaluation, sample))
            found.append(Example(key, prompt, sample.target, "", split, None, number))
        return found

    async def score(self, answer: object, expected: object, input: object) -> float:
        if not isinstance(answer, str | int | float):
            raise TypeError(f"An Inspect task takes the reply as text, not {show(answer)}.")
        evaluation, sample = self._samples[canonical(input)]
        try:
            return await evaluation.score(sample, str(answer))
        except NoScore:
            raise
        except Exception as error:
            # Any text is a reply of the right shape, so this must not count against the system.
            raise RuntimeError(
                f"The scorer of {evaluation.name!r} failed: {headline(error)}"
            ) from error


def _unrolled(solver: Any) -> list[Any]:
    steps = getattr(solver, "steps", solver)
    if isinstance(steps, Sequence):
        return [one for step in steps for one in _unrolled(step)]
    return [] if solver is None else [solver]
