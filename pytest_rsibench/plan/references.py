"""References to the user's factories and suites, and loading them in any process."""

import ast
import hashlib
import importlib
import importlib.util
import inspect
import pickle
import pkgutil
import re
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import ModuleType
from typing import Any, Self

from pytest_rsibench.common.failures import users_traceback
from pytest_rsibench.common.secrets import SECRET_NAME, remember, without_secrets
from pytest_rsibench.contract.errors import InputError, show, suggest
from pytest_rsibench.plan.versions import Version

Arguments = tuple[tuple[str, str], ...]
"""Keyword arguments, each as its name and the source of a literal."""

# Matches an argument's name or a dict's key, at any depth, in source that ast.unparse wrote.
_SECRET = re.compile(rf"[('\s]({SECRET_NAME})(?:=|': )(?!None\b)", re.IGNORECASE)

HARBOR = ("pytest_rsibench.adapters.harbor", "Harbor")
"""The module and the attribute that `harbor(...)` stands for."""

ORIGINALS: dict[bytes, object] = {}
"""What this process pickled. Unpickling a class where it was defined would replace its methods."""


@dataclass(frozen=True)
class Pickled:
    """An object that cannot be imported, since it is in a notebook, a script or a conftest.py."""

    data: bytes = field(repr=False)
    """A namespace: the object as `value`, and what it uses of `__main__` as `main`."""
    files: tuple[Path, ...]
    """The source files that it depends on."""
    digest: str | None = None
    """A hash of the object's definition, if no file holds that definition."""

    def load(self) -> Any:
        if self.data in ORIGINALS:
            return ORIGINALS[self.data]
        namespace = pickle.loads(self.data)
        # A state may hold instances of these classes, which pickle looks up by name.
        vars(sys.modules["__main__"]).update(namespace.main)
        return namespace


@dataclass(frozen=True)
class Reference:
    text: str
    """The reference as the user wrote it. Reports show it, and exams' logs are named by it."""
    module: str
    """A dotted name, or the path of a .py file."""
    attribute: str
    arguments: Arguments = ()
    pickled: Pickled | None = None
    """Stands in for the module."""
    version: Version | None = None
    """The version of a history that its system is to be."""

    def __str__(self) -> str:
        return self.text

    @classmethod
    def parse(cls, text: str, home: Path | None = None) -> Self:
        """`pkg.module:name` or `path/file.py:name`, perhaps with arguments. See `locate`."""
        target, arguments = split_arguments(text)
        if target == "command":
            return cls(text, "pytest_rsibench.adapters.command", "Command", arguments)
        if target == "harbor":
            return cls(text, *HARBOR, arguments)
        module, _, attribute = target.rpartition(":")
        if not module or not attribute:
            raise InputError(
                f"{text!r} does not name an object. Write pkg.module:name or path/file.py:name."
            )
        module = locate(module, home) if module.endswith(".py") else module
        return cls(text, module, attribute, arguments)

    @property
    def as_imported(self) -> Self:
        """What decides how it is imported. Only a version from git changes that."""
        tree = self.version.tree if self.version else None
        if tree is None:
            return replace(self, version=None)
        is_full_path = Path(self.module).is_absolute()
        module = str(tree.place_of(Path(self.module))) if is_full_path else self.module
        return replace(self, module=module)

    def load(self, root: Path) -> Any:
        # This process cuts errors and output short, and must know what to mask before it does.
        remember([self.text, self.version and self.version.name])
        found = self._module(root)
        for name in self.attribute.split("."):
            if not hasattr(found, name):
                known = [other for other in dir(found) if not other.startswith("_")]
                raise InputError(f"{self}: there is no attribute {name!r}. {suggest(name, known)}")
            found = getattr(found, name)
        return found

    def keywords(self, function: Callable[..., Any]) -> dict[str, Any]:
        """The arguments' values. Raises InputError for one that `function` does not take."""
        declared = self.arguments and parameters_of(function)
        if isinstance(declared, list) and all(p.kind != p.VAR_KEYWORD for p in declared):
            known = [parameter.name for parameter in declared]
            for name, _ in self.arguments:
                if name not in known:
                    raise InputError(
                        f"{self}: there is no argument {name!r}. {suggest(name, known)}"
                    )
        return {name: ast.literal_eval(source) for name, source in self.arguments}

    def files(self, root: Path) -> list[Path]:
        """The file that it points into, and the one where its object was written."""
        home = sys.modules.get(getattr(self.load(root), "__module__", None) or "")
        files = (getattr(module, "__file__", None) for module in (self._module(root), home))
        return list(self.pickled.files) if self.pickled else [Path(f) for f in files if f]

    def _module(self, root: Path) -> Any:
        try:
            if self.pickled:
                return self.pickled.load()
            if self.module.endswith(".py"):
                return _import_file(root / Path(self.module).expanduser())
            return importlib.import_module(self.module)
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            missing = error.name if isinstance(error, ModuleNotFoundError) else None
            if missing and f"{self.module}.".startswith(f"{missing}."):
                raise InputError(f"{self}: {_no_module(missing, root)}") from None
            raise InputError(f"{self}: importing it failed.\n{users_traceback(error)}") from None


