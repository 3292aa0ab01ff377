"""Checks the settings that a user gives for Transformers, PEFT and TRL, and adds our defaults.

`adapters.trl` calls it from the factory, so that a mistake is found before the model is loaded.
"""

import dataclasses
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from peft import LoraConfig
from transformers import GenerationConfig
from trl import GRPOConfig, SFTConfig

from pytest_rsibench.adapters._causal_model import device
from pytest_rsibench.common.failures import headline
from pytest_rsibench.contract.errors import InputError, show, suggest

Settings = Mapping[str, Any]

# Transformers would otherwise sample from only the 50 likeliest tokens.
_SAMPLING = {"do_sample": True, "temperature": 1.0, "top_k": 0, "top_p": 1.0}
_ONLY_FOR_SAMPLING = {*_SAMPLING, "min_p", "typical_p", "top_h", "epsilon_cutoff", "eta_cutoff"}

# Each of these gives the settings that are refused, with what to do in their place.
_REFUSED_IN_GENERATION = {
    "max_length": "Set max_new_tokens.",
    "num_return_sequences": "Set the argument `samples`.",
    "return_dict_in_generate": "Leave it out.",
    "stop_strings": "List the tokens that end a reply in eos_token_id.",
}
_REFUSED_IN_TRAINING = {
    "seed": "Each cycle has its own, which comes from the trial's seed.",
    "data_seed": "Each cycle has its own, which comes from the trial's seed.",
    "resume_from_checkpoint": "Each cycle starts from the trial's own state.",
    "model_init_kwargs": "Save the model as you want it, and give its folder.",
}
_REFUSED_IN_GRPO = {
    "num_generations": "Set the argument `samples`.",
    "max_completion_length": "Set max_new_tokens in `generation`.",
    "chat_template_kwargs": "Exams would not use it. Write the prompt with `template`.",
    **dict.fromkeys(
        ("generation_kwargs", "temperature", "top_k", "top_p", "min_p", "repetition_penalty"),
        "Put the settings for generating in `generation`.",
    ),
    **dict.fromkeys(
        ("num_train_epochs", "max_steps"),
        "A cycle is one pass over its problems. Set --rsi-problems, --rsi-budget or --rsi-cycles.",
    ),
}


def generation_settings(given: Settings | None) -> tuple[Settings, Settings]:
    """The arguments of `generate` in exams, and in training."""
    known = [name for name in vars(GenerationConfig()) if not name.startswith("_")]
    settings = _checked("generation", given, known, _REFUSED_IN_GENERATION)
    in_training = {"max_new_tokens": 256, **_SAMPLING, **settings, "do_sample": True}
    with _blamed_on("generation"):
        GenerationConfig(**in_training)
        if not in_training["temperature"] > 0:
            raise ValueError("training has to sample, so the temperature must be above 0")
    if settings.get("do_sample"):
        return in_training, in_training
    greedy = {name: x for name, x in in_training.items() if name not in _ONLY_FOR_SAMPLING}
    return {**greedy, "do_sample": False}, in_training


def lora_config(given: Settings | None) -> Any:
    settings = _checked("lora", given, _fields(LoraConfig), {})
    with _blamed_on("lora"):
        config = LoraConfig(**{"task_type": "CAUSAL_LM", "target_modules": "all-linear"} | settings)
    if config.bias != "none" or config.init_lora_weights not in (True, "gaussian"):
        raise InputError(
            "The base model is shared between trials, and an adapter must start by changing "
            'nothing. In `lora`, leave bias at "none", and init_lora_weights at True or "gaussian".'
        )
    return config


def training_config(
    given: Settings | None, method: str, precision: str, samples: int, sampling: Settings
) -> Any:
    """TRL's configuration for one cycle of a method."""
    on_cpu = device().type == "cpu"
    defaults = {
        "learning_rate": 1e-4,
        # Each cycle has a new trainer, so a schedule that decays would start again every cycle.
        "lr_scheduler_type": "constant",
        "num_train_epochs": 1,
        "use_cpu": on_cpu,
        "bf16": precision == "bfloat16",
        "fp16": precision == "float16",
        "activation_checkpointing": not on_cpu,
        "save_strategy": "no",
        "report_to": "none",
        "disable_tqdm": True,
    }
    if method == "rejection":
        kind, refused = SFTConfig, _REFUSED_IN_TRAINING
        defaults |= {"completion_only_loss": True, "max_length": None}
    else:
        kind, refused = GRPOConfig, _REFUSED_IN_TRAINING | _REFUSED_IN_GRPO
        defaults |= {
            "num_generations": samples,
            "per_device_train_batch_size": samples,
            "max_completion_length": sampling["max_new_tokens"],
            "temperature": sampling["temperature"],
            # The trainer reads the tokens that end a reply from the network.
            "generation_kwargs": {k: x for k, x in sampling.items() if k != "eos_token_id"},
        }
    settings = _checked("training", given, _fields(kind), refused)
    if settings.get("use_vllm"):
        # vLLM takes other settings than `generation` has, and each cycle would start a new engine.
        raise InputError(
            "`training` cannot set use_vllm. Training and exams both generate with Transformers, "
            "from the settings in `generation`. Leave it out."
        )
    with _blamed_on("training"):
        return kind(**defaults | settings)


def _fields(kind: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(kind) if field.init]


def _checked(
    argument: str, given: object, known: Collection[str], refused: Mapping[str, str]
) -> dict[str, Any]:
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise InputError(f"`{argument}` is {show(given)}. Give a dict of settings by name.")
    for name in given:
        if name in refused:
            raise InputError(f"`{argument}` cannot set {name}. {refused[name]}")
        if name not in known:
            raise InputError(
                f"`{argument}` has no setting {show(name)}. {suggest(str(name), known)}"
            )
    return dict(given)


@contextmanager
def _blamed_on(argument: str) -> Iterator[None]:
    """Report a library's refusal of a value as a mistake in this argument."""
    try:
        yield
    except (TypeError, ValueError) as error:
        raise InputError(f"Correct the settings in `{argument}`. {headline(error)}") from None
