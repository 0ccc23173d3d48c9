"""Plumbing that all three adapters need."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from hashlib import sha256
from inspect import isawaitable
from typing import Any, TypeVar

_T = TypeVar("_T")


def hashed(value: Any) -> str:
    """Logs and checkpoints hold these, so the form must not change."""
    return sha256(ascii(value).encode()).hexdigest()


@contextmanager
def setting(variable: ContextVar[_T], value: _T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def then(result: Any, function: Callable[[Any], Any]) -> Any:
    async def awaited(pending: Awaitable[Any]) -> Any:
        return function(await pending)

    return awaited(result) if isawaitable(result) else function(result)
