import gzip
import json

import pytest

from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.results.outcomes import Arguments, Outcome
from pytest_rsibench.results.reading import read

LONG = "version,item,score\nold,1,0\nold,2,0.5\nnew,1,1\nnew,2,\n"
ROWS = [
    {"version": "old", "item": 1, "score": 0},
    {"version": "old", "item": 2, "score": 0.5},
    {"version": "new", "item": 1, "score": 1},
    {"version": "new", "item": 2, "score": None},
]
SCORES = [("old", [("1", 0), ("2", 0.5)]), ("new", [("1", 1), ("2", None)])]


@pytest.fixture
def read_file(tmp_path):
    def read_file(content, name="runs.csv", **arguments):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read(path, Arguments(**arguments))

    return read_file


def scores(versions):
    return [(one.name, [(x.item, x.score) for x in one.outcomes]) for one in versions]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("runs.csv", LONG),
        ("runs.csv", LONG.encode("utf-16")),
        ("runs.csv.gz", gzip.compress(LONG.encode(), mtime=0)),
        ("runs.csv", "Runs\n\nVersion;Item;Score\nold;1;0\nOld ;2.0;0,5\nnew; 1;pass\nnew;2;NA\n"),
        ("runs.tsv", "version\titem\tscore\nold\t1\t0%\nold\t2\t50%\nnew\t1\t100%\nnew\t2\n"),
        ("runs.csv", "version,item,score\nold,1,0\nold,2,0.500\nnew,1,1.000\nnew,2,\n"),
        ("runs.json", json.dumps({"rows": ROWS})),
        ("runs.jsonl", "\n".join(map(json.dumps, ROWS))),
    ],
    ids=["csv", "utf-16", "gzip", "typed by hand", "percent", "three decimals", "json", "lines"],
)
def test_a_long_table_is_read_in_every_form(read_file, name, content):
    assert scores(read_file(content, name)) == SCORES


def test_data_frames_and_parquet_files_are_read(tmp_path):
    pandas = pytest.importorskip("pandas")
    pytest.importorskip("pyarrow")
    frame = pandas.DataFrame(ROWS)
    frame.to_parquet(tmp_path / "runs.parquet")
    for source in (frame, ROWS, tmp_path / "runs.parquet"):
        assert scores(read(source, Arguments())) == SCORES


def test_a_wide_table_has_a_column_for_each_version(read_file):
    assert scores(read_file("item,new,old\n1,1,0\n2,,0.5\n", versions=["old", "new"])) == SCORES


def test_a_wide_version_called_task_is_not_also_the_task(read_file):
    first, _ = read_file("item,task,new\n1,1,0\n", versions=["task", "new"])
    assert first.outcomes == [Outcome("1", 1.0)]


def test_without_a_version_column_the_file_is_the_version(read_file):
    found = read_file("id,ok\naB,true\nAb,false\n", "v1.2.csv", item="id", score="ok")
    assert scores(found) == [("v1.2", [("aB", 1), ("Ab", 0)])]


def test_versions_are_taken_in_the_order_given_and_the_others_are_not_read(read_file):
    assert scores(read_file(LONG + "broken,1,oops\n", versions=["new", "old"])) == SCORES[::-1]


def test_where_selects_rows_before_any_is_judged(read_file):
    text = "item,score,split,k\na,1,test,1\nb,77,train,1\nc,0,Test,2\nd,0,test,3\n"
    found = read_file(text, where={"split": "test", "k": [1, 2]})
    assert scores(found) == [("runs", [("a", 1), ("c", 0)])]


def test_tasks_and_groups_are_used_unasked_and_seeds_only_if_named(read_file):
    text = "item,score,task,group,seed\na,1,sums,g,0\na,0,sums,g,1\n"
    [unasked], [named] = read_file(text), read_file(text, seed="seed")
    assert unasked.outcomes == [Outcome("a", 1, "sums", "g"), Outcome("a", 0, "sums", "g")]
    assert 'seed="seed"' in unasked.notes[0]
    assert ([one.seed for one in named.outcomes], named.notes) == (["0", "1"], [])


def test_true_and_one_differ_on_a_longer_scale():
    rows = [{"item": "a", "score": True}, {"item": "b", "score": 1}]
    assert scores(read(rows, Arguments(best=10))) == [("table", [("a", 1), ("b", 0.1)])]


@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        ("id,score\n1,1\n", {}, 'no column .item.*item="id".*an Inspect log'),
        ("item,old,new\n1,1,0\n", {}, r"no column .score.*versions=\["),
        ("item,old,new\n1,1,0\n", {"versions": ["old", "nwe"]}, "no column 'nwe'.*'new'"),
        (LONG, {"versions": ["old", "neww"]}, "no version 'neww'. Did you mean 'new'"),
        (LONG, {"versions": ["old", "old"]}, "'old' twice"),
        (LONG, {"versions": "old"}, "Give a list"),
        (LONG, {"group": "passage"}, "no column 'passage'"),
        (LONG, {"where": {"version": "odl"}}, "has 'odl' in the column 'version'"),
        (LONG, {"filter": "strict"}, "is for lm-eval"),
        (LONG + ",3,1\n", {}, "line 6: version is empty"),
        (LONG + "new,,1\n", {}, "line 6: item is empty"),
        (LONG + "Total,,1.5\n", {}, "line 6: the last row, 'Total', seems to sum up"),
        (LONG + "new,Mean,0.5\n", {}, "line 6: the last row, 'Mean', seems to sum up"),
        (LONG + "new,3,85\n", {}, "line 6: the score 85.* is not from 0 to 1"),
        (LONG + "new,3,timeout\n", {}, "line 6: 'timeout' is not a score"),
        ("item,score\n1,50%\n", {"best": 100}, "has percentages"),
        ("item,score\n1,1.250\n", {"best": 5000}, "either 1.25 or 1250"),
        ('{"item": 1, "score": [1, 0]}', {}, "not one score"),
        (b"%PDF-1.7\n\xe2\xe3", {}, "is a PDF document"),
        ("<!DOCTYPE html>\n<html>", {}, "is a web page"),
        ("version https://git-lfs.github.com/spec/v1\n", {}, "Git LFS pointer"),
    ],
)
def test_a_table_that_cannot_be_judged_is_refused(read_file, content, arguments, message):
    with pytest.raises(InputError, match=message):
        read_file(content, **arguments)


def test_an_empty_folder_and_a_missing_file_are_told_apart(tmp_path):
    with pytest.raises(InputError, match="a folder with no log"):
        read(tmp_path, Arguments())
    with pytest.raises(InputError, match="no file or folder"):
        read(tmp_path / "gone.csv", Arguments())
