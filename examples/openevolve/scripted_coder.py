"""Stands in for a language model: it adds one stock line at random, helpful or not."""

import random

LINES = [
    "text = text.lower()",
    "text = text.upper()",
    "text = text.strip()",
    "text = text[:12]",
    "text = '-'.join(text.split())",
    "text = text.replace('-', '_')",
    "text = re.sub('[!?,]', '', text)",
    "text = text.missing()",
]


def reply(prompt):
    end = "    return text\n"
    return f"<<<<<<< SEARCH\n{end}=======\n    {random.choice(LINES)}\n{end}>>>>>>> REPLACE"
