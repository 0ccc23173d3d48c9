"""Stands in for a framework's method, for the few calls that it offers no hook for."""

import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing
from functools import wraps
from typing import Any


def intercept(owner: object, name: str, instead: Callable[..., Any]) -> None:
    """Makes the method call `instead(method, self, ...)`, which must add nothing outside a stage.

    It stays the same sort of function, since the frameworks look at that.
    """
    method = getattr(owner, name)

    def plain(*args: Any, **kwargs: Any) -> Any:
        return instead(method, *args, **kwargs)

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        return await plain(*args, **kwargs)

    def generator(*args: Any, **kwargs: Any) -> Iterator[Any]:
        yield from plain(*args, **kwargs)

    async def async_generator(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        async with aclosing(plain(*args, **kwargs)) as items:
            async for item in items:
                yield item

    sorts: dict[Callable[[Any], bool], Callable[..., Any]] = {
        inspect.iscoroutinefunction: coroutine,
        inspect.isgeneratorfunction: generator,
        inspect.isasyncgenfunction: async_generator,
    }
    stand_in = next((each for is_sort, each in sorts.items() if is_sort(method)), plain)
    setattr(owner, name, wraps(method)(stand_in))


def started(pending: Any, method: Any) -> Any:
    """For a procedure, what the method would give: the result, or something to await."""
    return pending if inspect.iscoroutinefunction(method) else pending.run()
