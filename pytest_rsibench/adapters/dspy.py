"""A DSPy program and its optimizer as a system, and a control that never builds on a compile.

It runs in the system's process. Each cycle is one `compile` on that cycle's problems.

DSPy's optimizers catch every `Exception` from the program and the metric, and go on calling the
model. So a callback watches each model call. It declares the cost, and once the budget is gone or
the service is unavailable it unwinds the optimizer with an error that is not an `Exception`.
"""

import copy
import inspect
import os
import tempfile
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pytest_rsibench.common.concurrency import allowed
from pytest_rsibench.common.outages import outage_behind
from pytest_rsibench.contract import Practice, Problem
from pytest_rsibench.contract.errors import InputError, show, suggest
from pytest_rsibench.contract.spending import spend
from pytest_rsibench.contract.system import REVEALING, Feedback

# Without this, DSPy and LiteLLM download a price list in every process.
os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")

try:
    # DSPy imports these on first use. Imported here, they are loaded once for all the processes.
    import dspy.clients.execution
    from dspy import BaseLM, BootstrapFewShot, BootstrapFewShotWithRandomSearch, Example, Module
    from dspy.utils.callback import BaseCallback
except ModuleNotFoundError as error:
    raise InputError(
        f"The DSPy adapter needs the dspy package, 3.5 or later, but there is no module "
        f"{error.name!r}. Install pytest-rsibench with its `dspy` extra."
    ) from error

__all__ = ["Dspy", "FromScratch"]

State = dict[str, dict[str, Any]]
"""The parts `instructions` and `demos`, each by predictor."""

_HISTORY = 1000
"""Calls that DSPy remembers for each model. A call's cost is read from there as it returns."""

_RUNS_PER_UNIT = 2
"""A cycle may run the program this many times for each unit of its budget, scored or not."""


class Dspy:
    """Compiles `program` again in every cycle, starting from what the last cycle made.

    `optimizer` takes the metric and returns a DSPy optimizer, as `dspy.BootstrapFewShot` itself
    does. `lm` is the model, if not the one given to `dspy.configure`. `output` names the field of
    the prediction that is the answer. With `reveal`, training examples carry their expected
    answers, at one unit each. `compile_args` are further arguments for `compile`.
    """

    _practice_solves = "per unit"

    def __init__(
        self,
        program: Any,
        optimizer: Callable[[Callable[..., Any]], Any],
        *,
        lm: Any = None,
        output: str | None = None,
        reveal: bool = False,
        compile_args: Mapping[str, Any] | None = None,
    ) -> None:
        if not isinstance(program, Module) or not program.predictors():
            raise InputError(
                f"The program is {show(program)}. Pass an instance of dspy.Module that has a "
                "predictor, such as dspy.Predict('question -> answer')."
            )
        if not callable(optimizer):
            raise InputError(
                f"The optimizer is {show(optimizer)}. Pass a function that makes one from the "
                "metric, such as `lambda metric: dspy.BootstrapFewShot(metric)`."
            )
        if lm is not None and not isinstance(lm, BaseLM):
            raise InputError(f"lm is of type {type(lm).__name__}. Pass a dspy.LM.")
        # The cache is shared on disk, so every seed, arm and run would get the same replies. It is
        # turned off as a whole because optimizers bring models of their own.
        dspy.configure_cache(enable_disk_cache=False, enable_memory_cache=False)
        self._first, self._optimizer, self._lm = program.deepcopy(), optimizer, lm
        self._input_names = _input_names(program)
        self._output = output or list(program.predictors()[-1].signature.output_fields)[-1]
        self._reveal, self._compile_args = reveal, dict(compile_args or {})
        self.set_state(_state_of(program))

    def modify(self, practice: Practice) -> None:
        self.set_state(_Compilation(self, practice).run(self._start()))

    def solve(self, problem: Problem) -> Any:
        # DSPy's context is per thread, and each call has its own watcher, so calls may overlap.
        with _Watcher().watching(self._lm):
            return self._answer(self._program(**self._inputs(problem)))

    def get_state(self) -> State:
        return self._state

    def set_state(self, state: Mapping[str, Any]) -> None:
        self._state = dict(state)
        self._program = self._build(state)

    def _start(self) -> Mapping[str, Any]:
        """The state that this cycle's compile starts from."""
        return self._state

    def _build(self, state: Mapping[str, Any]) -> Any:
        program = self._first.deepcopy()
        program._compiled = False  # Optimizers refuse a student that has been compiled.
        for name, predictor in program.named_predictors():
            predictor.signature = predictor.signature.load_state(state["instructions"][name])
            predictor.demos = [Example(demo) for demo in copy.deepcopy(state["demos"][name])]
        return program

    def _inputs(self, problem: Problem) -> dict[str, Any]:
        given, names = problem.input, self._input_names
        if isinstance(given, Mapping) and (len(names) != 1 or names[0] in given):
            return dict(given)
        if not names:
            raise InputError(f"The program takes no input, but the problem has {show(given)}.")
        if len(names) > 1:
            raise InputError(
                f"The program takes {', '.join(names)}, but the problem's input is {show(given)}. "
                "Have the suite give a dict with those keys."
            )
        return {names[0]: given}

    def _answer(self, prediction: Any) -> Any:
        if not isinstance(prediction, Example):
            return prediction
        if self._output not in prediction:
            raise InputError(
                f"The program's prediction has no field {self._output!r}. Name the answer's field "
                f"with output=. {suggest(self._output, prediction.keys())}"
            )
        answer = prediction[self._output]
        # An answer must be plain data, and a typed field may hold a Pydantic model.
        return answer.model_dump() if hasattr(answer, "model_dump") else answer


