import json
from pathlib import Path

import msgspec
import pytest
from jsonschema import Draft202012Validator

from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.record import files
from pytest_rsibench.record.schema import FORMAT, Record

ROOT = Path(__file__).parents[2]
SAMPLE = ROOT / "tests/samples/format-1/measured.json"
TEXT = SAMPLE.read_text()
SCHEMA = json.loads((ROOT / "docs/record.schema.json").read_text())


def json_schema():
    schema = msgspec.json.schema(Record)
    record = schema["$defs"]["Record"]
    record["required"] = [*files.ALWAYS_THERE, "settings"]
    record["properties"]["format"] = {"const": FORMAT}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


def edited(**changes):
    return json.dumps(json.loads(TEXT) | changes)


def without(key):
    return json.dumps({name: value for name, value in json.loads(TEXT).items() if name != key})


def test_the_published_schema_is_current():
    """If it is not, run this file as a script."""
    Draft202012Validator.check_schema(SCHEMA)
    assert json_schema() == SCHEMA


@pytest.mark.slow
@pytest.mark.parametrize("system", ["ladder:Climber", "four:Rising"])
def test_the_schema_takes_new_and_old_records(run, system):
    done = run(f"--rsi-system={system}", "--rsi-seeds=2", "--rsi-cycles=2", "--rsi-min=itq=0")
    for record in (done.record, json.loads(TEXT)):
        assert list(Draft202012Validator(SCHEMA).iter_errors(record)) == []


BROKEN = {
    "it lacks gates": without("gates"),
    "`settings`": without("settings"),
    "$.protocol": edited(protocol="guessed"),
    "$.seeds[0]": edited(seeds=["one"]),
    "$.composite.score": edited(composite={"score": "high"}),
    "`axis`": edited(measurements=[{"value": 1}]),
    "there is no format 0": edited(format=0),
    "$.format": edited(format="1"),
    "has format 2, and this version reads format 1. Upgrade": edited(format=2),
    "is not a pytest-rsibench record": "[1, 2]",
    "Only `compare` reads": '{"composite_score": 0.5}',
}
UNREADABLE = {
    "is empty": " \n",
    "is cut short": TEXT[:1000],
    "is not JSON": "<html>",
    "is damaged: Out of range float": edited(composite={"score": float("nan")}),
    "it lacks improves": edited(claims={}),
    "no seed": edited(seeds=[]),
}


@pytest.mark.parametrize("name", BROKEN)
def test_the_schema_rejects_a_broken_record(name):
    assert not Draft202012Validator(SCHEMA).is_valid(json.loads(BROKEN[name]))


@pytest.mark.parametrize("words", BROKEN | UNREADABLE)
def test_a_bad_file_gets_a_message_that_says_why(tmp_path, words):
    (path := tmp_path / "bad.json").write_text((BROKEN | UNREADABLE)[words])
    with pytest.raises(InputError, match=r"bad\.json") as error:
        files.load(path)
    assert words in str(error.value)


def test_a_folder_with_no_record(tmp_path):
    with pytest.raises(InputError, match=r"Cannot read .*record\.json"):
        files.load(tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_record_that_windows_saved_again(tmp_path, encoding):
    (path := tmp_path / "saved.json").write_text(TEXT, encoding, newline="\r\n")
    assert files.load(path) == files.load(SAMPLE)


if __name__ == "__main__":
    (ROOT / "docs/record.schema.json").write_text(json.dumps(json_schema(), indent=1) + "\n")
