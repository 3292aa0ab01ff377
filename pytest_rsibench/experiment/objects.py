"""References to the objects that `run()` is given, so that other processes can get them.

An object that can be imported is named as on the command line. Any other, such as a class in a
notebook, is pickled by value, and a digest of its definition stands in for its source file.
"""

import copy
import hashlib
import io
import sys
from functools import partial, reduce
from importlib.machinery import PathFinder
from pathlib import Path
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import cloudpickle

from pytest_rsibench.common.failures import headline
from pytest_rsibench.contract import Suite
from pytest_rsibench.contract.data_facts import DataFacts
from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.plan.references import ORIGINALS, Pickled, Reference
from pytest_rsibench.plan.source_hashes import is_own


def reference_to(value: Any, taken: set[str]) -> Reference:
    """`taken` has the names that other arms have. Logs go by name, so each must be different."""
    named = value.func if isinstance(value, partial) else value
    module = getattr(named, "__module__", None) or "__main__"
    name = getattr(named, "__qualname__", type(named).__name__)
    text = value.name if isinstance(value, Suite) else f"{module}:{name}"
    if _is_importable(value):
        reference = Reference.parse(text)
    else:
        while text in taken:
            text += "'"
        reference = Reference(text, module, "value", pickled=_pickled(value, text))
    taken.add(text)
    return reference


def _pickled(value: Any, text: str) -> Pickled:
    if isinstance(value, partial) and hasattr(value.func, "suite"):
        suite, value = value.func.suite, copy.copy(value)
        value.suite = suite
    buffer = io.BytesIO()
    survey = _Survey(buffer)
    try:
        survey.dump(value)
        namespace = SimpleNamespace(value=value, main=survey.main)
        data = cloudpickle.dumps(namespace)
    except Exception as error:
        raise InputError(
            f"{text} cannot be sent to another process ({headline(error)}). Have it make its "
            "clients, locks and open files itself, and not use global ones; or put it in a module."
        ) from None
    ORIGINALS[data] = namespace
    return Pickled(data, tuple(sorted(survey.files)), hashlib.sha256(buffer.getvalue()).hexdigest())


class _Survey(cloudpickle.Pickler):  # type: ignore[misc]
    """Notes what an object uses, and writes its definition in a form that is only for hashing.

    A real pickle differs from one session to the next, so a run could not be resumed by its hash.
    """

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.main: dict[str, object] = {}
        self.files: set[Path] = set()

    def persistent_id(self, value: object) -> object:
        if isinstance(value, CodeType):  # Its file name has the id of the notebook's kernel.
            return value.co_code, value.co_consts, value.co_names
        if type(value) is set or type(value) is frozenset:  # Its order differs between processes.
            return sorted(value, key=repr)
        if type(value) is str:  # Equal texts are pickled differently if they are one object.
            return _HASHED_AS.get(value, value).encode(errors="surrogatepass")
        return None

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type | FunctionType | ModuleType):
            self._note(value)
        if isinstance(value, Suite) and value._near_copies:
            # Stored runs hold hashes of the rows before grouping, from which the groups follow.
            apart = value._near_copies.apart
            return vars(apart).get("_hashed_as", apart).__reduce_ex__(self.proto)
        if isinstance(value, Suite) and "_hashed_as" in vars(value):
            # Stored runs hold hashes of a data suite's notices as they were worded then.
            return vars(value)["_hashed_as"].__reduce_ex__(self.proto)
        if isinstance(value, DataFacts):
            # Stored runs hold hashes of these fields alone. The rest add no content to the rows.
            return DataFacts, (value.columns, value.rows, value.notices, value.digest)
        reduced = super().reducer_override(value)
        if not isinstance(value, type) or reduced is NotImplemented or len(reduced) < 3:
            return reduced
        # A class that is pickled by value gets a random id, and a cache once it has an instance.
        members = {name: x for name, x in reduced[2][0].items() if name not in _NOT_DEFINING}
        return str, (value.__qualname__,), (value.__bases__, members)

    def _note(self, value: Any) -> None:
        name = value.__name__
        module = value if isinstance(value, ModuleType) else sys.modules.get(value.__module__)
        if module is sys.modules["__main__"]:
            if getattr(module, name, None) is value:
                self.main[name] = value
        elif (file := getattr(module, "__file__", None)) and is_own(Path(file).resolve()):
            self.files.add(Path(file))


_HASHED_AS = {"pytest_rsibench.common.command_lines": "pytest_rsibench.contract.command_lines"}
"""Stored runs hold hashes in which a module has the name that it had then."""
_NOT_DEFINING = ("__slotnames__", "__firstlineno__")


def _is_importable(value: Any) -> bool:
    module = sys.modules.get(getattr(value, "__module__", None) or "")
    if module is sys.modules["__main__"] or not getattr(module, "__file__", None):
        return False
    names = getattr(value, "__qualname__", "").split(".")
    found = reduce(lambda holder, name: getattr(holder, name, None), names, module)
    # pytest can import a test module under a name that nothing else would find.
    top = value.__module__.partition(".")[0]
    return found is value and PathFinder.find_spec(top, ["", *sys.path]) is not None
