from pathlib import Path

import pytest
import xmlschema
from junitparser import JUnitXml

from pytest_rsibench.cli import main
from pytest_rsibench.record import files
from pytest_rsibench.reports import junit

ROOT = Path(__file__).parents[2]
SCHEMA = ROOT / ".schemas/junit-10.xsd"
SAMPLE = ROOT / "tests/samples/format-1/measured.json"
OPTIONS = (
    *("--rsi-system=ladder:Climber", "--rsi-seeds=2", "--rsi-cycles=1", "--rsi-axes=itq,ssm"),
    *("--rsi-min=itq=0.9", "--rsi-min=ssm=0.9", "--rsi-json=record.json"),
)


def read(path):
    [suite] = JUnitXml.fromfile(str(path))
    cases = sorted((c.classname, c.name, [r.message for r in c.result]) for c in suite)
    assert (suite.tests, suite.failures) == (len(cases), sum(bool(case[2]) for case in cases))
    return cases, {entry.name: entry.value for entry in suite.properties()}


@pytest.mark.slow
def test_the_same_cases_and_properties_with_xdist_and_from_the_record(run):
    assert run(*OPTIONS, "--junitxml=one.xml").code == 1
    assert run(*OPTIONS, "--junitxml=two.xml", "-n2").code == 1
    cases, properties = read("one.xml")
    assert read("two.xml") == (cases, properties)
    gates = [
        ("rsibench", "gate[itq]", ["itq is 0.125, below the minimum of 0.9."]),
        ("rsibench", "gate[ssm]", []),
    ]
    assert cases[:2] == gates
    assert ("rsibench", "test_itq[seed001-b]", []) in cases
    assert float(properties["rsi.itq"]) == pytest.approx(0.125)
    assert properties["rsi.mas"] == "not measured"
    assert properties["rsi.composite.partial"] == "partial: without smd, odr, mas, agg"
    assert (properties["rsi.seeds"], properties["rsi.itq.weight"]) == ("0,1", "1.0")
    ends = [float(properties[f"rsi.itq.{end}"]) for end in ("lower", "upper")]
    assert tuple(ends) == files.load(Path("record.json")).axes["itq"].interval
    assert "rsi.mas.lower" not in properties
    assert main(["report", "record.json", "--junit=again.xml"]) == 0
    assert read("again.xml") == (gates, properties)


@pytest.mark.parametrize("claims", [[], ["learns"]])
def test_an_axis_named_like_a_claim_or_the_ladder_keeps_its_property(run, project, claims):
    project.makepyfile(
        test_own="""
        import pytest

        @pytest.mark.rsi_axis("learns")
        def test_one(rsi_score):
            rsi_score(0.25)

        @pytest.mark.rsi_axis("ladder")
        def test_other(rsi_score):
            rsi_score(0.5)
        """
    )
    asked = [f"--rsi-claims={claim}" for claim in claims]
    done = run(*OPTIONS[:3], "--rsi-axes=learns,ladder", "--junitxml=own.xml", *asked)
    _, properties = read("own.xml")
    assert (properties["rsi.learns"], properties["rsi.ladder"]) == ("0.25", "0.5")
    assert ("contrast:learns" in done.record["checks"]) == bool(claims)


def test_users_text_reads_back(tmp_path):
    record = files.load(SAMPLE)
    record.gates[1].message = '\x1b\x00 <b> & "é" ]]>'
    (path := tmp_path / "junit.xml").write_bytes(junit.render(record))
    assert ("rsibench", "gate[ssm]", [r'\x1b\x00 <b> & "é" ]]>']) in read(path)[0]


@pytest.mark.skipif(not SCHEMA.exists(), reason="no .schemas/junit-10.xsd; .ci/run fetches it")
def test_both_files_are_valid_xunit2(run):
    run(*OPTIONS, "--junitxml=pytest.xml")
    main(["report", "record.json", "--junit=again.xml"])
    schema = xmlschema.XMLSchema(SCHEMA)
    for name in ("pytest.xml", "again.xml"):
        assert list(schema.iter_errors(name)) == []
