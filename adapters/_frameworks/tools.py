"""One call of an agent's tool, whatever the framework. It has two layers.

`recorded` is outside the watchdog and the framework's error handling. It is a step that holds what
the model was given, and is known by its position in the conversation.

`once` is directly round a tool that is not marked, where its own errors can be seen. It is known by
its arguments, so it holds across attempts. The step then only points at its result.
"""

import logging
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from fsm import Denied
from fsm.ports.handle import Recorder, as_data, calling, procedure

from .._model_calls import Steps, as_object
from .common import setting
from .conversations import Conversation
from .recording import Calls
from .results import FAILED, KEPT, MADE, Results, has

logger = logging.getLogger("fsm")

_LONGEST_TEXT = 1_000_000  # characters kept of a result that is not data


class ToolCall:
    """`arguments` are as the model gave them. One that `is_always_run` leaves no record."""

    def __init__(
        self,
        within: Calls,
        id: str | None,
        name: str,
        arguments: Any,
        results: Results,
        is_always_run: bool,
    ) -> None:
        self.id, self.name = id, name
        self._within, self._arguments, self._results = within, arguments, results
        self.recorder = within.recorder
        # One that is always run is still a call, with an approval of its own.
        scope = [within.scope] if is_always_run else within.scope
        self.step = self.recorder.tool_step(
            name, scope, as_object(arguments), always_runs=is_always_run
        )
        self.hidden: BaseException | None = None  # the error that the framework made into a result
        self._made: tuple[str, Any] | None = None  # the id and the result of `once`

    @procedure
    def recorded(self, run: Callable[[], Any]) -> Steps:
        @procedure
        def outcome() -> Steps:
            try:
                return (yield from calling(run))
            except Denied as denial:  # of a call within it
                return self.step.fail(self._results.denied(denial))

        try:
            with setting(_tool_call, self), self._within.entered():
                return (yield from self.step.record(outcome, self._keep, self._restore))
        except Denied as denial:  # of the step itself
            return self._results.denied(denial)

    def join(self, talk: Conversation | None) -> None:
        """Once it has ended, later attempts can show it to the model."""
        if talk and self.recorder.has_reached(self.step.id):
            talk.add(self._within.attempt, self.step.id, self.id, self.name, self._arguments)

    @procedure
    def once(self, run: Callable[[], Any]) -> Steps:
        recorder, own = self.recorder, []

        @procedure
        def made() -> Steps:
            own.append((yield from calling(run)))
            if self.hidden:
                raise self.hidden
            return self._as_data(own[-1])

        self.hidden = None
        try:
            id = yield from recorder.unmarked(self.name, as_object(self._arguments), made)
        except Exception as error:
            if error is self.hidden and not recorder.is_stopped:
                return own[0]
            raise
        self._made = id, own[0] if own else self._results.read(recorder, {MADE: id})
        return self._made[1]

    def _as_data(self, result: Any) -> Any:
        plain = self._results.plain(result)
        try:
            kept = plain if type(plain) is str else {KEPT: self._results.keep(result)}
            return as_data(kept, "the result")
        except (TypeError, ValueError) as error:
            logger.warning("the result of %s is recorded only as text: %s", self.name, error)
            return str(getattr(result, "content", None) or plain)[:_LONGEST_TEXT]

    def _keep(self, result: Any) -> Any:
        if self._made and result is self._made[1]:
            return {MADE: self._made[0]}
        kept = self._results.keep(result)
        return {FAILED: kept} if self.step.has_failed else kept

    def _restore(self, data: Any) -> Any:
        self.step.has_failed = has(data, FAILED)
        return self._results.read(self.recorder, data)


_tool_call: ContextVar[ToolCall | None] = ContextVar("fsm_tool_call", default=None)


def tool_call() -> ToolCall | None:
    """The one that this code is within."""
    call = _tool_call.get()
    return call if call and call.recorder is Recorder.of() else None
