"""GEPA on a real, very small language model, which both answers and reflects."""

import random

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from pytest_rsibench.adapters.gepa import Gepa

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"

torch.set_num_threads(1)
# At module level, the weights are not loaded again for each trial and exam.
tokenizer = AutoTokenizer.from_pretrained(NAME)
network = AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32)


def generate(prompt, **options):
    inputs = tokenizer.apply_chat_template(
        [{"role": "user", "content": prompt}],
        add_generation_prompt=True,
        return_dict=True,
        return_tensors="pt",
    )
    tokens = network.generate(**inputs, **options)[0, inputs["input_ids"].shape[1] :]
    return tokenizer.decode(tokens, skip_special_tokens=True)


def answer(prompt):
    return generate(prompt, max_new_tokens=6, do_sample=False)


def reflect(prompt):
    torch.manual_seed(random.getrandbits(32))
    return generate(prompt, max_new_tokens=32, do_sample=True)


def system():
    return Gepa(answer, "Is this review positive or negative?", reflector=reflect, reveal=True)
