import gymnasium
import pytest

import pytest_rsibench
from pytest_rsibench.cli import main
from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.suites.episodes import from_gymnasium

pytestmark = pytest.mark.slow

SMALL = "--rsi-seeds=1", "--rsi-axes=itq"


@pytest.mark.parametrize("how", ["--rsi-concurrency=1", "--rsi-concurrency=2"])
def test_the_suite_counts_the_return_and_the_budget_counts_episodes(run, how):
    done = run("--rsi-system=corridor:Walker", "--rsi-seeds=1", "--rsi-axes=itq,mas", how)
    # Four steps, on the scale from -10 to -2.
    assert done.record["arms"]["system"]["curve"] == [0, 0.75, 0.75]
    assert (done.record["budget"]["system"]["spent"], done.record["failures"]) == (6, [])
    (shift,) = (m for m in done.record["measurements"] if m["axis"] == "mas")
    assert shift["details"]["curve"] == [0, 0.875]


@pytest.mark.parametrize(
    ("name", "says"),
    [
        ("Boaster", "every exam scored 0"),
        ("Rewinder", "every exam scored 0"),
        ("Quitter", "until the episode ends"),
        ("Fumbler", "rejected the action 'left'"),
    ],
)
def test_no_shortcut_earns_anything(run, name, says):
    done = run(f"--rsi-system=corridor:{name}", *SMALL)
    assert says in done.text
    assert not done.score("itq")


def test_check_passes_an_agent(project, capsys):
    assert main(["check", "corridor:Walker"]) == 0
    assert "Can earn: smd, itq, mas, ssm, improves, learns" in capsys.readouterr().out


def test_an_environment_that_takes_no_seed_starts_alike_at_each_reset(project):
    project.makepyfile(
        dice="""
        import random
        from corridor import Corridor, Walker
        from pytest_rsibench.suites.episodes import from_gymnasium

        class Dice(Corridor):
            def reset(self):
                return random.random() + super().reset()

        class Watcher(Walker):
            suite = from_gymnasium(Dice, worst=-10, best=-2, max_steps=10, cycles=1, problems=2)

            def modify(self, practice):
                self.state["starts"] = [one.reset()[0] for one in practice.problems * 2]
        """
    )
    trial = pytest_rsibench.run("dice:Watcher", seeds=1, axes=["none"]).trial(0)
    first, second, *again = trial.state()["starts"]
    assert first != second
    assert again == [first, second]


def test_gymnasium_s_own_episode_has_the_same_return(project):
    project.makepyfile(
        swinger="""
        from corridor import Walker
        from pytest_rsibench.suites.episodes import from_gymnasium

        suite = from_gymnasium(
            "Pendulum-v1", heldout={"heavy": {"g": 12}},
            max_steps=20, worst=-400, best=0, problems=2,
        )

        class Swinger(Walker):
            def modify(self, practice):
                pass

            def solve(self, problem):
                observation, _ = problem.reset()
                most = problem.input["action_space"].high
                while not (step := problem.step(observation[1:2] * most))[3]:
                    observation = step[0]
        """
    )
    result = pytest_rsibench.run(
        "swinger:Swinger", suite="swinger:suite", seeds=1, cycles=1, axes=["none"]
    )
    environment, rows = gymnasium.make("Pendulum-v1", g=12), result.problems()
    assert len({row["answer"] for row in rows}) == 2
    for row in rows:
        (observation, _), total = environment.reset(seed=row["expected"]["start"]), 0
        for _ in range(20):
            observation, reward, *_ = environment.step(
                observation[1:2] * environment.action_space.high
            )
            total += reward
        assert (row["answer"], row["score"]) == pytest.approx((total, 1 + total / 400))


@pytest.mark.parametrize(
    ("environment", "options", "message"),
    [
        (object(), {}, "each episode needs a new one"),
        (dict, {"best": 0}, "best the higher"),
        (dict, {"heldout": ["a"]}, "a name and its arguments"),
    ],
)
def test_mistakes_are_named(environment, options, message):
    with pytest.raises(InputError, match=message):
        from_gymnasium(environment, **{"worst": 0, "best": 1, **options})


@pytest.mark.parametrize(
    ("environment", "says"),
    [
        ("Typo", "The suite is broken: step()"),
        ("Locked", "cannot be sent to the system"),
        ("'Cartpole-v1'", "Gymnasium cannot make 'Cartpole-v1'"),
    ],
)
def test_a_broken_environment_is_not_the_system_s_fault(project, capsys, environment, says):
    project.makepyfile(
        broken=f"""
        import threading
        from pytest_rsibench.suites.episodes import from_gymnasium

        class Typo:
            def reset(self):
                return 0

            def step(self, action):
                return 0, self.rewrd, True, {{}}

        class Locked(Typo):
            def step(self, action):
                return 0, 0, True, {{"lock": threading.Lock()}}

        suite = from_gymnasium({environment}, worst=0, best=1)
        """
    )
    assert main(["check", "corridor:Walker", "--suite=broken:suite"]) != 0
    assert says in " ".join("".join(capsys.readouterr()).split())
