"""The calls that wait for the store, for code on an event loop."""

import asyncio
from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from .._views.finding import find
from .answering import resolve, rollback
from .api import load, start

_P = ParamSpec("_P")
_R = TypeVar("_R")


def _awaitable(function: Callable[_P, _R]) -> Callable[_P, Coroutine[Any, Any, _R]]:
    @wraps(function)
    async def awaited(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        return await asyncio.to_thread(function, *args, **kwargs)

    awaited.__name__ = awaited.__qualname__ = f"a{function.__name__}"
    awaited.__doc__ = f"`{function.__name__}`, awaited, with the same arguments."
    return awaited


astart = _awaitable(start)
aload = _awaitable(load)
afind = _awaitable(find)
aresolve = _awaitable(resolve)
arollback = _awaitable(rollback)
