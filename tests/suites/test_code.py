import math
import textwrap
from pathlib import Path

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.suites.code import CodeResult, run_code

ATOMS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()
PLAIN = st.recursive(
    ATOMS | st.binary() | st.frozensets(ATOMS) | st.sets(ATOMS),
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(ATOMS, inner),
    max_leaves=8,
)


def evaluated(*expressions, **limits):
    source = "import os, subprocess\ndef f(text): return eval(text)"
    return run_code(source, "f", [(text,) for text in expressions], **limits)


@settings(max_examples=6)
@given(st.lists(PLAIN, min_size=3, max_size=6))
@pytest.mark.slow
def test_plain_data_comes_back_as_it_went(values):
    results = run_code("def f(x): return x", "f", [(value,) for value in values])
    assert results == [CodeResult(value) for value in values]
    assert [type(result.value) for result in results] == [type(value) for value in values]


def test_numpy_values_come_back_as_built_in_ones():
    source = "import numpy as np\ndef f(): return np.eye(2), np.int64(3), np.nan"
    [result] = run_code(source, "f", [()], seconds=30)
    assert result.value[:2] == ([[1, 0], [0, 1]], 3)
    assert math.isnan(result.value[2])


@pytest.mark.parametrize(
    ("expression", "error"),
    [
        ("1 / 0", "ZeroDivisionError: division by zero"),
        ("exit(1)", "SystemExit: 1"),
        ("os._exit(0)", "ended without a result"),
        ("input()", "EOFError"),
        ("sum(iter(int, 1))", "TimeoutError: no result in 0.5 s"),
        ("len(bytearray(2**29))", "MemoryError"),
        ("'x' * 2**21", "more than 1 MiB"),
        ("[object()]", "not plain data"),
        ("subprocess.Popen(['true'])", "may not start"),
    ],
)
def test_a_failure_costs_only_its_own_call(expression, error):
    before, failed, after = evaluated("1", expression, "2", seconds=0.5, memory=2**28)
    assert (before, failed.value, after) == (CodeResult(1), None, CodeResult(2))
    assert error in failed.error


@pytest.mark.parametrize(
    ("source", "error"),
    [
        ("def f(:", "SyntaxError"),
        ("def g(): pass", "defines no function 'f'"),
        ("while True: print('x' * 1000)", "TimeoutError"),
        (None, "None, not text"),
    ],
)
def test_code_that_does_not_load_fails_every_call(source, error):
    first, second = run_code(source, "f", [(), ()], seconds=0.5)
    assert first == second
    assert error in first.error


def test_the_caller_s_files_modules_and_variables_are_left_alone(tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("MODEL_KEY", "mine")
    (scorer := tmp_path / "scorer.py").write_text("kept")
    written, removed, *others = evaluated(
        f"open({str(scorer)!r}, 'w')",
        f"os.remove({str(scorer)!r})",
        "os.environ.get('MODEL_KEY')",
        "setattr(__import__('math'), 'pi', 3)",
        "print('x' * 10**7)",
    )
    assert "may not change" in written.error
    assert "may not change" in removed.error
    assert others == [CodeResult(None)] * 3
    assert (scorer.read_text(), math.pi > 3, capfd.readouterr().out) == ("kept", True, "")


def test_no_process_or_file_is_left_behind():
    source = """
        import os, time
        def f(hang):
            open("note", "w").close()
            time.sleep(hang)
            return os.getpid(), os.getcwd()
    """
    done, hung = run_code(textwrap.dedent(source), "f", [(0,), (600,)], seconds=0.5)
    assert "TimeoutError" in hung.error
    assert not psutil.pid_exists(done.value[0])
    assert not Path(done.value[1]).exists()


@pytest.mark.parametrize(
    ("calls", "limits", "message"),
    [
        ([[1, 2]], {}, "tuple of arguments"),
        ([()], {"seconds": 0}, "seconds is 0"),
        ([()], {"memory": 512}, "in bytes"),
    ],
)
def test_bad_arguments_are_named(calls, limits, message):
    with pytest.raises(InputError, match=message):
        run_code("def f(): pass", "f", calls, **limits)
