"""References with arguments, such as `agent:Agent(rate=0.1)`."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_rsibench import InputError
from pytest_rsibench.plan.references import Reference
from pytest_rsibench.plan.suite_source import find_suite

TINY = ("rsibench", "--rsi-seeds=1", "--rsi-cycles=1", "--rsi-axes=itq")

AGENT = """
from dataclasses import replace
import ladder

class Agent(ladder.Climber):
    def __init__(self, seed, rate=0.1, note=""):
        super().__init__(seed)
        self.rate = rate
    def solve(self, problem):
        return 0.2 + self.rate * self.state["steps"]

class Parrot(ladder.Climber):
    def solve(self, problem):
        return problem.input

def suite(names=("a",)):
    return replace(ladder.suite, heldout=[ladder.Rung(name) for name in names])
"""

SYSTEM = 'agent:Agent(rate=0.4, note="a, b: (c)")'
CONTROL = 'agent.py:Agent(rate=0.2, note="d e")'
SUITE = 'agent:suite(names=["x", "y"])'


@pytest.fixture(autouse=True)
def agent(project):
    project.makepyfile(agent=AGENT)
    rows = "".join(f"{n},{n}.0\n" for n in range(10))
    for name in ("tasks.csv", "tasks (1).csv", "tasks(a=1).csv"):
        (project.path / name).write_text(f"ask,ideal\n{rows}")


@pytest.mark.slow
@pytest.mark.parametrize("where", ["command line", "ini", "toml"])
def test_a_system_a_control_and_a_suite_take_arguments(project, run, where):
    flags = []
    if where == "ini":
        project.makeini(
            f"[pytest]\nrsi_system = {SYSTEM}\nrsi_control = {CONTROL}\nrsi_suite = {SUITE}"
        )
    elif where == "toml":
        project.makepyprojecttoml(f"""
            [tool.pytest.ini_options]
            rsi_system = '{SYSTEM}'
            rsi_control = ['{CONTROL}']
            rsi_suite = '{SUITE}'
        """)
    else:
        flags = [f"--rsi-system={SYSTEM}", f"--rsi-control={CONTROL}", f"--rsi-suite={SUITE}"]
    done = run(*TINY, *flags)
    assert (done.code, done.record["system"]) == (0, SYSTEM)
    itq = done.record["axes"]["itq"]
    assert itq["by_task"] == pytest.approx({"x": 0.4 / 0.8, "y": 0.4 / 0.8})
    assert itq["controls"][CONTROL]["score"] == pytest.approx(0.2 / 0.8)


def test_a_data_file_takes_the_arguments_of_from_file(run):
    suite = 'tasks (1).csv(input="ask", expected="ideal", scorer="numeric", name="sums")'
    done = run(*TINY, "--rsi-system=agent:Parrot", f"--rsi-suite={suite}")
    assert (done.code, done.record["suite"]) == (0, "sums")
    assert done.record["arms"]["system"]["score"] == 1


@pytest.mark.parametrize(
    "name", ["tasks (1).csv", "tasks(a=1).csv", "a.b (1).csv", "v1.0(x)/t.csv"]
)
@pytest.mark.parametrize(
    ("ending", "arguments"),
    [("", ()), (":numeric", (("scorer", "'numeric'"),)), ("(seed=1)", (("seed", "1"),))],
)
def test_a_data_file_may_have_brackets_in_its_name(name, ending, arguments):
    source = find_suite(name + ending, {})
    assert (str(source.data_file), source.reference.arguments) == (name, arguments)


@pytest.mark.parametrize("name", ["agent (1).py", "old.v2 (copy)/agent.py", "it's (a=1).py"])
@pytest.mark.parametrize("ending", ["", "(rate=0.5)"])
def test_a_module_may_have_brackets_in_its_name(project, name, ending):
    (project.path / name).parent.mkdir(exist_ok=True)
    (project.path / name).write_text("def make(rate=0): ...")
    reference = Reference.parse(f"{name}:make{ending}")
    assert reference.keywords(reference.load(project.path)) == ({"rate": 0.5} if ending else {})


@pytest.mark.parametrize(
    "arguments",
    [
        "rate=open('made', 'w')",
        "rate=[open('made', 'w')]",
        "rate=f\"{open('made', 'w')}\"",
        "**{'rate': open('made', 'w')}",
        "rate=1) or open('made', 'w'",
        "rate=1)(open('made', 'w')",
    ],
)
def test_nothing_but_literals_is_evaluated(project, arguments):
    with pytest.raises(InputError):
        Reference.parse(f"agent:Agent({arguments})").load(project.path)
    assert not (project.path / "made").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("(0.1)", "give each argument once, by name"),
        ("(rate=1, rate=2)", "give each argument once, by name"),
        ("(note=fast)", "note is 'fast', which is no literal"),
        ("(rate=1/3)", "which is no literal"),
        ("(rate={[]: 1})", "which is no literal"),
        ("(rate=0.1", "its arguments cannot be read"),
        ("(note=a b)", "its arguments cannot be read"),
        ("(note='a.txt", "its arguments cannot be read"),
    ],
)
def test_arguments_that_cannot_be_read(arguments, message):
    with pytest.raises(InputError, match=message):
        Reference.parse(f"agent:Agent{arguments}")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--rsi-system=agent:Agent(rat=1)", "no argument 'rat'. Did you mean 'rate'"),
        ("--rsi-system=agent:Agent(seed=1)", "gives the factory its own seed"),
        ("--rsi-control=agent:Agent(rat=1)", "no argument 'rat'"),
        ("--rsi-suite=agent:suite(name=1)", "no argument 'name'. Did you mean 'names'"),
        ("--rsi-suite=ladder:suite(cycles=1)", "leave out the arguments"),
        ("--rsi-suite=tasks.csv(inptu='ask')", "Did you mean 'input'"),
        ("--rsi-suite=tasks.csv:exact(scorer='numeric')", "names the scorer twice"),
        ("--rsi-suite=tasks.csv(input='ask', expected='ideal', scorer='best')", "no scorer 'best'"),
    ],
)
def test_arguments_that_do_not_fit(run, flag, message):
    done = run(*TINY, "--rsi-system=agent:Agent", flag)
    assert done.code != 0
    assert message in done.text
    assert "INTERNALERROR" not in done.text


@pytest.mark.slow
def test_changed_arguments_refuse_a_resume(run):
    def attempt(*more, system="rate=0.2", control="rate=0.3", suite="names=['x']"):
        return run(
            *TINY,
            f"--rsi-system=agent:Agent({system})",
            f"--rsi-control=agent:Agent({control})",
            f"--rsi-suite=agent:suite({suite})",
            *more,
        )

    assert attempt().code == 0
    for change in ({"system": "rate=0.4"}, {"control": "rate=0.4"}, {"suite": "names=('x',)"}):
        done = attempt("--rsi-resume", **change)
        assert (done.code, "Cannot resume" in done.text) == (4, True), change
    assert attempt("--rsi-resume").code == 0


@pytest.mark.parametrize("option", ["system", "control", "suite"])
def test_a_key_is_refused_and_not_shown(project, run, option):
    done = run(
        *TINY, "--rsi-system=agent:Agent", f"--rsi-{option}=agent:Agent(api_key='sk-made-up')"
    )
    assert done.code == 4
    assert "environment variable" in done.text
    assert "sk-made-up" not in done.text
    assert not (project.path / ".rsibench").exists()


@pytest.mark.parametrize(
    "arguments",
    [
        "api_key=sk-made-up",
        "api_key='sk-made-up'",
        "'sk-made-up'",
        "OPENAI_API_KEY='sk-made-up'",
        "api_key='sk-made-up', note=a b",
        "client={'api_key': 'sk-made-up'}",
        "client=Client(api_key='sk-made-up')",
    ],
)
def test_a_key_is_not_shown_however_it_is_written(arguments):
    with pytest.raises(InputError) as raised:
        Reference.parse(f"agent:Agent({arguments})")
    assert "made" not in str(raised.value)


@pytest.mark.parametrize("arguments", ["api_key=None", "max_tokens=5", "note='my password'"])
def test_what_holds_no_key_is_allowed(arguments):
    assert Reference.parse(f"agent:Agent({arguments})").arguments


def test_literals_survive_the_trip():
    scalars = st.none() | st.booleans() | st.integers() | st.binary() | st.text("a'\"\\\n():,=.é ")
    literals = st.recursive(
        scalars | st.floats(allow_nan=False, allow_infinity=False),
        lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(scalars, inner),
        max_leaves=5,
    )

    @given(literals)
    def check(value):
        reference = Reference.parse(f"old (1)/agent.py:Agent(value={value!r})")
        assert (reference.module, reference.attribute) == ("old (1)/agent.py", "Agent")
        assert repr(reference.keywords(lambda value: None)) == repr({"value": value})

    check()
