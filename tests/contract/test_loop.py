import pytest

SYSTEMS = """
import asyncio
from concurrent.futures import ThreadPoolExecutor

from ladder import Climber
from pytest_rsibench import Loop

class Endless(Climber):
    levels = {"steps": 0, "starts": 1}

    def __init__(self, seed):
        self.state, self.loop = {"steps": 0, "starts": 0}, Loop(self.search)

    def search(self, practice):
        self.state["starts"] += 1
        while True:
            try:
                self.work(practice)
            except Exception:
                continue
            if practice.cycle == self.breaks_in:
                raise RuntimeError("the loop broke")
            self.state["steps"] += 1

    breaks_in = None

    def work(self, practice):
        practice.score(practice.problems[0], 0.5)

    def modify(self, practice):
        self.loop.step(practice)

    def solve(self, problem):
        return self.state["steps"] / 100

    def set_state(self, state):
        self.loop.stop()
        self.state = dict(state)

class Threaded(Endless):
    def work(self, practice):
        with ThreadPoolExecutor(3) as threads:
            list(threads.map(Endless.work, [self] * 3, [practice] * 3))

class Breaking(Endless):
    breaks_in = 2

class Async(Climber):
    async def modify(self, practice):
        self.loop = getattr(self, "loop", asyncio.get_running_loop())
        assert self.loop is asyncio.get_running_loop()
        self.state["steps"] += 1
        async with asyncio.TaskGroup() as group:
            for _ in range(20):
                group.create_task(asyncio.to_thread(practice.score, practice.problems[0], 0.5))

    async def solve(self, problem):
        return super().solve(problem)

    async def get_state(self):
        return super().get_state()

    async def set_state(self, state):
        super().set_state(state)
"""


@pytest.fixture
def measure(project, run):
    project.makepyfile(loops=SYSTEMS)
    return lambda name, *more: (
        run(f"--rsi-system=loops:{name}", "--rsi-seeds=1", "--rsi-axes=itq", *more).record
    )


def test_a_loop_gets_one_slice_of_budget_a_cycle_and_restarts_after_a_knock_out(measure):
    record = measure("Endless", "--rsi-control=deny:starts")
    for arm in ("system", "deny:starts"):
        assert record["arms"][arm]["curve"] == pytest.approx([0, 0.1, 0.2, 0.3, 0.4])
    assert record["failures"] == []


def test_threads_of_one_loop_lose_no_budget(measure):
    record = measure("Threaded")
    assert record["budget"]["system"]["spent"] == 40
    assert record["arms"]["system"]["score"] == pytest.approx(0.13)


def test_a_loop_that_raises_costs_one_cycle(measure):
    record = measure("Breaking")
    assert record["arms"]["system"]["curve"] == pytest.approx([0, 0.1, 0.1, 0.2, 0.3])
    assert [(f["cycle"], f["message"]) for f in record["failures"]] == [
        (2, "RuntimeError: the loop broke")
    ]


def test_async_methods(measure):
    record = measure("Async")
    assert record["arms"]["system"]["curve"] == pytest.approx([0.2, 0.3, 0.4, 0.5, 0.6])
    assert record["failures"] == []
