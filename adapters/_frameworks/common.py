"""Plumbing that all three adapters need."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from hashlib import sha256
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