def refuse_lookalikes(controls: Iterable[str]) -> None:
    """Raise InputError if two controls would have one name in the record."""
    names = [without_secrets(control) for control in controls]
    for name in names:
        if names.count(name) > 1:
            raise InputError(
                f"Two controls differ only in a secret, so reports would call both {name}. "
                "Make them differ in something else too, such as a space."
            )


def split_arguments(text: str) -> tuple[str, Arguments]:
    """`name(a=1)` as the name and its arguments. A path in the name may have brackets too."""
    for bracket in re.finditer(r"\(", text):
        try:
            call = ast.parse(f"f{text[bracket.start() :]}", mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            continue
        if isinstance(call, ast.Call) and isinstance(call.func, ast.Name):
            name = text[: bracket.start()].rstrip()
            return name, _literals(name, call)
    # A bracket opens arguments after `:name`, and after `.csv` unless the path goes on to a suffix.
    if match := re.match(r"(.*?(?::[\w.]+|\.\w+(?!.*\.[a-z]+(?::[\w.]+)?$)))\s*\(", text):
        raise InputError(
            f"{match[1]}: its arguments cannot be read. Write them as in Python, with the whole in "
            f"quotes for the shell: '{match[1]}(rate=0.1, name=\"a\")'."
        )
    return text, ()


def locate(path: str, home: Path | None) -> str:
    """A path is relative to `home` if that has such a file, and else to the current directory."""
    return str(home / path) if home and (home / path).exists() else path


def parameters_of(function: Callable[..., Any]) -> list[inspect.Parameter] | None:
    """The parameters of a callable, or None for a built-in that has no signature."""
    try:
        return list(inspect.signature(function).parameters.values())
    except ValueError:
        return None


def _literals(name: str, call: ast.Call) -> Arguments:
    found = {keyword.arg or "": keyword.value for keyword in call.keywords}
    if call.args or "" in found or len(found) < len(call.keywords):
        raise InputError(f"{name}: give each argument once, by name, as in {name}(rate=0.1).")
    if secret := _SECRET.search(ast.unparse(call)):
        raise InputError(
            f"{name}: {secret[1]} would be printed in every report. Have your code read it from an "
            "environment variable."
        )
    for key, node in found.items():
        try:
            ast.literal_eval(node)
        except (ValueError, TypeError):
            raise InputError(
                f"{name}: {key} is {show(ast.unparse(node))}, which is no literal. Write a number, "
                "text in quotes, True, False or None, or a list or dict of those."
            ) from None
    return tuple(sorted((key, ast.unparse(node)) for key, node in found.items()))


def _no_module(missing: str, root: Path) -> str:
    if "/" in missing:
        return f"a path must end in .py, as in {missing}.py:name."
    package, _, last = missing.rpartition(".")
    folders = getattr(sys.modules.get(package), "__path__", []) if package else [str(root)]
    nearby = [module.name for module in pkgutil.iter_modules(folders)]
    hint = suggest(last, nearby)
    if not hint.startswith("Did"):
        hint = "Install it, or start pytest in the directory that holds it."
    return f"there is no module {missing!r}. {hint}"


def _import_file(path: Path) -> ModuleType:
    path = path.resolve()
    if not path.is_file():
        nearby = [file.name for file in path.parent.glob("*.py")]
        raise InputError(f"There is no file {path}. {suggest(path.name, nearby)}")
    # Pickles name their modules, so use the name that an ordinary import would.
    top = path
    while (top.parent / "__init__.py").is_file():
        top = top.parent
    if str(top.parent) not in sys.path:
        sys.path.insert(0, str(top.parent))
    name = ".".join(path.with_suffix("").relative_to(top.parent).parts)
    try:
        found = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        found = None
    if found and found.origin and Path(found.origin).resolve() == path:
        return importlib.import_module(name)
    name = f"_rsi_{hashlib.sha256(path.read_bytes()).hexdigest()[:12]}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None and spec.loader is not None  # noqa: PT018
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    return sys.modules[name]
