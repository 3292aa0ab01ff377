"""Real PyTorch, scikit-learn and Optuna, wrapped as a new user would."""

import pickle
import shutil
from pathlib import Path

import pytest

from pytest_rsibench.cli import main
from pytest_rsibench.store.state import encode

pytestmark = pytest.mark.slow

EXAMPLE = Path(__file__).parents[2] / "examples/pytorch/network.py"
SMALL = "--rsi-cycles=1", "--rsi-axes=none", "--rsi-problems=3"


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def check(project, capsys):
    def check(factory):
        code = main(["check", factory])
        return code, [
            line for line in capsys.readouterr().out.split("\n") if line[:5] in ("FAULT", "note ")
        ]

    return check


def test_an_unseeded_learner_repeats_bit_for_bit_and_its_seeds_differ(torch, project, run, check):
    shutil.copy(EXAMPLE, project.path)
    one, other = (run("--rsi-system=network:Network", "--rsi-seeds=3", *SMALL) for _ in range(2))
    assert one.record["measurements"] == other.record["measurements"]
    assert one.record["failures"] == []
    folders = list(project.path.glob(".rsibench/runs/2*"))
    states = [{path.name for path in folder.glob("states/*")} for folder in folders]
    assert states[0] == states[1]
    firsts = {
        log.read_text().split('"weights":')[1][:34] for log in folders[0].glob("trials/*system*")
    }
    assert len(firsts) == 3
    assert check("network:Network") == (0, [])


def test_an_unchanged_tensor_is_the_same_part(torch, tmp_path):
    def state():
        model = torch.nn.BatchNorm1d(2)
        halves = [torch.ones(2, dtype=kind) / 3 for kind in (torch.bfloat16, torch.float16)]
        return {
            "model": model,
            "weights": model.state_dict(),
            "more": [*halves, torch.eye(3).T[1:]],
        }

    first = state()
    assert encode(first, tmp_path) == encode(state(), tmp_path)
    back = {name: pickle.loads(data) for name, data in encode(first, tmp_path).items()}
    torch.testing.assert_close(
        [back["weights"], back["more"]], [first["weights"], first["more"]], rtol=0, atol=0
    )
    assert isinstance(back["model"].weight, torch.nn.Parameter)
    assert back["model"].weight.requires_grad


def test_openmp_work_at_import_does_not_hang(torch, project, run, monkeypatch):
    work = "torch.randn(10**6).exp().sum()"
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    project.makepyfile(
        threaded=f"""
        import torch
        from ladder import Climber

        {work}

        class Threaded(Climber):
            def modify(self, practice):
                {work}
                super().modify(practice)
        """
    )
    done = run("--rsi-system=threaded:Threaded", "--rsi-seeds=1", "--rsi-timeout=60", *SMALL)
    assert (done.code, done.record["failures"]) == (0, [])


def test_numpy_and_pandas_alone_are_still_imported_only_once(
    project, run, monkeypatch, tmp_path_factory
):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    log = tmp_path_factory.mktemp("imports") / "log"
    project.makepyfile(
        framed=f"""
        import numpy, pandas
        from ladder import Climber

        numpy.ones((500, 500)) @ numpy.ones((500, 500))
        print("imported", file=open({str(log)!r}, "a"))
        """
    )
    assert (
        run("--rsi-system=framed:Climber", "--rsi-suite=ladder:suite", "--rsi-seeds=1", *SMALL).code
        == 0
    )
    assert log.read_text().split() == ["imported"]


def test_check_judges_optuna_by_values_and_answers(project, check):
    pytest.importorskip("optuna")
    project.makepyfile(
        tuner="""
        import optuna
        from ladder import Climber

        class Tuner(Climber):
            levels = {}

            def __init__(self, seed):
                self.study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))

            def modify(self, practice):
                problem = practice.problems[0]
                score = lambda trial: -practice.score(problem, trial.suggest_float("x", 0, 1))
                self.study.optimize(score, n_trials=3)

            def solve(self, problem):
                return self.study.best_params["x"] if self.study.trials else 0

            def get_state(self):
                return {"study": self.study, "trials": self.study.trials}

            def set_state(self, state):
                self.study = state["study"]

        class Forgetful(Tuner):
            def set_state(self, state):
                pass
        """
    )
    assert check("tuner:Tuner") == (0, [])
    assert check("tuner:Forgetful")[1][0] == "FAULT  the state makes a round trip"