class FromScratch(Dspy):
    """The control for `Dspy`, with the same arguments: each cycle compiles the first program."""

    def _start(self) -> Mapping[str, Any]:
        return _state_of(self._first)


def _input_names(program: Any) -> list[str]:
    """The parameters that `forward` requires, or else the first predictor's input fields."""
    # Read from the class, since DSPy warns of any access to an instance's `forward`.
    _, *parameters = inspect.signature(type(program).forward).parameters.values()
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    required = [p.name for p in named if p.default is p.empty]
    return required or list(program.predictors()[0].signature.input_fields)


def _use_new_log_folder(optimizer: Any, cycle: int) -> None:
    """GEPA resumes from any log that it finds, even one of another cycle, seed or arm."""
    folder = getattr(optimizer, "log_dir", None)
    if folder:
        Path(folder).mkdir(parents=True, exist_ok=True)
        optimizer.log_dir = tempfile.mkdtemp(prefix=f"cycle-{cycle}-", dir=folder)


def _state_of(program: Any) -> State:
    """The program's state. DSPy's own `dump_state` would add each model's address and headers."""
    predictors = program.named_predictors()
    return {
        "instructions": {name: each.signature.dump_state() for name, each in predictors},
        "demos": {name: [dict(demo.items()) for demo in each.demos] for name, each in predictors},
    }


class _OptimizerStopped(BaseException):
    """Unwinds DSPy, in whichever of its threads calls next."""


