"""The suite `reasoning-gym`, on the real package.

The tests share one worker, which takes seconds to start.
"""

import csv
import json
import pickle
from importlib import metadata
from importlib.util import find_spec

import pytest

from pytest_rsibench.cli import main
from pytest_rsibench.common import plain_data
from pytest_rsibench.common.processes import SCORING_ENVIRONMENT
from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.plan.suite_source import find_suite, installed_suites
from pytest_rsibench.problems.drawing import draw
from pytest_rsibench.suites._reasoning_gym import task as task_module
from pytest_rsibench.suites._reasoning_gym.client import client
from pytest_rsibench.suites.reasoning_gym import suite

# Python imports this in the worker. It lists the package's data sets, and adds faulty ones that
# stand for those of a later version, which nobody has audited.
SITECUSTOMIZE = """
import json, os, pathlib
from reasoning_gym.arithmetic.chain_sum import ChainSumConfig, ChainSumDataset
from reasoning_gym.factory import DATASETS, register_dataset

pathlib.Path(__file__).with_name("names.json").write_text(json.dumps(sorted(DATASETS)))

class Evaluates(ChainSumDataset):
    def score_answer(self, answer, entry):
        try:
            return float(eval(answer) == int(entry["answer"]))
        except:
            return 0.0

class SometimesEvaluates(Evaluates):
    def score_answer(self, answer, entry):
        if "(" in answer:
            return super().score_answer(answer, entry)
        return float(answer == entry["answer"])

class AcceptsAll(ChainSumDataset):
    def score_answer(self, answer, entry): return 1.0

class RejectsAll(ChainSumDataset):
    def score_answer(self, answer, entry): return 0.0

class Hangs(ChainSumDataset):
    def score_answer(self, answer, entry):
        while answer == "wait":
            pass
        return float(answer == entry["answer"])

for kind in Evaluates, SometimesEvaluates, AcceptsAll, RejectsAll, Hangs:
    register_dataset(kind.__name__, kind, ChainSumConfig)
"""
LEARNER = """
import re

class Adder:
    def __init__(self): self.knows = False
    def get_state(self): return {"knows": self.knows}
    def set_state(self, state): self.knows = state["knows"]

    def modify(self, practice):
        problem = practice.problems[0]
        expected = practice.expected(problem)
        self.knows = type(expected) is str and practice.score(problem, expected) == 1

    def solve(self, problem):
        first, sign, second = re.search(r"(\\d+) ([+-]) (\\d+)", problem.input).groups()
        return int(first) + int(sign + second) if self.knows else "?"
"""
EASY = {"name": "chain_sum", "min_terms": 2, "max_terms": 2, "max_digits": 1}


@pytest.fixture(scope="module")
def names(tmp_path_factory):
    """Start the worker, and return the names of the package's own data sets."""
    if not find_spec("reasoning_gym"):
        pytest.skip("reasoning-gym is not installed")
    folder = tmp_path_factory.mktemp("gym")
    (folder / "sitecustomize.py").write_text(SITECUSTOMIZE)
    client.close()
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(SCORING_ENVIRONMENT, "PYTHONPATH", str(folder))
        suite("gcd")
        yield json.loads((folder / "names.json").read_text())
    client.close()


def task_of(entry, **arguments):
    return suite([entry], heldout=["lcm" if entry == "gcd" else "gcd"], **arguments).train[0]


def questions(task, count):
    return {task.generate(seed)[0] for seed in range(count)}


def test_without_the_extra_it_says_what_to_install_and_is_still_listed(monkeypatch, capsys):
    def version(name):
        raise metadata.PackageNotFoundError(name)

    monkeypatch.setattr(metadata, "version", version)
    with pytest.raises(InputError, match="with its `reasoning-gym` extra"):
        suite(["gcd"])
    assert main(["suites"]) == 0
    assert "--rsi-suite='reasoning-gym(train=...)'" in capsys.readouterr().out


@pytest.mark.parametrize("text", ["reasoning-gym", "reasoning-gym(partial=True)"])
def test_it_asks_for_train(text, tmp_path):
    with pytest.raises(InputError, match=r"Write --rsi-suite='reasoning-gym\(train=\.\.\.\)'"):
        find_suite(text, installed_suites()).load(tmp_path)


