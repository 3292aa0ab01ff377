"""GEPA, the reflective prompt optimizer, as a system, and its independent-sampling control.

The tasks can shift without notice, so scores are not kept between cycles. Each cycle is one
`gepa.optimize` on that cycle's problems. It starts from the previous cycle's prompts, and scores
them again.
"""

import random
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any

from pytest_rsibench.adapters._models import Model, chat_model
from pytest_rsibench.adapters._replies import Messages, ModelError, is_chat, text_of
from pytest_rsibench.common import concurrency
from pytest_rsibench.common.notices import notify
from pytest_rsibench.common.outages import outage_behind
from pytest_rsibench.contract import BudgetExhausted, Practice, Problem
from pytest_rsibench.contract.errors import InputError, show
from pytest_rsibench.contract.system import REVEALING

try:
    from gepa.api import optimize
    from gepa.core.adapter import EvaluationBatch
    from gepa.core.state import GEPAState, ValsetEvaluation
    from gepa.strategies.instruction_proposal import InstructionProposalSignature
    from gepa.strategies.proposal_sampling import ProposalTask
except ModuleNotFoundError as error:
    raise InputError(
        f"The GEPA adapter needs the gepa package, but there is no module {error.name!r}. "
        "Install pytest-rsibench with its `gepa` extra."
    ) from error

__all__ = ["Gepa", "IndependentSampling"]

_COMPONENT = "prompt"
_MINIBATCH = 3


class Gepa:
    """Improves the `prompt` that `model` is given before each problem's input.

    `model` is a function from text to text, or an OpenAI-compatible base address, which takes
    `name`, `api_key` and `options`, the further fields of each request. `reflector` writes the new
    prompts, and is `model` unless it is given.
    `parse` turns a reply into an answer; if it raises `ValueError`, the answer is `None`. With
    `reveal`, the reflector also sees the expected answers that were missed, at one unit each.
    """

    _practice_solves = "per unit"

    def __init__(
        self,
        model: Model,
        prompt: str,
        *,
        name: str = "",
        api_key: str | None = None,
        options: Mapping[str, Any] | None = None,
        reflector: Model | None = None,
        reflector_name: str = "",
        reflector_api_key: str | None = None,
        reflector_options: Mapping[str, Any] | None = None,
        parse: Callable[[str], Any] = str.strip,
        reveal: bool = False,
    ) -> None:
        if not isinstance(prompt, str):
            raise InputError(f"The prompt is {show(prompt)}. Pass the first prompt, as text.")
        if reflector is None:
            reflector = model
            reflector_name, reflector_api_key = reflector_name or name, reflector_api_key or api_key
            reflector_options = options if reflector_options is None else reflector_options
        self._model = chat_model(model, name=name, api_key=api_key, options=options)
        self._reflector = chat_model(
            reflector, name=reflector_name, api_key=reflector_api_key, options=reflector_options
        )
        self._parse, self._reveal = parse, reveal
        self._first = self._prompt = prompt
        self._front: list[str] = []

    def modify(self, practice: Practice) -> None:
        search = _Search(self, practice)
        try:
            with suppress(BudgetExhausted):
                search.run()
        finally:
            usage = self._reflector.take()
        usage.check("reflector")
        if usage.calls and not search.edited:
            notify("no-edit")

    def solve(self, problem: Problem) -> Any:
        return self._answer(self._model(_messages(self._prompt, problem)))

    def get_state(self) -> dict[str, Any]:
        return {"prompt": self._prompt, "front": list(self._front)}

    def set_state(self, state: Mapping[str, Any]) -> None:
        self._prompt, self._front = state["prompt"], list(state["front"])

    def _answer(self, reply: str) -> Any:
        try:
            return self._parse(reply)
        except ValueError:
            return None

    def _keep(self, best: str, front: list[str]) -> None:
        self._prompt, self._front = best, front

    def _sampling(self) -> "_FromFirstPrompt | None":
        return None


