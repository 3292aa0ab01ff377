"""A stand-in for a language model: it obeys a prompt's rules, and writes them from feedback."""

import re

RULE = re.compile(r"Send (\w+) tickets to (\w+)\.")
MISS = re.compile(r"my (\w+) is broken\.\s+## Response\s+\w+\s+## Feedback\s+.*answer is: (\w+)")


def model(prompt):
    rules = dict(RULE.findall(prompt))
    if "## Feedback" not in prompt:
        return rules.get(re.search(r"my (\w+) is broken", prompt)[1], "unknown")
    rules.update(MISS.findall(prompt))
    lines = [f"Send {topic} tickets to {team}." for topic, team in sorted(rules.items())]
    return "\n".join(["```", "Name the team that should get this ticket.", *lines, "```"])
