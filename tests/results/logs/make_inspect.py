"""Makes inspect/ with Inspect 0.3.299 and its mock model. Run it in this folder."""

import os
import shutil
import tempfile
from pathlib import Path

from inspect_ai import Epochs, Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.log import write_eval_log
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import Score, accuracy, includes, match, mean, scorer, value_to_float
from inspect_ai.solver import generate


@scorer(metrics={"short": [mean()], "length": [mean()]})
def style():
    async def score(state, target):
        length = len(state.output.completion)
        return Score(value={"short": length == 1, "length": length})

    return score


@scorer(metrics=[accuracy(to_float=value_to_float(correct="I", incorrect="C"))])
def reversed_labels():
    async def score(state, target):
        return Score(value="C" if state.output.completion == target.text else "I")

    return score


@scorer(metrics=[accuracy()])
def fails_on_second():
    async def score(state, target):
        return Score(value={1: "C"}[state.sample_id])

    return score


def make(name, knows, *, errors=None, scorers=None, epochs=1, cache=False, times=2, **options):
    def reply(messages, *_):
        number = int(messages[-1].text.split()[-1])
        if number in (errors or {}):
            raise errors[number]
        output = ModelOutput.from_content("mock", str(times * number if number <= knows else 0))
        output.usage = ModelUsage(input_tokens=7, output_tokens=3, total_tokens=10, total_cost=0.01)
        return output

    samples = [Sample(f"{times} times {n}", target=str(times * n), id=n) for n in range(1, 7)]
    task = Task(
        samples,
        solver=generate(cache=cache),
        scorer=scorers or match(),
        epochs=epochs,
        name="times",
    )
    # A function among a model's arguments would give each run its own keys in the cache.
    model = get_model("mockllm/model", memoize=False)
    model.api.outputs = reply
    with tempfile.TemporaryDirectory() as folder:
        if cache:  # An earlier run stores the first two replies.
            os.environ["INSPECT_CACHE_DIR"] = folder
            eval(task, model, log_dir=folder, display="none", limit=2)
        [log] = eval(task, model, log_dir=folder, display="none", max_samples=1, **options)
        log.eval.revision = None
        log.eval.task_file = None
        # Tracebacks hold the paths of this machine.
        holders = [log, *log.samples]
        holders += [event for sample in log.samples for event in sample.events]
        for holder in holders:
            for one in (holder, getattr(holder, "error", None)):
                if getattr(one, "traceback", None):
                    one.traceback = one.traceback_ansi = one.traceback.strip().splitlines()[-1]
        write_eval_log(log, f"inspect/{name}")


shutil.rmtree("inspect", ignore_errors=True)
Path("inspect").mkdir()
failures = {2: RuntimeError("Error code: 429 - rate limit"), 3: KeyError("plan")}
make("before.eval", 2, epochs=2)
make("after.eval", 5)
make("other-task.json", 5, times=3, limit=1, log_format="json")
make("scorers.eval", 5, scorers=[includes(), style(), reversed_labels()])
make("errors.eval", 5, errors=failures, fail_on_error=False)
make("stopped.eval", 5, errors={4: failures[2]})
make("best-of-two.eval", 5, epochs=Epochs(2, "max"), limit=2)
make("scorer-fails.eval", 5, scorers=fails_on_second(), limit=2, fail_on_error=False)
make("cached.eval", 5, cache=True, limit=3)
