"""A run folder holds a hash of the pickled suite that `run()` was given.

If one of these names moved, a run that an earlier release started could not be resumed.
"""

import io
import pickle

import pytest

from pytest_rsibench.experiment.objects import reference_to
from pytest_rsibench.suites.data import from_rows

IN_EVERY_SUITE = {
    "contract.data_facts:DataFacts",
    "contract.suite:Suite",
    "suites._data.tasks:Rows",
}


class Recorder(pickle.Unpickler):
    def __init__(self, data):
        super().__init__(io.BytesIO(data))
        self.names = set()

    def find_class(self, module, name):
        self.names.add(f"{module.removeprefix('pytest_rsibench.')}:{name}")
        return super().find_class(module, name)


@pytest.mark.parametrize(
    ("scorer", "names"),
    [
        ("exact", ["plain:exact"]),
        ("answer", ["readings:ReadingScorer", "readings:answer", "stated_text:answer"]),
        ("number", ["readings:number", "final_number:number"]),
        ("choice", ["readings:choice", "choices:choice"]),
    ],
)
def test_a_data_suite_pickles_under_the_released_names(scorer, names):
    rows = [{"input": f"{n}?\nA) 7\nB) 8", "expected": 1} for n in range(10)]
    recorder = Recorder(pickle.dumps(from_rows(rows, scorer=scorer)))
    recorder.load()
    assert recorder.names >= IN_EVERY_SUITE | {f"suites._data.{name}" for name in names}


def test_a_data_suite_has_the_hash_that_version_0_3_gave_it():
    suite = from_rows([{"input": f"{n}?", "expected": n} for n in range(10)])
    released = "a7083812f8f2489a4ba4609f602c2a608e534f465c11880fe5d2287a62d230f4"
    assert reference_to(suite, set()).pickled.digest == released


def test_a_reworded_hint_leaves_the_hash_as_it_was():
    suite = from_rows([{"id": n, "input": f"{n}?", "expected": n} for n in range(10)])
    assert suite._data.notices == {"columns-unused": "The system does not see these columns: 'id'."}
    released = "628c1b569530bb8455c7eda10c75035b02c6fd3aff72c617cc74d4dc3dc44e54"
    assert reference_to(suite, set()).pickled.digest == released
