"""A stand-in for a language model: it follows rules and demos, and writes rules from feedback."""

import json
import re

import dspy
from dspy.lm15 import Message, Response, Usage

TOPIC = re.compile(r"my (\w+) is broken")
RULE = re.compile(r"Send (\w+) tickets to (\w+)\.")
DEMO = re.compile(r"my (\w+) is broken\.\s+</ticket>\s+<team>\s+(\w+)")
FEEDBACK = re.compile(r"my (\w+) is broken.*?answer is: (\w+)", re.S)


def reply(prompt):
    teams = dict(RULE.findall(prompt) + DEMO.findall(prompt))
    if "new_instruction" not in prompt:
        team = teams.get(TOPIC.findall(prompt)[-1], "north")
        return f"<team>\n{team}\n</team>"
    teams.update(FEEDBACK.findall(prompt))
    rules = " ".join(f"Send {topic} tickets to {team}." for topic, team in sorted(teams.items()))
    if "<new_instruction>" in prompt:
        return f"<new_instruction>\n{rules}\n</new_instruction>"
    return json.dumps({"new_instruction": rules})


class Engine:
    def complete(self, request):
        prompt = "\n\n".join([request.system or "", *(each.text for each in request.messages)])
        text = reply(prompt)
        usage = Usage(input_tokens=len(prompt.split()), output_tokens=len(text.split()))
        message = Message.assistant(text)
        return Response(
            id=None, model="scripted", message=message, finish_reason="stop", usage=usage
        )


lm = dspy.LM("scripted", engine=Engine())