class _Watcher(BaseCallback):  # type: ignore[misc]
    """Sees the model calls of one `solve` or one compile, in all of DSPy's threads."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._in_flight: dict[object, Any] = {}
        self._stopped = False
        self._error: BaseException | None = None
        self._calls: Counter[str] = Counter()
        self._failures: dict[str, list[BaseException]] = {}

    def __deepcopy__(self, memo: object) -> "_Watcher":
        return self

    @contextmanager
    def watching(self, lm: Any) -> Iterator[None]:
        """Run DSPy under this watcher. On leaving, raise the error that stopped it, if one did."""
        try:
            with dspy.context(
                lm=lm or dspy.settings.lm,
                callbacks=[*dspy.settings.callbacks, self],
                num_threads=allowed(),
                trace=[],
                disable_history=False,
                max_history_size=_HISTORY,
            ):
                yield
        except _OptimizerStopped:
            pass
        except Exception:
            # After a stop, DSPy's own error only says that it was cancelled.
            if not self._stopped:
                raise
        finally:
            # DSPy does not wait for its threads, and their calls are yet to be declared.
            with self._changed:
                self._stopped = True
                self._changed.wait_for(lambda: not self._in_flight)
        if self._error is not None:
            raise self._error

    def on_lm_start(self, call_id: str, instance: Any, inputs: object) -> None:
        with self._changed:
            self._begin(call_id, instance)
            self._calls[instance.model] += 1

    def on_lm_end(self, call_id: str, outputs: Any, exception: BaseException | None = None) -> None:
        lm = self._in_flight[call_id]
        try:
            if exception is None:
                _declare_cost(lm, outputs)
            elif outage_behind(exception):
                self._stop(exception)
            else:
                self._failures.setdefault(lm.model, []).append(exception)
        except Exception as error:
            self._stop(error)  # DSPy would only log it.
        finally:
            self._end(call_id)

    def _begin(self, call: object, lm: Any = None) -> None:
        with self._changed:
            if self._stopped:
                raise _OptimizerStopped
            self._in_flight[call] = lm

    def _end(self, call: object) -> None:
        with self._changed:
            del self._in_flight[call]
            self._changed.notify_all()

    def _stop(self, error: BaseException) -> None:
        with self._changed:
            self._stopped = True
            if self._error is None:
                self._error = error


def _declare_cost(lm: Any, outputs: Any) -> None:
    # Other threads add to the history too, so the last entry need not be this call's.
    for entry in reversed(list(lm.history)):
        if outputs is entry.get("response") or outputs is entry.get("outputs"):
            if usage := entry.get("usage"):
                parts = usage.get("prompt_tokens", 0) + usage.get("completion_tokens", 0)
                spend(tokens=usage.get("total_tokens", parts), usd=entry.get("cost"))
            return


class _Compilation(_Watcher):
    """One cycle. It gives the optimizer its examples and metric, and holds it to the budget."""

    def __init__(self, system: Dspy, practice: Practice) -> None:
        super().__init__()
        self._system, self._practice = system, practice
        self._problems = list(practice.problems)
        self._budget = self._left = practice.remaining
        self._scores: dict[int, tuple[Any, Feedback]] = {}
        """Each prediction with its feedback, by its id.

        Keeping the prediction keeps its id unique.
        """
        self._validation: list[int] = []
        self._validating: dict[str, Any] = {}
        self._best: tuple[float, State] | None = None
        self._crash: BaseException | None = None
        self._input_fields: set[frozenset[str]] = set()
        self._runs = 0

    def run(self, start: Mapping[str, Any]) -> State:
        student, compiled = self._system._build(start), None
        with self.watching(self._system._lm):
            # A function, since a deep copy of the optimizer must still reach this object.
            optimizer = self._system._optimizer(lambda *args, **named: self._metric(*args, **named))
            _use_new_log_folder(optimizer, self._practice.cycle)
            compiled = optimizer.compile(student, **self._arguments(optimizer, start))
        self._raise_hidden_failure()
        if compiled is None:
            return self._best_so_far()
        state = _state_of(compiled)
        if state["demos"].keys() != start["demos"].keys():
            raise InputError(
                f"{type(optimizer).__name__} returned a program with other predictors. Use an "
                "optimizer that changes only instructions and demos, which are all that is kept."
            )
        return state

    def _arguments(self, optimizer: Any, start: Mapping[str, Any]) -> dict[str, Any]:
        if not callable(getattr(optimizer, "compile", None)):
            raise InputError(
                f"The optimizer function returned {show(optimizer)}, not an optimizer."
            )
        numbers, reveal = list(range(len(self._problems))), self._system._reveal
        arguments: dict[str, Any] = {}
        if "valset" in inspect.signature(optimizer.compile).parameters:
            size = max(1, min(len(numbers) // 2, self._budget // 5))
            self._validation, numbers = numbers[:size], numbers[size:] or numbers
            arguments["valset"] = [self._example(number, False) for number in self._validation]
            most = self._budget // 3 if reveal else len(numbers)
        else:
            # Such an optimizer has nothing to show until it ends, so one pass must fit the budget.
            most = self._budget // 2 if reveal else self._budget
        arguments["trainset"] = [self._example(n, reveal) for n in numbers[: max(1, most)]]
        # These two drop the student's demos. Only a compiled teacher carries them forward.
        bootstraps = isinstance(optimizer, BootstrapFewShot | BootstrapFewShotWithRandomSearch)
        if bootstraps and any(start["demos"].values()):
            arguments["teacher"] = self._system._build(start)
            arguments["teacher"]._compiled = True
        return arguments | self._system._compile_args

    def _example(self, number: int, labelled: bool) -> Any:
        problem = self._problems[number]
        inputs, label = self._system._inputs(problem), {}
        self._input_fields.add(frozenset(inputs))
        if labelled:
            self._left -= 1
            label[self._system._output] = self._practice.expected(problem)
        # DSPy leaves fields that start with `dspy_` out of prompts and of `items()`.
        return Example({**inputs, **label, "dspy_problem": number}).with_inputs(*inputs)

    def _metric(
        self,
        example: Any,
        prediction: Any,
        trace: object = None,
        pred_name: str | None = None,
        pred_trace: object = None,
    ) -> Any:
        if pred_name is None:
            return self._score(example, prediction).score
        # GEPA is asking for feedback on a prediction that it has already paid to score.
        known = self._scores.get(id(prediction))
        score, text = known[1] if known else self._score(example, prediction)
        feedback = f"The score is {score:.3g} out of 1. {text}".rstrip()
        is_labelled = self._system._reveal and self._system._output in example
        if is_labelled and not text.startswith(REVEALING):
            feedback += f" {REVEALING} {example[self._system._output]}"
        return dspy.Prediction(score=score, feedback=feedback)

    def _score(self, example: Any, prediction: Any) -> Feedback:
        with self._changed:
            call = object()
            self._begin(call)
            self._left -= 1
        try:
            # Some optimizers stand None or an empty prediction in for a program that crashed.
            crashed = isinstance(prediction, Example) and not prediction.keys()
            answer = None if crashed else self._system._answer(prediction)
            feedback = self._practice.feedback(self._problems[example["dspy_problem"]], answer)
        except Exception as error:
            self._stop(error)
            raise _OptimizerStopped from None
        finally:
            self._end(call)
        self._scores[id(prediction)] = prediction, feedback
        return feedback

    def _begin(self, call: object, lm: Any = None) -> None:
        with self._changed:
            # This also refuses to pay for a reply that could not be scored.
            self._stopped |= self._left <= 0
            super()._begin(call, lm)

    def on_evaluate_start(self, call_id: str, instance: Any, inputs: Mapping[str, Any]) -> None:
        examples = inputs.get("devset") or instance.devset
        if [example.get("dspy_problem") for example in examples] == self._validation:
            self._validating[call_id] = inputs["program"]

    def on_evaluate_end(
        self, call_id: str, outputs: Any, exception: BaseException | None = None
    ) -> None:
        program = self._validating.pop(call_id, None)
        if program is None or exception is not None:
            return
        with self._changed:
            if self._best is None or outputs.score > self._best[0]:
                self._best = outputs.score, _state_of(program)

    def on_module_start(self, call_id: str, instance: Any, inputs: Mapping[str, Any]) -> None:
        # A run that crashes never reaches the metric, so the budget alone would not end a search.
        outermost = not dspy.settings.caller_modules
        if outermost and frozenset(inputs.get("kwargs", ())) in self._input_fields:
            with self._changed:
                self._runs += 1
                self._stopped |= self._runs > _RUNS_PER_UNIT * self._budget

    def on_adapter_parse_end(
        self, call_id: str, outputs: Any, exception: BaseException | None = None
    ) -> None:
        self.on_module_end(call_id, outputs, exception)  # GEPA catches these inside the module.

    def on_module_end(
        self, call_id: str, outputs: Any, exception: BaseException | None = None
    ) -> None:
        if isinstance(exception, Exception):
            self._crash = exception

    def _best_so_far(self) -> State:
        if self._best is None:
            raise InputError(
                f"The budget of {self._budget} ran out before the optimizer had finished or "
                "validated a program. Raise --rsi-budget, or give the optimizer less to do."
            )
        return self._best[1]

    def _raise_hidden_failure(self) -> None:
        """DSPy logs errors and goes on, which would look like a system that does not improve."""
        for model, errors in self._failures.items():
            if 2 * len(errors) > self._calls[model]:
                raise RuntimeError(
                    f"{len(errors)} of this cycle's {self._calls[model]} calls to {model} failed. "
                    f"The last error was {errors[-1]!r}"
                ) from errors[-1]
        if self._crash is not None and not self._scores:
            raise RuntimeError(
                f"The program failed on every example. The last error was {self._crash!r}"
            ) from self._crash
