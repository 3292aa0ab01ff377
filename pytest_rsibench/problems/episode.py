"""One episode of a task's environment, played in a job. It counts the return itself."""

import math
import re
import traceback
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, cast

from pytest_rsibench.common.failures import Unmeasurable, headline
from pytest_rsibench.common.outages import outage_behind
from pytest_rsibench.contract.errors import InputError, show
from pytest_rsibench.plan.references import parameters_of
from pytest_rsibench.plan.seeding import reseed
from pytest_rsibench.problems.drawing import SHAPE_ERRORS, DrawnProblem, suites_fault

Step = tuple[Any, float, bool, bool, Any]
"""As Gymnasium has it: observation, reward, terminated, truncated and info."""

_NOT_FINITE = re.compile(r"\b(?:nan|inf)\b")


class BadAction(Exception):
    """The environment raised an error that a malformed action can cause."""


class Episode:
    """Starting one, and each step, raise Outage if the environment needs a service that is down."""

    def __init__(self, problem: DrawnProblem, retry_on: Collection[str] = ()) -> None:
        self._task, self._retry_on = cast(Any, problem.task), retry_on
        self.seed: int = problem.expected["start"]
        self._steps, self._total = 0, 0.0
        self.is_over = False
        self.total: float | None = None
        """The return, once it has been played to its end. Stopping early could dodge a penalty."""
        with self._calling("reset"):
            reseed(self.seed)  # An environment that takes no seed uses the global generators.
            self.environment = self._task._make_environment()
        try:
            with self._calling("reset"):
                parameters = parameters_of(self.environment.reset) or ()
                seeded = any(
                    one.name == "seed" or one.kind == one.VAR_KEYWORD for one in parameters
                )
                first = self.environment.reset(**{"seed": self.seed} if seeded else {})
        except Exception:
            self.abandon()
            raise
        has_info = isinstance(first, tuple) and len(first) == 2 and isinstance(first[1], dict)
        self.first: tuple[Any, Any] = first if has_info else (first, {})

    def step(self, action: object) -> Step:
        with self._calling("step"):
            try:
                result = self.environment.step(action)
            except SHAPE_ERRORS as error:
                if self._is_its_own(error, action) or outage_behind(error, self._retry_on):
                    raise
                frame = traceback.extract_tb(error.__traceback__)[-1]
                rejection = f"{headline(error)} ({Path(frame.filename).name}, line {frame.lineno})"
            else:
                step = self._parsed(result)
                if math.isfinite(step[1]):
                    return self._count(step)
                if not _NOT_FINITE.search(repr(action)):
                    raise InputError(
                        f"step() of task {self._task.name!r} returned the reward {step[1]}. "
                        "Rewards must be finite numbers."
                    )
                rejection = f"it gave the reward {step[1]}"
        self.close()  # It may be half way through the step.
        raise BadAction(f"The environment rejected the action {show(action)}: {rejection}")

    def close(self) -> None:
        if not self.is_over:
            self.is_over = True
            with suites_fault(f"close() of task {self._task.name!r}"):
                getattr(self.environment, "close", lambda: None)()

    def abandon(self) -> None:
        """Close it after a failure, which an error in closing must not hide."""
        with suppress(Unmeasurable):
            self.close()

    @contextmanager
    def _calling(self, method: str) -> Iterator[None]:
        with suites_fault(f"{method}() of task {self._task.name!r}"):
            try:
                yield
            except Exception as error:
                outage = outage_behind(error, self._retry_on)
                if outage is None or isinstance(error, Unmeasurable):
                    raise
                raise outage from None

    def _is_its_own(self, error: Exception, action: object) -> bool:
        """Whether the environment lacks an attribute of its own that the action did not name."""
        return (
            isinstance(error, AttributeError)
            and error.obj is getattr(self.environment, "unwrapped", self.environment)
            and str(action) not in str(error.name)
        )

    def _parsed(self, result: Any) -> Step:
        match result:
            case (observation, reward, terminated, truncated, info):
                pass
            case (observation, reward, terminated, *rest) if len(rest) < 2:  # The older Gym's form.
                truncated, info = False, rest[0] if rest else {}
            case _:
                raise InputError(
                    f"step() of task {self._task.name!r} returned {show(result)}. It must return "
                    "(observation, reward, terminated, truncated, info)."
                )
        return observation, float(reward), bool(terminated), bool(truncated), info

    def _count(self, step: Step) -> Step:
        observation, reward, terminated, truncated, info = step
        self._steps, self._total = self._steps + 1, self._total + reward
        truncated = truncated or self._steps >= self._task._max_steps
        if terminated or truncated:
            self.total = self._total
            self.close()
        return observation, reward, terminated, truncated, info
