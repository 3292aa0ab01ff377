"""The logs in logs/ were written by the real tools, which the scripts beside them ran."""

import json
import shutil
from pathlib import Path
from statistics import mean

import pytest

from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.results import reading
from pytest_rsibench.results.outcomes import Arguments

LOGS = Path(__file__).parent / "logs"


def read(path, **arguments):
    [version] = reading.read(LOGS / path, Arguments(**arguments))
    return version


def scores(version):
    return [one.score for one in sorted(version.outcomes, key=lambda one: one.item)]


def copy(name, tmp_path):
    return shutil.copytree(LOGS / name, tmp_path / Path(name).name)


def edit(file, change):
    data = json.loads(file.read_text())
    change(data)
    file.write_text(json.dumps(data))


@pytest.mark.slow
class TestInspect:
    @pytest.fixture(autouse=True)
    def inspect(self):
        return pytest.importorskip("inspect_ai.log")

    @pytest.mark.parametrize(
        ("name", "score", "own"),
        [("before", None, "match"), ("after", None, "match"), ("scorers", "style.short", "short")],
    )
    def test_the_mean_is_inspects_own(self, inspect, name, score, own):
        log = inspect.read_eval_log(LOGS / f"inspect/{name}.eval", header_only=True)
        [metrics] = [one.metrics for one in log.results.scores if one.name == own]
        expected = (metrics.get("accuracy") or metrics["mean"]).value
        assert mean(scores(read(f"inspect/{name}.eval", score=score))) == pytest.approx(expected)

    def test_a_sample_has_its_texts_and_cost(self):
        one = read("inspect/after.eval").outcomes[0]
        assert (one.item, one.input, one.answer, one.expected) == ("1", "2 times 1", "2", "2")
        assert (one.tokens, one.usd) == (10, 0.01)

    def test_only_another_task_has_other_hashes(self):
        names = ["before.eval", "after.eval", "other-task.json"]
        before, after, other = (read(f"inspect/{name}").outcomes[0] for name in names)
        assert before.item == after.item == other.item
        assert before.item_hash == after.item_hash != other.item_hash

    def test_an_outage_is_missing_and_a_crash_is_zero(self):
        version = read("inspect/errors.eval")
        assert scores(version) == [1, None, 0, 1, 1, 0]
        assert "leaves out: 1" in version.notes[0]

    def test_a_scorers_crash_is_missing(self):
        assert scores(read("inspect/scorer-fails.eval")) == [1, None]

    def test_samples_after_a_stop_are_missing(self):
        version = read("inspect/stopped.eval")
        assert scores(version)[:4] == [1, 1, 1, None]
        assert scores(version)[5] is None
        assert "did not finish" in version.notes[0]

    def test_cached_replies_have_no_cost(self):
        version = read("inspect/cached.eval")
        assert [one.tokens for one in version.outcomes] == [None, None, 10]
        assert "cache: 2" in version.notes[0]

    def test_another_reducer_is_noted(self):
        assert "uses max" in read("inspect/best-of-two.eval").notes[0]

    @pytest.mark.parametrize(
        ("path", "score", "message"),
        [
            ("inspect", None, "several runs: after.eval, before.eval"),
            ("inspect/scorers.eval", None, "several scores: 'includes', .*'style.short'"),
            ("inspect/scorers.eval", "style.length", "not from 0 to 1"),
            ("inspect/scorers.eval", "reversed_labels", "its own `to_float`"),
        ],
    )
    def test_what_is_unclear_is_refused(self, path, score, message):
        with pytest.raises(InputError, match=message):
            read(path, score=score)

    @pytest.mark.parametrize("name", ["after.eval", "other-task.json"])
    def test_a_cut_log_is_refused(self, name, tmp_path):
        (tmp_path / name).write_bytes((LOGS / "inspect" / name).read_bytes()[:3000])
        with pytest.raises(InputError, match="cut short"):
            read(tmp_path)


