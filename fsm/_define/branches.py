"""Whether a handler has a thread or a task that is at work between two calls.

A wait must not suspend the handler then, or that branch would never come to its next call.
"""

import gc
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import Context, ContextVar
from typing import Any

from .._procedures import is_on_a_loop
from .._results import running

# The coroutines in which asyncio waits for other tasks or threads, and not for time or I/O.
_JOINS = {"_wait", "_wait_for_one", "wait_for", "__aexit__", "to_thread", "get", "join", "acquire"}

_threads: ContextVar[tuple[object, ...]] = ContextVar("fsm_branch", default=())  # and its starters


class Branches:
    def __init__(self) -> None:
        self.has_threads = False
        self._loop: Any = None
        self._at_work: set[object] = set()  # a token for each thread's work
        self._waiting: dict[int, tuple[object, ...]] = {}  # by thread, as in `_threads`

    @property
    def may_be_several(self) -> bool:
        return self.has_threads or is_on_a_loop()

    def thread(self) -> AbstractContextManager[None]:
        """Call it as work is given to a thread, and enter its result round that work."""
        self._note_loop()
        return self._working((*_threads.get(), object()))

    @contextmanager
    def _working(self, lineage: tuple[object, ...]) -> Iterator[None]:
        self._at_work.add(lineage[-1])
        token = _threads.set(lineage)
        try:
            yield
        finally:
            _threads.reset(token)
            self._at_work.discard(lineage[-1])

    @contextmanager
    def waiting(self) -> Iterator[None]:
        self._note_loop()
        self._waiting[thread := threading.get_ident()] = _threads.get()
        try:
            yield
        finally:
            self._waiting.pop(thread, None)

    def is_any_at_work(self) -> bool:
        """A thread that has started a waiting one is taken to wait for it."""
        if self._at_work.difference(*list(self._waiting.values())):
            return True
        if self._loop is None:
            return False
        import asyncio

        return any(self._owns(task) and _is_at_work(task) for task in asyncio.all_tasks(self._loop))

    def _note_loop(self) -> None:
        if is_on_a_loop():
            import asyncio

            self._loop = asyncio.get_running_loop()

    def _owns(self, task: Any) -> bool:
        # `Task.get_context` needs Python 3.12.
        attempts = (part.get(running) for part in gc.get_referents(task) if type(part) is Context)
        return any(a and a._ledger and a._ledger.branches is self for a in attempts)


def _is_at_work(task: Any) -> bool:
    """Whether it sleeps, or waits for a socket or an event. A bare future may be a `gather`."""
    coroutine = task.get_coro()
    while hasattr(inner := getattr(coroutine, "cr_await", None), "cr_await"):
        coroutine = inner
    frame = getattr(coroutine, "cr_frame", None)
    is_in_asyncio = frame and frame.f_globals.get("__name__", "").startswith("asyncio.")
    return bool(is_in_asyncio) and coroutine.__name__ not in _JOINS
