"""For adapters: wrapping handlers, with code that is written once for plain and async ones."""

from collections.abc import Callable, Generator
from functools import partial, wraps
from inspect import isawaitable
from typing import Any, TypeVar

from attrs import evolve, fields

from .._procedures import Block, Do, Pending, arun_calls, run_calls
from .attempt import Attempt
from .declaring import Handler, is_async, label_of
from .parts import Fallback, Fork, Review
from .workflow import Alternative, Stage, Task, Workflow

_T = TypeVar("_T")
_Steps = Generator[Any, Any, _T]

_HOLDERS = Workflow, Stage, Task, Fork, Review, Fallback, Alternative


def blocking(function: Callable[..., _T], *arguments: Any) -> Pending[_T]:
    """A procedure that calls a function which blocks.

    If it is awaited, the function runs in a thread, and a cancellation waits until it has returned.
    """
    return Pending(_asking(Block(partial(function, *arguments))))


def _asking(need: Block | Do) -> _Steps[Any]:
    return (yield need)


class HandlerCall(Pending[Any]):
    """What a wrapper yields from to call the `handler`."""

    def __init__(self, handler: Handler, need: Block | Do) -> None:
        super().__init__(_asking(need))
        self.handler = handler


Wrapper = Callable[[Attempt, HandlerCall], _Steps[Any]]


def wrap(target: _T, wrapper: Wrapper, **changes: Any) -> _T:
    """A copy of a handler, or of a workflow, stage or task with all its handlers wrapped.

        def timed(attempt, call):
            began = time.monotonic()
            try:
                return (yield from call)
            finally:
                yield from blocking(save, attempt.address, time.monotonic() - began)

    A wrapped handler keeps its name, and stays plain or async. If a plain one gives an awaitable,
    the wrapper gets that as the result. It is then called a second time, round the awaiting.

    Args:
        wrapper: A generator function, as for `procedure`, of the attempt and the handler's call.
            `call.handler` is the handler itself.
        changes: New values for arguments of `target`, in which nothing is wrapped. For a workflow,
            `merge` is the handler that brings a tree's files into a branch, and says that its
            handlers work on files that a person may edit. Each `Plugin` is then asked about its
            runs. Tasks and items are merged, and with `lands` the last stage is too.
    """
    copy: Any = target
    if isinstance(target, _HOLDERS):
        aliases = {f.name.lstrip("_"): f.alias for f in fields(type(target)) if f.init}
        changes = {aliases[name]: value for name, value in changes.items()}
        rest = {*aliases.values()} - {"returns", "notify", "_merge", *changes}
        copy = evolve(target, **{n: wrap(getattr(target, n), wrapper) for n in rest} | changes)
    elif isinstance(target, tuple):
        copy = tuple(wrap(item, wrapper) for item in target)
    elif callable(target):
        copy = _wrapped(target, wrapper)
    result: _T = copy
    return result


def _wrapped(handler: Handler, wrapper: Wrapper) -> Handler:
    def plain(attempt: Attempt) -> Any:
        # Not `Do`, which would await the result here, and not on the driver's loop.
        result = run_calls(wrapper(attempt, HandlerCall(handler, Block(partial(handler, attempt)))))
        return awaited(attempt, lambda _: result) if isawaitable(result) else result

    async def awaited(attempt: Attempt, call: Handler = handler) -> Any:
        return await arun_calls(wrapper(attempt, HandlerCall(handler, Do(partial(call, attempt)))))

    wrapped: Any = wraps(handler)(awaited if is_async(handler) else plain)
    # The two things that a plan records of a handler.
    wrapped.__name__ = label_of(handler, "a handler")
    wrapped.output_file = getattr(handler, "output_file", None)
    return wrapped  # type: ignore[no-any-return]
