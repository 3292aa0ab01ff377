"""Letting a system's methods be `async def`."""

import inspect
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import asyncio


def awaited(result: Any) -> Any:
    """The result, once it has been awaited if it needs to be."""
    return _event_loop().run_until_complete(result) if inspect.isawaitable(result) else result


@cache
def _event_loop() -> "asyncio.AbstractEventLoop":
    """One for all calls, since a client that a system keeps is tied to the loop it first ran on."""
    import asyncio

    asyncio.set_event_loop(loop := asyncio.new_event_loop())
    return loop
