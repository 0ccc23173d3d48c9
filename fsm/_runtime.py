"""What one process keeps for one store: its threads, caches and queues."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Executor
from functools import cached_property
from typing import Any, TypeVar

from ._procedures import Block

_T = TypeVar("_T")
_KEY = "_fsm_runtime"


class Runtime:
    """It lives in the store object, and so goes when that does."""

    def __init__(self) -> None:
        self.pid, self.lock = os.getpid(), threading.RLock()
        self._parts: dict[type, Any] = {}

    def part(self, kind: type[_T]) -> _T:
        """This store's one instance of `kind`, made at its first use."""
        part: _T = self._parts.get(kind) or self._parts.setdefault(kind, kind())
        return part

    def block(self, function: Callable[[], Any]) -> Block:
        """The need to call `function` in the store's own threads, which nothing else can fill."""
        return Block(function, lambda: self._threads)

    @cached_property
    def _threads(self) -> Executor:
        from concurrent.futures import ThreadPoolExecutor

        return ThreadPoolExecutor(4, "fsm-store")

    def __reduce__(self) -> tuple[Any, ...]:
        return Runtime, ()  # a copy of a store starts afresh


def runtime_of(store: object) -> Runtime:
    """A forked child gets a new one, since the parent's threads and their locks are not there."""
    own = vars(store)  # a store need not call our `__init__`, and may be frozen or unhashable
    if (runtime := own.get(_KEY)) and runtime.pid != os.getpid():
        own.pop(_KEY, None)
    found: Runtime = own.get(_KEY) or own.setdefault(_KEY, Runtime())
    return found
