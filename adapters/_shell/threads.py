"""A thread for each long wait: any pool is too small, as a team's commands all run at once."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import copy_context
from typing import Any, TypeVar

_T = TypeVar("_T")


def in_thread(function: Callable[..., _T], *arguments: Any) -> Future[_T]:
    """The thread does not keep the process alive, and the future cannot be cancelled."""
    outcome: Future[_T] = Future()
    outcome.set_running_or_notify_cancel()

    def call() -> None:
        try:
            outcome.set_result(function(*arguments))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=copy_context().run, args=[call], name="fsm-shell", daemon=True).start()
    return outcome
