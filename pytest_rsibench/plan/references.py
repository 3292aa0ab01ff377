"""Finding the factory and the suite that the user named."""

import hashlib
import importlib
import importlib.util
import inspect
import pkgutil
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from pytest_rsibench.contract.errors import InputError, suggest
from pytest_rsibench.contract.failures import users_traceback
from pytest_rsibench.plan.factory import awaited
from pytest_rsibench.plan.seeding import derive, reseed


def load(reference: str, root: Path) -> Any:
    """The object named by `pkg.mod:name` or `path/file.py:name`."""
    module, names = load_module(reference, root), reference.rpartition(":")[2]
    found: Any = module
    for name in names.split("."):
        if not hasattr(found, name):
            known = [other for other in dir(found) if not other.startswith("_")]
            raise InputError(f"{reference}: there is no attribute {name!r}. {suggest(name, known)}")
        found = getattr(found, name)
    return found


def load_module(reference: str, root: Path) -> ModuleType:
    """The module that a reference points into."""
    where, _, name = reference.rpartition(":")
    if not where or not name:
        raise InputError(
            f"{reference!r} does not name an object. Write pkg.module:name or path/file.py:name."
        )
    try:
        if where.endswith(".py"):
            return _import_file(root / Path(where).expanduser())
        return importlib.import_module(where)
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        missing = error.name if isinstance(error, ModuleNotFoundError) else None
        if missing and f"{where}.".startswith(f"{missing}."):
            raise InputError(f"{reference}: {_no_module(missing, root)}") from None
        raise InputError(f"{reference}: importing it failed.\n{users_traceback(error)}") from None


def defining_files(reference: str, root: Path) -> list[Path]:
    """The file that a reference points into, and the one where its object was written."""
    home = sys.modules.get(getattr(load(reference, root), "__module__", None) or "")
    files = (getattr(module, "__file__", None) for module in (load_module(reference, root), home))
    return [Path(file) for file in files if file]


def make_system(factory: Callable[..., Any], seed: int, workdir: Path) -> Any:
    """Call a factory, in the same way in every process."""
    reseed(derive(seed, "factory"))
    return awaited(factory(**factory_arguments(factory, seed=seed, workdir=workdir)))


def factory_arguments(factory: Callable[..., Any], **offered: object) -> dict[str, object]:
    """Those of the offered arguments that the factory declares."""
    try:
        declared = inspect.signature(factory).parameters.values()
    except ValueError:
        return {}
    for parameter in declared:
        variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        if parameter.default is parameter.empty and not variadic and parameter.name not in offered:
            raise InputError(
                f"The factory needs an argument {parameter.name!r}, but can be given only "
                f"{' and '.join(offered)}. Give it a default, or wrap it in a function."
            )
    return {p.name: offered[p.name] for p in declared if p.name in offered}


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
