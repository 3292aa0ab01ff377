"""Calling a factory, and a system's methods, whether or not they are `async def`."""

import inspect
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytest_rsibench.contract.errors import InputError, show
from pytest_rsibench.plan.references import Reference, parameters_of
from pytest_rsibench.plan.seeding import derive, reseed

if TYPE_CHECKING:
    import asyncio


def make_system(reference: Reference, root: Path, seed: int, workdir: Path) -> Any:
    """Call a factory, in the same way in every process."""
    if not callable(factory := reference.load(root)):
        raise InputError(
            f"It is {show(factory)}, which cannot be called. "
            "Name a class, or a function that returns a new system."
        )
    given, offered = reference.keywords(factory), {"seed": seed, "workdir": workdir}
    for name in given.keys() & offered.keys():
        raise InputError(f"Each trial gives the factory its own {name}. Leave that argument out.")
    for parameter in parameters_of(factory) or ():
        variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        if (name := parameter.name) in offered:
            given[name] = offered[name]
        elif parameter.default is parameter.empty and not variadic and name not in given:
            raise InputError(
                f"The factory needs an argument {name!r}, but is given only seed and workdir. "
                f"Give it a default, or a value in the reference, as in pkg:factory({name}=1)."
            )
    reseed(derive(seed, "factory"))
    return awaited(factory(**given))


def awaited(result: Any) -> Any:
    """The result, once it has been awaited if it needs to be."""
    return _event_loop().run_until_complete(result) if inspect.isawaitable(result) else result


@cache
def _event_loop() -> "asyncio.AbstractEventLoop":
    """One for all calls, since a client that a system keeps is tied to the loop it first ran on."""
    import asyncio

    asyncio.set_event_loop(loop := asyncio.new_event_loop())
    return loop
