"""Loads a Hugging Face causal language model once in a process, and generates replies with it.

`adapters.trl` uses it, in the system's process.
"""

import copy
import inspect
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import huggingface_hub
import torch
import transformers
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    DynamicCache,
    DynamicLayer,
    GenerationConfig,
)
from trl.chat_template_utils import get_chat_template_end_of_turn_token_id

from pytest_rsibench.adapters._replies import Messages
from pytest_rsibench.common.failures import headline
from pytest_rsibench.common.outages import outage_behind
from pytest_rsibench.common.reasoning import without_reasoning
from pytest_rsibench.contract.errors import InputError, show

Prompt = str | Messages
"""Text for the model to continue, or messages for its chat template."""

# A system is imported in the directory that pytest started in, and then moves to its `workdir`.
_PROJECT = Path.cwd()

# The settings with which `generate` uses another cache, or none, or more rows than it is given.
_CACHE_SETTINGS = frozenset({"cache_implementation", "use_cache", "num_beams"})


@dataclass(frozen=True)
class CausalModel:
    """A base model, which many systems share and none may change, and its tokenizer."""

    network: Any
    tokenizer: Any
    spare_networks: dict[str, Any] = field(default_factory=dict)
    """Networks with an adapter that no system is using, by the adapter's settings."""

    def new_network(self, generation: Mapping[str, Any]) -> Any:
        """A copy of the network that shares its frozen weights, so it takes almost no memory.

        PEFT and TRL replace layers, methods and settings of the network that they are given. In a
        copy, none of that reaches the next trial or exam of this process.
        """
        shared: dict[int, Any] = {
            id(weight): torch.nn.Parameter(weight.data, requires_grad=False)
            for weight in self.network.parameters()
        }
        network = copy.deepcopy(self.network, shared)
        network.generation_config = GenerationConfig(
            eos_token_id=self.end_tokens(generation), pad_token_id=self.tokenizer.pad_token_id
        )
        return network

    def end_tokens(self, generation: Mapping[str, Any]) -> list[int]:
        """The tokens that end a reply: the model's own, and those that `generation` adds."""
        tokens: list[int] = []
        for given in (
            self.tokenizer.eos_token_id,
            self.network.generation_config.eos_token_id,
            generation.get("eos_token_id"),
        ):
            if isinstance(given, int):
                tokens.append(given)
            elif given is not None:
                tokens.extend(given)
        return sorted(set(tokens))

    def with_end_of_turn(self, generation: Mapping[str, Any]) -> Mapping[str, Any]:
        """These settings, with the token that ends a turn of the chat template as a further end.

        Not every model lists that token among its own. TRL's GRPO stops at it regardless.
        """
        token = get_chat_template_end_of_turn_token_id(self.tokenizer)
        if token is None:
            return generation
        return {**generation, "eos_token_id": [*self.end_tokens(generation), token]}

    def encode(self, prompt: Prompt) -> list[int]:
        if isinstance(prompt, str):
            return list(self.tokenizer(prompt)["input_ids"])
        encoded = self.tokenizer.apply_chat_template(prompt, add_generation_prompt=True)
        return list(encoded["input_ids"])

    def decode(self, reply: Sequence[int], ends: Sequence[int]) -> str:
        """A reply's text, without the token that ended it or its reasoning."""
        tokens = [token for token in reply if token not in ends]
        return without_reasoning(self.tokenizer.decode(tokens, skip_special_tokens=True))

    def generate(
        self,
        network: Any,
        prompts: Sequence[list[int]],
        generation: Mapping[str, Any],
        samples: int = 1,
    ) -> list[list[int]]:
        """The tokens of `samples` replies to each prompt in turn, with the one that ended each."""
        batch = self.tokenizer.pad(
            {"input_ids": list(prompts)}, padding_side="left", return_tensors="pt"
        ).to(network.device)
        inputs = {name: rows.repeat_interleave(samples, dim=0) for name, rows in batch.items()}
        if samples > 1 and _can_share_prompts(network, batch, generation):
            with torch.no_grad():
                inputs["cache"] = _cache_of_prompts(network, batch, samples)
        ends = self.end_tokens(generation)
        rows = network.generate(**inputs, **{**generation, "eos_token_id": ends})
        return [_up_to_end(row, ends) for row in rows[:, batch["input_ids"].shape[1] :].tolist()]