class TestLmEval:
    @pytest.mark.parametrize(
        ("name", "task", "score", "chosen"),
        [
            ("before", "twice_written", "exact_match", "number"),
            ("after", "twice_written", "exact_match", "number"),
            ("after", "twice_written", "exact_match", "whole"),
            ("mixed", "twice_chosen", "acc", "none"),
        ],
    )
    def test_the_mean_is_lm_evals_own(self, name, task, score, chosen):
        [results] = LOGS.glob(f"lm-eval/{name}/*/results_*")
        own = json.loads(results.read_text())["results"][task][f"{score},{chosen}"]
        for path in (f"lm-eval/{name}", results, *results.parent.glob(f"samples_{task}*")):
            assert mean(scores(read(path, score=score, filter=chosen))) == pytest.approx(own)

    def test_a_document_has_its_texts_and_hash(self):
        one = read("lm-eval/after", filter="number").outcomes[0]
        assert (one.item, one.input, one.answer) == ("twice_written/0", "Twice 1", "2")
        assert len(one.item_hash) == 64

    def test_lower_is_better_is_turned_round(self):
        version = read("lm-eval/mixed", score="wrong")
        assert scores(version) == [1, 1, 1, 1, 1, 0]
        assert "twice_chosen is left out" in version.notes[0]

    def test_samples_alone_say_that_the_direction_is_unknown(self, tmp_path):
        shutil.copy(next(LOGS.glob("lm-eval/mixed/*/samples_twice_wrong*")), tmp_path / "a.jsonl")
        assert "give worst=1, best=0" in read(tmp_path / "a.jsonl").notes[0]

    @pytest.mark.parametrize(
        ("name", "arguments", "message"),
        [
            ("after", {}, "several filters: 'number', 'whole'"),
            ("mixed", {}, "several scores: 'acc', 'acc_norm'\\."),
            ("mixed", {"score": "f1"}, "no score 'f1'"),
            ("mixed", {"score": "wrong", "best": 1}, "a lower 'wrong' is better"),
            ("mixed", {"group": "doc"}, "`group` is for tables"),
        ],
    )
    def test_what_is_unclear_is_refused(self, name, arguments, message):
        with pytest.raises(InputError, match=message):
            read(f"lm-eval/{name}", **arguments)

    @pytest.mark.parametrize("into_line", [0, 40])
    def test_a_cut_file_is_refused(self, into_line, tmp_path):
        [file] = copy("lm-eval/after", tmp_path).glob("*/samples_*")
        lines = file.read_text().splitlines(keepends=True)
        file.write_text("".join(lines[:-1]) + lines[-1][:into_line])
        with pytest.raises(InputError, match="cut short"):
            read(file, filter="number")

    def test_two_runs_in_a_folder_are_refused(self, tmp_path):
        for name in ("before", "after"):
            shutil.copytree(LOGS / "lm-eval" / name, tmp_path, dirs_exist_ok=True)
        with pytest.raises(InputError, match="several runs"):
            read(tmp_path)

    def test_totals_alone_are_refused(self, tmp_path):
        shutil.copy(next(LOGS.glob("lm-eval/after/*/results_*")), tmp_path)
        with pytest.raises(InputError, match="--log_samples"):
            read(tmp_path)


