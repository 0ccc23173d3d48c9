"""One call of an agent's tool, whatever the framework. It has two layers.

`recorded` is outside the watchdog and the framework's error handling. It is a step that holds what
the model was given, and is known by its place in the conversation.

`once` is directly round a tool that is not marked, where its own errors can be seen. It is known by
its arguments, so it holds across attempts. The step then only points at its result.
"""

import json
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from inspect import isawaitable
from typing import TYPE_CHECKING, Any, NamedTuple

from attrs import define

from fsm import current_attempt
from fsm.host import (
    LATE_EFFECT,
    Ledger,
    Nap,
    NotData,
    Procedure,
    copy,
    running,
    to_data,
    unmarked_call,
)

from .recording import Calls, Codec, Unrecorded

if TYPE_CHECKING:
    from .conversations import Conversation

logger = logging.getLogger("fsm")

_LONGEST_TEXT = 1_000_000  # characters kept of a result that is not data

# A record's own keys, which no framework's data has.
_KEPT, _MADE, _FAILED = "fsm_kept", "fsm_made", "fsm_failed"


class Results(NamedTuple):
    """How one framework's tool results are stored."""

    codec: Codec
    shown: Callable[[Any], Any]  # for a later run's model; with `LookupError`, it is left out
    of_data: Callable[[Any], Any] = lambda data: data  # from text, or from what a person gave
    plain: Callable[[Any], Any] = lambda result: result  # gives text if that is all there is to it
    reuse: Callable[[Any], Any] | None = None  # restores what may have been another call's result

    def read(self, ledger: Ledger, data: Any) -> Any:
        """The result in a step's record."""
        if not _has(data, _MADE):
            return self.codec.restore(data[_FAILED] if _has(data, _FAILED) else data)
        if (known := ledger.record.get(data[_MADE])) is None:
            raise LookupError("the call no longer stands")
        made, restore = copy(known.data), self.reuse or self.codec.restore
        return restore(made[_KEPT]) if _has(made, _KEPT) else self.of_data(made)


def _has(data: Any, key: str) -> bool:
    return isinstance(data, dict) and key in data


@define
class ToolCall:
    within: Calls
    id: str | None
    name: str
    arguments: Any  # as the model gave them
    results: Results
    is_always_run: bool = False  # it has an approval of its own, but leaves no record
    has_failed: bool = False  # and the model is told so
    hidden: BaseException | None = None  # the error that the framework has made into a result
    _made: tuple[str, Any] | None = None  # the id and the result of `once`
    _frame: Any = None  # of its step, if that was run

    @property
    def _step(self) -> str:
        return f"{self.within.ledger.digest(self.name, self.within.scope)}.0"

    @property
    def is_at_its_top(self) -> bool:
        """Whether this code is within no other call, such as the tool itself."""
        return self.within.ledger.frame is self._frame

    def recorded(self, run: Callable[[], Any]) -> Procedure:
        ledger, scope, always = self.within.ledger, self.within.scope, self.is_always_run
        identity = [scope] if always else scope

        def begin() -> Any:
            self._frame = ledger.frame
            return then(run(), _unrecorded) if always else run()

        token = _tool_call.set(self)
        try:
            with self.within.entered():
                result = yield from ledger.stepping(
                    self.name, identity, begin, self._keep, self._restore
                )
        except Unrecorded as passing:
            if ledger.frame:  # an inner agent's: the call round it stands for these too
                ledger.frame.inner += self._frame.inner
            return passing.result
        except Exception:
            yield from _outlast_siblings(ledger)
            raise
        finally:
            _tool_call.reset(token)
            if any(f.has_parts and self._frame in f.outwards() for f in list(ledger.under_way)):
                # The framework has timed it out, and would have the model call it again.
                ledger.doubts[self._step] = TimeoutError(f"{self.name} did not answer in time")
        if self.has_failed:  # the model's next try must get the effects that this one made
            for call in (
                self._frame.inner if self._frame else ledger.unit.calls.steps[self._step][1]
            ):
                ledger.give_back(call)
        return result

    def join(self, talk: "Conversation | None") -> None:
        """Once it has ended, later attempts can show it to the model."""
        if talk and self._step in self.within.ledger.reached and self._step not in talk.noted:
            talk.add(self.within.ledger, self._step, self.id, self.name, self.arguments)

    def failure(self, result: Any) -> Any:
        """A tool's error that the model is told of is recorded, as part of the conversation."""
        if self.within.ledger.is_stopped:  # it may hide that stop, which must be met again
            raise Unrecorded(result)
        self.has_failed = True
        self._frame.inner += self._frame.given_back  # so that a replay reaches them
        return result

    def once(self, run: Callable[[], Any]) -> Procedure:
        ledger, attempt, own = self.within.ledger, current_attempt(), []

        def ended(result: Any) -> Any:
            own.append(result)
            if self.hidden:
                raise self.hidden
            return self._as_data(result)

        self.hidden = None
        try:
            call = yield from unmarked_call(
                attempt, self.name, _named(self.arguments), lambda: then(run(), ended)
            )
        except Exception as error:
            if error is self.hidden and not ledger.is_stopped:
                return own[0]
            raise
        self._made = call, own[0] if own else self.results.read(ledger, {_MADE: call})
        return self._made[1]

    def _as_data(self, result: Any) -> Any:
        plain = self.results.plain(result)
        try:
            kept = plain if type(plain) is str else {_KEPT: self.results.codec.keep(result)}
            return to_data(kept, "the result")
        except NotData as error:
            logger.warning("the result of %s is recorded only as text: %s", self.name, error)
            return str(getattr(result, "content", None) or plain)[:_LONGEST_TEXT]

    def _keep(self, result: Any) -> Any:
        if self._made and result is self._made[1]:
            return {_MADE: self._made[0]}
        kept = self.results.codec.keep(result)
        return {_FAILED: kept} if self.has_failed else kept

    def _restore(self, data: Any) -> Any:
        self.has_failed = _has(data, _FAILED)
        return self.results.read(self.within.ledger, data)


_tool_call: ContextVar[ToolCall | None] = ContextVar("fsm_tool_call", default=None)


def tool_call() -> ToolCall | None:
    """The one that this code is within."""
    call, attempt = _tool_call.get(), running.get()
    return call if call and attempt and attempt._ledger is call.within.ledger else None


def is_marked(function: Any) -> bool:
    """Whether it is a step or an effect."""
    while isinstance(function, partial):
        function = function.func
    return getattr(function, "_fsm_marked", False) is True


def _outlast_siblings(ledger: Ledger) -> Procedure:
    """At this call's error the framework cancels them, which would leave them in doubt."""
    ours = ledger.frame
    for frame in list(ledger.under_way):
        if frame.may_act and (ours is None or ours in list(frame.outwards())[1:]):
            yield Nap(LATE_EFFECT, frame.ended)


def then(result: Any, function: Callable[[Any], Any]) -> Any:
    async def awaited(pending: Awaitable[Any]) -> Any:
        return function(await pending)

    return awaited(result) if isawaitable(result) else function(result)


def _unrecorded(result: Any) -> Any:
    raise Unrecorded(result)


def _named(arguments: Any) -> dict[str, Any]:
    if isinstance(arguments, str):
        with suppress(ValueError):
            arguments = json.loads(arguments or "{}")
    return arguments if isinstance(arguments, dict) else {"input": arguments}
