"""Makes lm-eval/ with lm-eval 0.4.13 and a mock model. Run it in this folder."""

import shutil

import datasets
import lm_eval
from lm_eval.api.model import LM
from lm_eval.loggers import EvaluationTracker
from lm_eval.tasks import TaskManager


class Mock(LM):
    def __init__(self, knows):
        super().__init__()
        self.knows = knows

    def answer(self, prompt):
        number = int(prompt.split()[-1])
        return str(2 * number if number <= self.knows else 0)

    def generate_until(self, requests):
        return [f"It is {self.answer(one.args[0])}" for one in requests]

    def loglikelihood(self, requests):
        right = [self.answer(one.args[0]) == one.args[1].strip() for one in requests]
        return [(-1.0 if is_right else -5.0, is_right) for is_right in right]

    def loglikelihood_rolling(self, requests):
        raise NotImplementedError


def documents(**_):
    rows = [{"q": f"Twice {n}", "a": str(2 * n), "options": ["0", str(2 * n)]} for n in range(1, 7)]
    return {"test": datasets.Dataset.from_list(rows)}


def wrong(doc, results):
    return {"wrong": float(results[0] != f"It is {doc['a']}")}


def metric(name, aggregation="mean", higher=True):
    return {"metric": name, "aggregation": aggregation, "higher_is_better": higher}


COMMON = {
    "custom_dataset": documents,
    "test_split": "test",
    "doc_to_text": "q",
    "doc_to_target": "a",
}
WRITTEN = {**COMMON, "output_type": "generate_until", "generation_kwargs": {"until": ["\n"]}}
FIRST = {"function": "take_first"}
NUMBER = {"function": "regex", "regex_pattern": r"(\d+)"}
TASKS = {
    "twice_written": {
        **WRITTEN,
        "metric_list": [metric("exact_match")],
        "filter_list": [
            {"name": "whole", "filter": [FIRST]},
            {"name": "number", "filter": [NUMBER, FIRST]},
        ],
    },
    "twice_chosen": {
        **COMMON,
        "output_type": "multiple_choice",
        "doc_to_choice": "options",
        "doc_to_target": 1,
        "metric_list": [metric("acc"), metric("acc_norm"), metric("f1", "f1")],
    },
    "twice_wrong": {
        **WRITTEN,
        "process_results": wrong,
        "metric_list": [metric("wrong", higher=False)],
    },
}


def make(name, knows, tasks):
    tracker = EvaluationTracker(output_path=f"lm-eval/{name}")
    results = lm_eval.simple_evaluate(
        Mock(knows),
        tasks=[{"task": task, **TASKS[task]} for task in tasks],
        task_manager=TaskManager(include_defaults=False),
        evaluation_tracker=tracker,
        bootstrap_iters=0,
        torch_random_seed=None,
    )
    tracker.general_config_tracker.model_name_sanitized = "mock"
    samples = results.pop("samples")
    for about_this_machine in ("pretty_env_info", "git_hash", "upper_git_hash"):
        results.pop(about_this_machine, None)
    tracker.save_results_aggregated(results, samples)
    for task in tasks:
        tracker.save_results_samples(task, samples[task])


shutil.rmtree("lm-eval", ignore_errors=True)
make("before", 2, ["twice_written"])
make("after", 5, ["twice_written"])
make("mixed", 5, ["twice_chosen", "twice_wrong"])
