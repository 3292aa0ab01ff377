"""Calls a system's factory with the arguments that it declares, in the system's process."""

from pathlib import Path
from typing import Any

from pytest_rsibench.contract.errors import InputError, show
from pytest_rsibench.plan.event_loop import awaited
from pytest_rsibench.plan.references import Reference, parameters_of
from pytest_rsibench.plan.seeding import derive, reseed


def make_system(reference: Reference, root: Path, seed: int, workdir: Path) -> Any:
    """Call a factory, in the same way in every process."""
    factory = reference.load(root)
    if not callable(factory):
        raise InputError(
            f"It is {show(factory)}, which cannot be called. "
            "Name a class, or a function that returns a new system."
        )
    given = reference.keywords(factory)
    offered: dict[str, Any] = {"seed": seed, "workdir": workdir}
    if version := reference.version:
        offered["version"] = version.value
        declared = [parameter.name for parameter in parameters_of(factory) or ()]
        if "version" not in declared and version.tree is None:
            raise InputError(
                "The factory has no parameter `version`, so every version would make the same "
                "system. Add one, as in def __init__(self, version)."
            )
    clashes = sorted(given.keys() & offered.keys())
    if clashes:
        raise InputError(
            f"Each trial gives the factory its own {clashes[0]}. Leave that argument out."
        )
    for parameter in parameters_of(factory) or ():
        variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        if (name := parameter.name) in offered:
            given[name] = offered[name]
        elif parameter.default is parameter.empty and not variadic and name not in given:
            raise InputError(
                f"The factory needs an argument {name!r}, but is given only "
                f"{' and '.join(offered)}. "
                f"Give it a default, or a value in the reference, as in pkg:factory({name}=1)."
            )
    reseed(derive(seed, "factory"))
    return awaited(factory(**given))