class IndependentSampling(Gepa):
    """The control for `Gepa`, with the same arguments: no prompt builds on another.

    Every new prompt is written from the first one, and the best on validation is kept.
    """

    def _keep(self, best: str, front: list[str]) -> None:
        # The front only supplies parents, so scoring it again would waste this arm's budget.
        super()._keep(best, [])

    def _sampling(self) -> "_FromFirstPrompt":
        return _FromFirstPrompt(self._first)


@dataclass(frozen=True)
class _FromFirstPrompt:
    """A sampling strategy of GEPA's whose parent is always the same."""

    prompt: str

    def sample_tasks(
        self, state: Any, candidate_selector: Any, batch_sampler: Any, trainset: Any
    ) -> list[Any]:
        ids = batch_sampler.next_minibatch_ids(trainset, state)
        return [ProposalTask(0, {_COMPONENT: self.prompt}, ids, trainset.fetch(ids))]


@dataclass(frozen=True)
class _Attempt:
    problem: Problem
    reply: str
    score: float
    feedback: str


class _Search:
    """One cycle. To GEPA it is the adapter, the stop callback and the logger."""

    propose_new_texts = None

    def __init__(self, system: Gepa, practice: Practice) -> None:
        self._system, self._practice = system, practice
        problems, budget = list(practice.problems), practice.remaining
        size = max(1, min(len(problems) // 2, budget // 5))
        self._validation, self._training = problems[:size], problems[size:] or problems
        self._minibatch = min(_MINIBATCH, len(self._training))
        self._unscored = system._front[: budget // 4 // size]
        self._expected: dict[int, Any] = {}
        self._swallowed: Exception | None = None
        """An error that GEPA only logged. It is raised again before the next call or iteration."""
        self._parent = system._prompt
        self.edited = False
        """Whether any reflection gave a prompt other than its parent."""
        least = size * (2 + len(self._unscored)) + self._minibatch * (2 + system._reveal)
        if budget < least:
            raise InputError(
                f"A budget of {budget} is too small for GEPA to try one new prompt in a cycle, "
                f"which takes {least} units here. Raise --rsi-budget."
            )

    def run(self) -> None:
        hooks: Any = self
        optimize(
            seed_candidate={_COMPONENT: self._system._prompt},
            trainset=self._training,
            valset=self._validation,
            adapter=hooks,
            reflection_lm=self._reflect,
            reflection_minibatch_size=self._minibatch,
            sampling_strategy=self._system._sampling(),
            stop_callbacks=hooks,
            logger=hooks,
            seed=random.getrandbits(32),
        )

    def __call__(self, state: GEPAState[Any, Any]) -> bool:
        """Before each iteration: bring the system's state up to date, and say whether to stop."""
        if self._swallowed is not None:
            raise self._swallowed
        while self._unscored:
            self._enter(self._unscored.pop(0), state)
        self._system._keep(*_leaders(state))
        return not self._practice.remaining

    def log(self, message: str) -> None:
        print(message)

    def evaluate(
        self, batch: Sequence[Problem], candidate: Mapping[str, str], capture_traces: bool = False
    ) -> EvaluationBatch[_Attempt, str]:
        # No reply is paid for that could not be scored.
        affordable = batch[: self._practice.remaining]
        requests = [_messages(candidate[_COMPONENT], problem) for problem in affordable]
        with closing(_replies(self._system._model.in_training, requests)) as replies:
            # Scoring stays in order, so the figures are the same at any concurrency.
            attempts = list(map(self._attempt, affordable, replies))
        if len(attempts) < len(batch):
            raise BudgetExhausted("The cycle's budget is used up.")
        return EvaluationBatch(
            outputs=[attempt.reply for attempt in attempts],
            scores=[attempt.score for attempt in attempts],
            trajectories=attempts if capture_traces else None,
        )

    def make_reflective_dataset(
        self, candidate: Mapping[str, str], eval_batch: Any, components_to_update: Sequence[str]
    ) -> dict[str, list[dict[str, str]]]:
        self._parent = candidate[_COMPONENT]
        try:
            return {_COMPONENT: [self._example(attempt) for attempt in eval_batch.trajectories]}
        except Exception as error:
            self._swallowed = error
            raise

    def _example(self, attempt: _Attempt) -> dict[str, str]:
        problem, feedback = attempt.problem, f"The score is {attempt.score:.3g} out of 1."
        if attempt.feedback:
            feedback += f" {attempt.feedback}"
        is_revealed = attempt.feedback.startswith(REVEALING)
        if self._system._reveal and attempt.score < 1 and not is_revealed:
            if id(problem) not in self._expected:
                self._expected[id(problem)] = self._practice.expected(problem)
            feedback += f" {REVEALING} {self._expected[id(problem)]}"
        return {"Input": _as_text(problem), "Response": attempt.reply, "Feedback": feedback}

    def _attempt(self, problem: Problem, reply: str) -> _Attempt:
        return _Attempt(
            problem, reply, *self._practice.feedback(problem, self._system._answer(reply))
        )

    def _reflect(self, prompt: Any) -> str:
        if self._swallowed is not None:
            raise self._swallowed
        if not self._practice.remaining:
            raise BudgetExhausted("The cycle's budget is used up.")
        try:
            reply = self._system._reflector.in_training(prompt)
        except Exception as error:
            if outage_behind(error):
                self._swallowed = error
            raise
        new = InstructionProposalSignature.output_extractor(reply.strip())["new_instruction"]
        if not new:
            # GEPA would spend budget on trying the empty prompt. After an error it moves on.
            raise ModelError("The reflector's reply has no prompt in it.")
        self.edited |= new != self._parent.strip()
        return reply

    def _enter(self, prompt: str, state: GEPAState[Any, Any]) -> None:
        """Add a prompt of the last cycle's front to GEPA's candidates, with new scores."""
        candidate = {_COMPONENT: prompt}
        scored = self.evaluate(self._validation, candidate)
        state.increment_evals(len(scored.scores))
        evaluation = ValsetEvaluation(
            dict(enumerate(scored.outputs)), dict(enumerate(scored.scores))
        )
        state.update_state_with_new_program([0], candidate, evaluation, None, state.total_num_evals)


def _messages(prompt: str, problem: Problem) -> Messages:
    given = problem.input
    chat = list(given) if is_chat(given) else [{"role": "user", "content": str(given)}]
    if chat[0]["role"] == "system":
        # Many chat templates take only one system message.
        prompt = f"{prompt}\n\n{text_of(chat.pop(0).get('content'))}"
    return [{"role": "system", "content": prompt}, *chat]


def _as_text(problem: Problem) -> str:
    """The input as the reflector sees it."""
    given = problem.input
    if not is_chat(given):
        return str(given)
    return "\n".join(f"{each['role']}: {text_of(each.get('content'))}" for each in given)


def _replies(
    ask: Callable[[Messages], str], requests: Sequence[Messages]
) -> Generator[str, None, None]:
    """The replies in order, with as many calls in flight as --rsi-concurrency allows."""
    if (width := concurrency.allowed()) == 1:
        yield from map(ask, requests)
        return
    # After an error, `map` drops the calls that have not begun. The pool waits for those in flight,
    # which have tokens to declare.
    with ThreadPoolExecutor(width) as pool:
        yield from pool.map(ask, requests)


def _leaders(state: GEPAState[Any, Any]) -> tuple[str, list[str]]:
    """The best prompt, and those that beat it on some problem, best first. The older wins a tie."""
    prompts = [candidate[_COMPONENT] for candidate in state.program_candidates]
    means = state.program_full_scores_val_set
    best, *others = sorted(range(len(prompts)), key=lambda index: -means[index])
    wins = [
        winners for winners in state.program_at_pareto_front_valset.values() if best not in winners
    ]
    front = [prompts[index] for index in others if any(index in winners for winners in wins)]
    return prompts[best], [prompt for prompt in dict.fromkeys(front) if prompt != prompts[best]]
