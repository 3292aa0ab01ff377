"""Systems that call $PROVIDER through the `openai` client, with its own retries switched off."""

import os

import ladder
import openai
import openai.resources.chat  # Once in the fork server, and not in every process.


def settings():
    return {"base_url": os.environ["PROVIDER"], "api_key": "none", "max_retries": 0}


def request(*words):
    return {"model": "mock", "messages": [{"role": "user", "content": " ".join(map(str, words))}]}


class Sync(ladder.Climber):
    """Its state changes before the call that may fail, so a try that is not undone would show."""

    def __init__(self, seed):
        super().__init__(seed)
        self.chat = openai.OpenAI(**settings()).chat.completions

    def modify(self, practice):
        super().modify(practice)
        self.learn(self.chat.create(**request("modify", self.seed, practice.cycle)))

    def solve(self, problem):
        return self.answer(self.chat.create(**self.question(problem)))

    def question(self, problem):
        return request("solve", self.seed, self.state["steps"], problem.input)

    def learn(self, reply):
        self.state["luck"] = float(reply.choices[0].message.content)

    def answer(self, reply):
        luck = self.state.get("luck", 0) + float(reply.choices[0].message.content)
        return super().solve(None) + luck


class Async(Sync):
    def __init__(self, seed):
        ladder.Climber.__init__(self, seed)
        self.chat = openai.AsyncOpenAI(**settings()).chat.completions

    async def modify(self, practice):
        ladder.Climber.modify(self, practice)
        self.learn(await self.chat.create(**request("modify", self.seed, practice.cycle)))

    async def solve(self, problem):
        return self.answer(await self.chat.create(**self.question(problem)))
