"""Stands in a framework's method, for the few calls that it offers no hook for."""

from collections.abc import Callable
from functools import wraps
from typing import Any


def intercept(owner: type, name: str, instead: Callable[..., Any]) -> None:
    """Makes the method call `instead(method, self, ...)`, which must do nothing outside a stage."""
    method = getattr(owner, name)

    @wraps(method)
    def intercepted(*args: Any, **kwargs: Any) -> Any:
        return instead(method, *args, **kwargs)

    setattr(owner, name, intercepted)
