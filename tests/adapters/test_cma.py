import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.suites.objective import from_objective

cma = pytest.importorskip("cma")

from pytest_rsibench.adapters.cma import CMAES  # noqa: E402

EXAMPLE = Path(__file__).parents[2] / "examples" / "cma"

COUNTED = """
import os
import ellipsoid
from pytest_rsibench.suites.objective import from_objective

def counted(x):
    with open(os.environ["TALLY"], "a") as file:
        file.write(".")
    return ellipsoid.ellipsoid(x)

plain = ellipsoid.suite
from pytest_rsibench import Suite
train = from_objective(counted, name="c", dimension=5, worst=1e8, target=1e-8, log=True).train
suite = Suite("counted-v1", train, plain.heldout, problems=1)
"""


class Practice:
    problems = (None,)

    def __init__(self, loss, budget=80):
        self.loss, self.remaining = loss, budget

    def score(self, problem, answer):
        self.remaining -= 1
        return -self.loss(answer)


def ellipsoid(x):
    return float(np.logspace(0, 6, 5) @ (x - 1) ** 2)


def trained(cycles, loss=ellipsoid, **options):
    system = CMAES([0] * 5, 0.5, **{"seed": 0, **options})
    for _ in range(cycles):
        system.modify(Practice(loss))
    return system


@pytest.mark.slow
def test_adaptation_beats_its_absence_at_a_spend_that_the_objective_confirms(
    project, run, monkeypatch
):
    shutil.copytree(EXAMPLE, project.path, dirs_exist_ok=True)
    project.makepyfile(counted=COUNTED)
    monkeypatch.setenv("TALLY", str(tally := project.path / "tally"))
    done = run(
        *("rsibench", "--rsi-system=search:adaptive", "--rsi-control=search:fixed"),
        *("--rsi-suite=counted:suite", "--rsi-axes=none", "--rsi-seeds=5", "--rsi-cycles=4"),
        "--rsi-budget=250",
    )
    assert (done.code, done.record["failures"]) == (0, [])
    contrast = done.record["contrasts"]["search:fixed"]
    assert contrast["matched"]
    assert contrast["difference"] > 0
    assert contrast["p_adjusted"] < 0.05
    spent = [done.record["budget"][arm]["spent"] for arm in ("system", "search:fixed")]
    assert spent == [5 * 4 * 248] * 2
    assert len(tally.read_text()) == sum(spent) + done.record["budget"]["frozen"]["calls"]["audit"]


@pytest.mark.parametrize("adapt", [True, False])
def test_cycles_from_stored_states_equal_one_run_of_pycma(adapt):
    options = {} if adapt else {"CMA_on": 0, "AdaptSigma": False}
    options |= {"verbose": -9, "seed": np.nan, "randn": lambda *n: random.standard_normal(n)}
    strategy = cma.CMAEvolutionStrategy([0] * 5, 0.5, options)
    for generation in range(30):
        random = np.random.default_rng([0, generation])
        candidates = strategy.ask()
        strategy.tell(candidates, [ellipsoid(x) for x in candidates])
    state = trained(0).get_state()
    for _ in range(3):
        system = trained(0, adapt=adapt)
        system.set_state(state)
        system.modify(Practice(ellipsoid))
        state = system.get_state()
    assert state["mean"] == pytest.approx(strategy.mean)
    assert state["step_size"]["sigma"] == pytest.approx(strategy.sigma)
    assert state["covariance"]["matrix"] == pytest.approx(strategy.sm.C)
    assert (state["step_size"]["sigma"] != 0.5) == adapt


def test_seed_zero_is_a_seed():
    first, again, other = (trained(1, seed=seed).solve(None).tolist() for seed in (0, 0, 1))
    assert first == again != other


def test_a_converged_search_follows_a_shift():
    system = trained(20, lambda x: max(np.sum((x - 1) ** 2), 1e-8))
    assert system.solve(None) == pytest.approx([1] * 5, abs=1e-3)
    for _ in range(20):
        system.modify(Practice(lambda x: np.sum((x + 1) ** 2)))
    assert system.solve(None) == pytest.approx([-1] * 5, abs=1e-2)


def test_bad_settings_are_named():
    with pytest.raises(InputError, match="less than one generation of 8"):
        trained(0).modify(Practice(ellipsoid, budget=7))
    with pytest.raises(InputError, match="sigma0 is 0"):
        CMAES([0, 0], 0, seed=0)
    with pytest.raises(InputError, match="must be above 0"):
        from_objective(sum, name="s", dimension=2, worst=1, target=0, log=True)


def test_an_objective_is_scored_between_its_worst_and_its_target():
    def scores(values, **scale):
        (task,) = from_objective(sum, name="s", dimension=1, **scale).heldout
        return [task.evaluate([value], None) for value in values]

    assert scores([1e3, 10, 0], worst=100, target=0.01, log=True) == pytest.approx([0, 0.25, 1])
    assert scores([-1, 3, 11], worst=0, target=10) == [0, 0.3, 1]


def test_a_missing_extra_says_how_to_install_it():
    code = "import sys; sys.modules['cma'] = None; import pytest_rsibench.adapters.cma"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "Install pytest-rsibench with its `cma` extra." in done.stderr
