"""Whether a handler has a thread or a task that is at work between two calls.

A wait must not suspend the handler then, or that branch would never come to its next call. Python
does not say what a branch is blocked on, so this goes by where it is. A wrong "yes" only puts the
suspension off for some seconds.
"""

import gc
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import Context
from threading import get_ident
from types import FrameType
from typing import Any

from .._procedures import is_on_a_loop
from .._results import running

# The coroutines in which asyncio waits for other tasks or threads, and not for time or I/O.
_JOINS = {"_wait", "_wait_for_one", "wait_for", "__aexit__", "to_thread", "get", "join", "acquire"}


class Branches:
    def __init__(self) -> None:
        self.has_threads = False
        self._loop: Any = None
        self._threads: dict[object, int | None] = {}  # by piece of work; `None` while it is queued

    @property
    def may_be_several(self) -> bool:
        return self.has_threads or is_on_a_loop()

    def thread(self) -> AbstractContextManager[None]:
        """Call it as work is given to a thread, and enter its result round that work."""
        if not self._note_loop() and not self._threads:
            self._threads["the handler"] = get_ident()
        self._threads[work := object()] = None
        return self._working(work)

    @contextmanager
    def _working(self, work: object) -> Iterator[None]:
        self._threads[work] = get_ident()
        try:
            yield
        finally:
            del self._threads[work]

    def is_another_at_work(self) -> bool:
        """A thread that is blocked in `threading` is in a wait, or waits for another thread."""
        frames = sys._current_frames()
        for thread in set(self._threads.copy().values()) - {get_ident()}:
            if thread is None or _module_of(frames.get(thread)) not in ("threading", ""):
                return True
        tasks = sys.modules["asyncio"].all_tasks(self._loop) if self._note_loop() else ()
        return any(self._owns(task) and _is_at_work(task) for task in tasks)

    def _note_loop(self) -> bool:
        if is_on_a_loop():
            self._loop = sys.modules["asyncio"].get_running_loop()
        return self._loop is not None

    def _owns(self, task: Any) -> bool:
        # `Task.get_context` needs Python 3.12.
        attempts = (part.get(running) for part in gc.get_referents(task) if type(part) is Context)
        return any(a and a._ledger and a._ledger.branches is self for a in attempts)


def _is_at_work(task: Any) -> bool:
    """Whether it sleeps, or waits for a socket or an event. A bare future may be a `gather`."""
    coroutine = task.get_coro()
    while hasattr(inner := getattr(coroutine, "cr_await", None), "cr_await"):
        coroutine = inner
    is_in_asyncio = _module_of(getattr(coroutine, "cr_frame", None)).startswith("asyncio.")
    return is_in_asyncio and coroutine.__name__ not in _JOINS


def _module_of(frame: FrameType | None) -> str:
    return str(frame.f_globals.get("__name__")) if frame else ""