def _can_share_prompts(network: Any, batch: Any, generation: Mapping[str, Any]) -> bool:
    """Whether `generate` would use a plain attention cache, whose rows can be repeated."""
    if batch["input_ids"].shape[1] < 2 or not _CACHE_SETTINGS.isdisjoint(generation):
        return False
    parameters = inspect.signature(network.get_base_model().forward).parameters
    if not {"cache", "position_ids", "logits_to_keep"} <= parameters.keys():
        return False
    layers = DynamicCache(config=network.config).layers
    return all(type(layer) is DynamicLayer for layer in layers)


def _cache_of_prompts(network: Any, batch: Any, samples: int) -> Any:
    """Read each prompt once for all of its samples. With short replies, that is most of the work.

    The last token is left for `generate`, which needs one to start from.
    """
    mask = batch["attention_mask"][:, :-1]
    cache = DynamicCache(config=network.config)
    network(
        input_ids=batch["input_ids"][:, :-1],
        attention_mask=mask,
        position_ids=(mask.cumsum(dim=1) - 1).clamp(min=0),
        cache=cache,
        use_cache=True,
        logits_to_keep=1,
    )
    cache.batch_repeat_interleave(samples)
    return cache


def _up_to_end(row: list[int], ends: Sequence[int]) -> list[int]:
    for position, token in enumerate(row):
        if token in ends:
            return row[: position + 1]
    return row


@lru_cache(maxsize=1)
def load(name: str, precision: str) -> CausalModel:
    """The model in a folder of the project or, if there is no such folder, on the hub."""
    folder = _PROJECT / Path(name).expanduser()
    source = str(folder) if folder.is_dir() else name
    if not folder.is_dir():
        _check_hub_is_allowed(name)
    transformers.logging.disable_progress_bar()
    try:
        network = AutoModelForCausalLM.from_pretrained(source, dtype=getattr(torch, precision))
        tokenizer = AutoTokenizer.from_pretrained(source)
    except (OSError, ValueError) as error:
        if outage_behind(error) and not huggingface_hub.is_offline_mode():
            raise  # The job waits for the hub, and tries again.
        raise InputError(_not_loaded(name, folder, error)) from None
    if not tokenizer("a", add_special_tokens=False)["input_ids"]:
        raise InputError(
            f"The model {show(name)} has no tokenizer. Save one beside its weights, with "
            "tokenizer.save_pretrained()."
        )
    if hasattr(network, "peft_config"):
        raise InputError(
            f"The model {show(name)} is a PEFT adapter, which a new one would replace. Merge it "
            "into its base model with merge_and_unload(), and save that."
        )
    if tokenizer.pad_token is None:
        tokenizer.pad_token = tokenizer.eos_token
    return CausalModel(network.to(device()), tokenizer)


def device() -> torch.device:
    """This job's GPU if the machine has any, and else the CPU."""
    count = torch.cuda.device_count()
    if count > 1 and not torch.cuda.is_initialized():
        # A trainer spreads over every GPU that it can see, so the others have to be hidden.
        listed = os.environ.get("CUDA_VISIBLE_DEVICES")
        gpus = listed.split(",") if listed else [str(number) for number in range(count)]
        job = int(os.environ.get("PYTEST_RSIBENCH_JOB", "0"))
        os.environ["CUDA_VISIBLE_DEVICES"] = gpus[job % len(gpus)]
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def _check_hub_is_allowed(name: str) -> None:
    """Refuse a hub name if the guard forbids the network, unless the client is offline."""
    if huggingface_hub.is_offline_mode():
        return
    try:
        # This only asks the guard. The hub's client would take its refusal for a lost connection,
        # and go on from its cache, leaving violations that nobody could explain.
        sys.audit("socket.getaddrinfo", huggingface_hub.constants.ENDPOINT, None, 0, 0, 0)
    except PermissionError:
        raise InputError(
            f"Loading {show(name)} by name asks the hub, which --rsi-forbid=network forbids. "
            f"Download it first, with `hf download {name}`, and set HF_HUB_OFFLINE=1 for offline "
            "mode. Or give the folder that holds it."
        ) from None


def _not_loaded(name: str, folder: Path, error: Exception) -> str:
    cause = headline(error).splitlines()[0]
    if folder.is_dir():
        return (
            f"The folder {folder} holds no causal language model that can be loaded ({cause}). "
            "Give a folder that save_pretrained() wrote, for both the model and its tokenizer."
        )
    if huggingface_hub.is_offline_mode():
        return (
            f"The model {show(name)} cannot be loaded: there is no folder {folder}, and in offline "
            "mode only downloaded models are found. Check the name, or unset HF_HUB_OFFLINE."
        )
    return (
        f"The model {show(name)} cannot be loaded: there is no folder {folder}, and the hub gave "
        f"no causal language model of that name ({cause}). Check the name, and set HF_TOKEN if "
        "the model is private or gated."
    )
