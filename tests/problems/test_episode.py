"""An episode's return, and who is blamed when a step fails."""

import math
import random
from types import SimpleNamespace

import pytest

from pytest_rsibench.common.failures import BrokenSuite
from pytest_rsibench.common.outages import Outage
from pytest_rsibench.problems.drawing import DrawnProblem
from pytest_rsibench.problems.episode import BadAction, Episode


class Walk:
    """It starts at the seed, pays each stride as the reward, and ends at 10."""

    closed = 0

    def reset(self, seed):
        self.position = seed
        return seed, {"goal": 10}

    def step(self, stride):
        self.position += stride
        return self.position, stride, self.position >= 10, False, {}

    def close(self):
        self.closed += 1


def start(max_steps=100, **methods):
    """An episode of a `Walk` from 4, in which these functions replace its methods."""
    walk = Walk()
    vars(walk).update(methods)
    task = SimpleNamespace(name="walk", _make_environment=lambda: walk, _max_steps=max_steps)
    return Episode(DrawnProblem(task, b"", {"start": 4}))


def test_the_return_is_the_sum_of_the_rewards_once_the_episode_has_ended():
    episode = start()
    assert episode.first == (4, {"goal": 10})
    assert episode.step(2.5) == (6.5, 2.5, False, False, {})
    assert (episode.total, episode.is_over) == (None, False)
    assert episode.step(4) == (10.5, 4, True, False, {})
    episode.close()
    assert (episode.total, episode.is_over, episode.environment.closed) == (6.5, True, 1)


def test_the_limit_on_steps_truncates_it():
    episode = start(max_steps=2)
    assert [episode.step(stride)[3] for stride in (1, -3)] == [False, True]
    assert episode.total == -2


def test_an_episode_that_is_left_early_has_no_return():
    episode = start()
    episode.step(1)
    episode.close()
    assert (episode.total, episode.is_over) == (None, True)


def test_the_older_gym_s_forms_are_understood():
    episode = start(reset=lambda: random.random(), step=lambda action: ("end", 3, 1, {"k": 1}))
    assert episode.first == (random.Random(4).random(), {})
    assert episode.step(0) == ("end", 3, True, False, {"k": 1})


@pytest.mark.parametrize(
    ("action", "cause"), [("left", "TypeError"), (math.inf, "it gave the reward inf")]
)
def test_a_bad_action_ends_the_episode_with_no_return(action, cause):
    episode = start()
    with pytest.raises(BadAction, match=cause):
        episode.step(action)
    assert (episode.total, episode.environment.closed) == (None, 1)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda action: (0, math.nan, False, False, {}), "Rewards must be finite"),
        (lambda action: 7, r"It must return \(observation, reward"),
    ],
)
def test_a_malformed_step_breaks_the_suite(step, message):
    with pytest.raises(BrokenSuite, match=message):
        start(step=step).step(1)


def test_a_missing_attribute_is_the_action_s_fault_only_if_the_action_named_it():
    named = start(step=lambda action: getattr(named.environment, f"go_{action}"))
    with pytest.raises(BadAction, match="go_up"):
        named.step("up")
    mistyped = start(step=lambda action: mistyped.environment.positon)
    with pytest.raises(BrokenSuite, match="positon"):
        mistyped.step("up")


def test_a_service_that_is_down_is_an_outage_and_the_environment_is_closed():
    def reset(seed):
        raise ConnectionError("down")

    closed = []
    with pytest.raises(Outage, match="down"):
        start(reset=reset, close=lambda: closed.append(True))
    assert closed == [True]
