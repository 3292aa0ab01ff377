"""Runs an Inspect task's scorer under this run's rules, and turns its score into a number."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from pytest_rsibench.common.failures import NoScore
from pytest_rsibench.contract import spend
from pytest_rsibench.contract.errors import InputError, show

_USUAL_LABELS = ("C", "I", "P", "N")
_USUAL_WORDS = ("yes", "no", "true", "false")


@contextmanager
def metered_model_calls() -> Iterator[None]:
    """Declare what a grader spends in the block, and leave its retries to the job.

    Inspect would try an unavailable model for ever, past `--rsi-retry-for`.
    """
    from inspect_ai.model import GenerateConfig
    from inspect_ai.model._generate_config import set_active_generate_config
    from inspect_ai.model._model import init_sample_model_usage, sample_model_usage

    # Both settings are context variables, so scores that overlap each have their own.
    set_active_generate_config(GenerateConfig(max_retries=0))
    init_sample_model_usage()
    try:
        yield
    finally:
        for usage in sample_model_usage().values():
            spend(tokens=usage.total_tokens, usd=usage.total_cost)


def as_number(score: Any, task: Any, scorer: Any) -> float:
    """A score's value, by the task's own metric if that says what its labels are worth."""
    from inspect_ai.scorer import SampleScore, value_to_float

    value = score.value
    if isinstance(value, float) and math.isnan(value):
        raise NoScore(f"the Inspect task's scorer left it unscored ({score.reason or 'no reason'})")
    metrics = _metrics(task, scorer)
    own = [metric for metric in metrics if _has_own_labels(metric)]
    if not own and _is_usual(value):
        return float(value_to_float()(value))
    own += [metric for metric in metrics if not _is_inspects(metric)]
    if not own:
        raise InputError(
            f"The Inspect task {task.name!r} has a scorer that gave {show(value)}, and no metric "
            "that says what this is worth. Give it accuracy(to_float=value_to_float(correct=...))."
        )
    return float(own[0]([SampleScore(score=score)]))


def name_of(thing: Any) -> str:
    """The name of a solver, a scorer or a metric, without its package."""
    return _registered_name(thing).rpartition("/")[2]


def _registered_name(thing: Any) -> str:
    from inspect_ai._util.registry import is_registry_object, registry_info

    if is_registry_object(thing):
        return str(registry_info(thing).name)
    return str(getattr(thing, "__name__", ""))


def _metrics(task: Any, scorer: Any) -> list[Any]:
    from inspect_ai._util.registry import is_registry_object
    from inspect_ai.scorer._scorer import scorer_metrics

    metrics = task.metrics or (scorer_metrics(scorer) if is_registry_object(scorer) else [])
    return [metric for metric in metrics if callable(metric)]


def _is_inspects(metric: Any) -> bool:
    return _registered_name(metric).startswith("inspect_ai/")


def _has_own_labels(metric: Any) -> bool:
    from inspect_ai._util.registry import registry_params

    return name_of(metric) in ("accuracy", "mean") and "to_float" in registry_params(metric)


def _is_usual(value: object) -> bool:
    """Whether Inspect knows what the value is worth. It counts any other as 0."""
    if not isinstance(value, str) or value in _USUAL_LABELS or value.lower() in _USUAL_WORDS:
        return True
    with suppress(ValueError):
        return math.isfinite(float(value))
    return False