@pytest.mark.slow
@pytest.mark.usefixtures("names")
class TestOnThePackage:
    def test_every_data_set_runs_or_is_refused(self, names, tmp_path):
        marker = tmp_path / "ran"
        code = f"open({str(marker)!r}, 'w')"
        refused, without_answers = [], []
        for name in names:
            try:
                task = task_of(name)
            except InputError as error:
                refused.append(str(error).partition(" cannot be used: it")[0])
                continue
            question, expected = task.generate(0)
            assert isinstance(question, str), name
            if task.evaluate(f" {expected}\n", expected) != 1:
                without_answers.append(name)
            for wrong in ("", "nan", "9**9**9**9", code):
                assert task.evaluate(wrong, expected) == 0, (name, wrong)
        assert refused == [
            "The data set 'codeio'",
            "The data set 'composite'",
            "The data set 'intermediate_integration'",
            "The data set 'polynomial_multiplication'",
            "The data set 'simple_integration'",
        ]
        assert without_answers == ["boxnet", "rush_hour"]
        assert not marker.exists()

    @pytest.mark.parametrize(
        ("name", "spoil"),
        [
            ("coin_flip", lambda right: "0"),
            ("game_of_life_halting", lambda right: str(right == "False")),
            ("gsm_symbolic", lambda right: f"-{right}"),
            ("gsm_symbolic", lambda right: f"{right},250"),
            ("gsm_symbolic", lambda right: f"{right}/2"),
            ("letter_jumble", lambda right: f"{right} more"),
            ("number_sorting", lambda right: json.dumps([float("nan")] * len(right.split(",")))),
            ("puzzle24", lambda right: "6*4*1*1"),
            ("spell_backward", lambda right: f"{right}x"),
            ("word_sorting", lambda right: f"{right}, more"),
        ],
    )
    def test_wrong_answers_that_the_package_accepts_score_nothing(self, name, spoil):
        task = task_of(name, partial=True)
        for seed in range(2):
            _, expected = task.generate(seed)
            assert task.evaluate(spoil(expected), expected) == 0

    def test_countdown_accepts_any_expression_of_the_numbers_and_no_other(self):
        task = task_of("countdown")
        _, expected = task.generate(0)
        assert task.evaluate(f"-(-({expected}))", expected) == 1
        assert task.evaluate(f"({expected}) * 1", expected) == 0
        assert task.evaluate(f"-({expected})", expected) == 0

    def test_gsm_symbolic_accepts_a_unit_and_thousands_separators(self):
        task = task_of("gsm_symbolic")
        answers = (task.generate(seed)[1] for seed in range(100))
        expected = next(answer for answer in answers if float(answer) >= 1000)
        assert task.evaluate(f"${float(expected):,.2f} a year.", expected) == 1

    def test_credit_is_all_or_nothing_unless_partial(self):
        strict, lenient = task_of("gcd"), task_of("gcd", partial=True)
        _, expected = strict.generate(0)
        doubled = expected + "x" * len(expected)
        assert strict.evaluate(doubled, expected) == 0
        assert lenient.evaluate(doubled, expected) == 0.5
        assert strict.evaluate(int(expected), expected) == 1
        with pytest.raises(TypeError, match="text or a number, not None"):
            strict.evaluate(None, expected)

    def test_easy_settings_never_put_a_problem_in_training_and_in_an_exam(self):
        made = suite([EASY, EASY | {"max_terms": 3}], shifted=[EASY | {"max_digits": 2}])
        assert [task.name for task in made.train] == ["chain_sum-1-train", "chain_sum-2-train"]
        practised = set().union(*(questions(task, 300) for task in made.train + made.shifted))
        examined = set().union(*(questions(task, 300) for task in made.heldout))
        assert len(examined) > 100
        assert not practised & examined

    def test_problems_depend_on_the_seed_alone(self):
        # list_functions draws from the global generator, and has no items beyond its size.
        first, second = task_of("list_functions"), task_of("list_functions")
        forwards = [first.generate(seed) for seed in range(40)]
        backwards = [second.generate(seed) for seed in reversed(range(40))]
        assert forwards == backwards[::-1]
        assert len(set(forwards)) == 40

    def test_a_pickled_suite_works(self):
        task = pickle.loads(pickle.dumps(suite("gcd"))).heldout[0]
        _, expected = task.generate(0)
        assert task.evaluate(expected, expected) == 1

    def test_a_data_set_without_answers_reveals_none(self):
        assert suite("graph_color").reveal
        assert suite("gcd", heldout="rush_hour").reveal
        assert not suite("rush_hour").reveal

    @pytest.mark.parametrize(
        ("arguments", "message"),
        [
            ({"train": ["chainsum"]}, "no data set 'chainsum'. Did you mean 'chain_sum'?"),
            ({"train": [EASY | {"max_term": 3}]}, "Did you mean 'max_terms'?"),
            ({"train": [EASY | {"max_terms": 1}]}, "max_terms must be >= min_terms"),
            ({"train": [EASY | {"max_terms": "3"}]}, "rejects the settings of 'chain_sum'"),
            ({"train": [EASY | {"max_terms": 2.5}]}, "making a problem fails with"),
            ({"train": [EASY | {"seed": 1}]}, "Leave `seed` and `size` out"),
            ({"train": [{"max_terms": 3}]}, "a dict of `name` and its settings"),
            ({"train": []}, "train is []. Give a list"),
            ({"train": "gcd", "heldout": 0.2}, "heldout is 0.2. Give a list"),
            ({"train": ["gcd", {"name": "gcd"}]}, "lists 'gcd' twice"),
            ({"train": "gcd", "shifted": "gcd"}, "nothing would shift"),
            ({"train": "gcd", "partial": "no"}, "partial is 'no'"),
            ({"train": "boxnet", "reveal": True}, "'boxnet' has no answers to reveal"),
            (
                {"train": {"name": "count_bits", "min_n": 1, "max_n": 2}},
                "too few different problems to divide",
            ),
            ({"train": "Evaluates"}, "'Evaluates' cannot be used: its scorer runs text as code"),
            ({"train": "AcceptsAll"}, "its scorer gives full marks to '?'"),
            ({"train": "RejectsAll"}, "its scorer rejects its own answer"),
        ],
    )
    def test_bad_input_gets_a_clear_message(self, arguments, message):
        with pytest.raises(InputError) as raised:
            suite(**arguments)
        assert message in str(raised.value)

    def test_a_run_shows_the_problems_and_records_the_version(self, project, run):
        project.makepyfile(learner=LEARNER)
        finished = run(
            "--rsi-system=learner:Adder",
            f"--rsi-suite=reasoning-gym(train=[{EASY}], cycles=1, problems=5)",
            "--rsi-seeds=2",
            "--rsi-jobs=1",
        )
        assert "went from 0.000 to 1.000" in finished.text
        assert f"on reasoning-gym-{metadata.version('reasoning-gym')}-v1" in finished.text
        (record,) = (project.path / ".rsibench" / "runs").glob("*/record.json")
        assert main(["export", str(record), "--problems=problems.csv"]) == 0
        rows = csv.DictReader((project.path / "problems.csv").read_text().splitlines(True))
        right = [row for row in rows if float(row["score"]) == 1]
        assert len(right) == 10
        assert all(row["expected"] == row["answer"] for row in right)

    def test_a_scorer_that_passed_the_check_still_cannot_run_an_answer(self, tmp_path):
        problem = draw(task_of("SometimesEvaluates"), 0)
        marker = tmp_path / "ran"
        judgement = problem.score(plain_data.pack(f"open({str(marker)!r}, 'w')"))
        assert (judgement.score, judgement.fault.kind) == (0, "unscored")
        assert "its scorer runs text as code" in judgement.fault.detail
        assert not marker.exists()

    def test_an_answer_that_hangs_the_scorer_is_the_systems_fault(self, monkeypatch):
        monkeypatch.setattr(task_module, "SECONDS_TO_SCORE", 0.3)
        problem, other = draw(task_of("Hangs"), 0), draw(task_of("gcd"), 0)
        with pytest.raises(ValueError, match=r"takes over 0\.3 s of processor time"):
            problem.task.evaluate("wait", problem.expected)
        assert other.score(plain_data.pack(str(other.expected)))[:2] == (1, None)