class TestPromptfoo:
    FILE = LOGS / "promptfoo/two-prompts.json"

    @pytest.mark.parametrize(("score", "own"), [(None, "testPassCount"), ("score", "score")])
    def test_the_mean_is_promptfoos_own(self, score, own):
        columns = json.loads(self.FILE.read_text())["results"]["prompts"]
        versions = reading.read(self.FILE, Arguments(score=score))
        assert [one.name for one in versions] == ["Twice {{n}}", "Think. Twice {{n}}"]
        expected = [column["metrics"][own] / 6 for column in columns]
        assert [mean(scores(one)) for one in versions] == pytest.approx(expected)

    def test_the_order_of_keys_does_not_count(self, tmp_path):
        file = tmp_path / "sorted.json"
        file.write_text(json.dumps(json.loads(self.FILE.read_text()), sort_keys=True))
        assert reading.read(file, Arguments()) == reading.read(self.FILE, Arguments())

    def test_a_failed_assertion_is_no_error(self):
        one = read(self.FILE, versions=["Twice {{n}}"]).outcomes[-1]
        assert (one.score, one.error, one.input, one.answer) == (0, "", "Twice 6", "0")
        assert (one.tokens, one.usd) == (10, 0.01)

    @pytest.mark.parametrize(("score", "of_seven"), [(None, 0), ("digits", 1)])
    def test_an_outage_is_missing_and_a_crash_is_zero(self, score, of_seven):
        version = read("promptfoo/errors.json", score=score)
        assert scores(version) == [1, 1, of_seven, of_seven, 0, 0, None, None]

    def test_cached_replies_have_no_cost(self):
        version = read("promptfoo/errors.json")
        assert [one.usd for one in version.outcomes if "7" in one.item] == [None, None]
        assert "cache: 2" in version.notes[0]

    def test_a_failed_grader_gives_no_score_and_a_stop_is_noted(self, tmp_path):
        def change(log):
            [row] = log["results"]["results"] = log["results"]["results"][:1]
            row["gradingResult"]["componentResults"][0]["metadata"] = {"graderError": True}

        file = copy("promptfoo", tmp_path) / "errors.json"
        edit(file, change)
        assert scores(read(file)) == [None]
        assert "Only 1 of 4" in read(file).notes[0]

    def test_a_cut_file_is_refused(self, tmp_path):
        (tmp_path / "cut.json").write_bytes(self.FILE.read_bytes()[:3000])
        with pytest.raises(InputError, match="cut short"):
            read(tmp_path / "cut.json")


class TestHarbor:
    @pytest.mark.parametrize("name", ["before", "after"])
    def test_the_mean_is_harbors_own(self, name):
        job = json.loads((LOGS / "harbor" / name / "result.json").read_text())
        [own] = job["stats"]["evals"].values()
        version = read(f"harbor/{name}")
        assert mean(scores(version)) == pytest.approx(own["metrics"][0]["mean"])
        assert {(one.tokens, one.usd) for one in version.outcomes} == {(10, 0.01)}
        assert len({one.item_hash for one in version.outcomes}) == 4
        assert version.notes == []

    def test_an_outage_is_missing_and_a_crash_or_timeout_is_zero(self):
        assert scores(read("harbor/errors")) == [None, 0, 0, 1]

    def test_an_unfinished_job_is_noted(self, tmp_path):
        job = copy("harbor/after", tmp_path)
        next(job.glob("*/result.json")).unlink()
        assert "3 of its 4 trials" in read(job).notes[0]

    def test_a_trajectory_gives_the_input_and_the_answer(self, tmp_path):
        [trial] = copy("harbor/after", tmp_path).glob("twice-1*")
        steps = [{"source": "user", "message": "Twice 1"}, {"source": "agent", "message": "2"}]
        (trial / "agent").mkdir()
        (trial / "agent/trajectory.json").write_text(json.dumps({"steps": steps}))
        one = read(tmp_path).outcomes[0]
        assert (one.input, one.answer) == ("Twice 1", "2")

    @pytest.mark.parametrize(
        ("change", "message"),
        [
            (lambda one: one["verifier_result"]["rewards"].update(speed=1), "several scores"),
            (lambda one: one["agent_info"].update(name="other"), "several agents"),
            (lambda one: one.pop("task_name"), "not laid out as Harbor writes it"),
        ],
    )
    def test_what_is_unclear_is_refused(self, change, message, tmp_path):
        job = copy("harbor/after", tmp_path)
        edit(next(job.glob("*/result.json")), change)
        with pytest.raises(InputError, match=message):
            read(job)

    def test_a_folder_of_jobs_is_refused(self):
        with pytest.raises(InputError, match="several runs: after, before, errors"):
            read("harbor")
