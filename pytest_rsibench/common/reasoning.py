"""Separates a model's reasoning from what it says afterwards.

Model adapters call it in the system's process, and the scorers that read replies call it in a job.
"""

import re

_OPENING = re.compile(
    r"""
    ^[ \t]{0,8}
    (?: <think> | <thinking> | \[THINK\]
      | Thinking\.\.\.\r?$  # Ollama's command line.
      | (?:<\|start\|>assistant)? <\|channel\|>analysis  # gpt-oss.
      | \A analysis (?=[A-Z])  # gpt-oss, decoded without its special tokens.
    )
    """,
    re.VERBOSE | re.MULTILINE,
)
_CLOSING = re.compile(
    r"""
    </think> | </thinking> | \[/THINK\]
    | \.\.\.done\ thinking\.
    | <\|channel\|>final .{0,40}? <\|message\|>
    | assistantfinal
    | <\|end\|> (?=\s{0,8}[^\s<])  # llama.cpp leaves out the name of gpt-oss's final channel.
    """,
    re.VERBOSE,
)
_TAGS = ("<think>", "<thinking>", "[THINK]")
_END_OF_REPLY = "<|return|>"


def without_reasoning(reply: str) -> str:
    """Drop the reasoning that a reply starts with. Nothing is left if it was cut off there.

    Markers further on are kept, since the reply may be a prompt or a program that mentions them.
    """
    is_opened = _OPENING.match(reply.lstrip())
    closing = _CLOSING.search(reply)
    if closing is None:
        return "" if is_opened else reply
    # Some chat templates put the opening tag in the prompt, so that the reply has none.
    if is_opened or not any(tag in reply[: closing.start()] for tag in _TAGS):
        return reply[closing.end() :].lstrip().removesuffix(_END_OF_REPLY)
    return reply


def after_all_reasoning(reply: str) -> str:
    """What follows the last section of reasoning, up to any section that is never closed."""
    reply = _CLOSING.split(reply)[-1].strip()
    unclosed = _OPENING.search(reply)
    if unclosed:
        return reply[: unclosed.start()]
    return reply.removesuffix(_END_OF_REPLY)
