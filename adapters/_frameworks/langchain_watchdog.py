"""The watchdog as LangChain middleware."""

import threading
import uuid
from collections import OrderedDict
from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any, NotRequired

from langchain.agents.middleware import AgentMiddleware, AgentState, ToolCallRequest
from langchain.agents.middleware.types import OmitFromSchema
from langchain_core.messages import ToolMessage
from langgraph.errors import GraphBubbleUp
from langgraph.types import Command

import fsm
from fsm.ports.handle import Recorder, calling, procedure

from .._model_calls import Steps
from .agents import MakeWatchdog, check_maker
from .langchain_tools import recorded
from .langchain_values import DENIED

_AGENT_RUNS_KEPT = 1024  # a run that fails never says that it has ended


class _WatchedState(AgentState[Any]):
    fsm_agent_run: NotRequired[Annotated[str, OmitFromSchema(input=True, output=True)]]


class WatchdogMiddleware(AgentMiddleware[_WatchedState, Any]):
    """Shows an agent's tool calls to a watchdog, and raises its stop as a `StageError`.

    `watchdog` makes one for each agent run. It is given the attempt if the agent runs inside
    a stage, and otherwise `None`.
    """

    state_schema = _WatchedState

    def __init__(self, *, watchdog: MakeWatchdog = fsm.Watchdog) -> None:
        super().__init__()
        self._make = check_maker(watchdog)
        self._runs: OrderedDict[str | None, tuple[fsm.Attempt | None, fsm.Watchdog]] = OrderedDict()
        self._lock = threading.Lock()

    def before_agent(self, state: _WatchedState, runtime: Any) -> dict[str, Any]:
        return {"fsm_agent_run": uuid.uuid4().hex}

    def after_agent(self, state: _WatchedState, runtime: Any) -> None:
        self._forget(state)

    def wrap_tool_call(self, request: ToolCallRequest, handler: Any) -> Any:
        return self._recorded(request, handler, "call").run()

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Any) -> Any:
        return await self._recorded(request, handler, "acall")

    def _recorded(self, request: ToolCallRequest, handler: Any, method: str) -> Any:
        """The step is round the watchdog, which so sees no recorded call again."""
        call = request.tool_call
        about = call["name"], call["args"], partial(handler, request)
        reply = partial(ToolMessage, name=call["name"], tool_call_id=call["id"])

        @procedure
        def watched() -> Steps:
            watchdog = self._watchdog_for(request.state)
            watch = partial(getattr(watchdog, method), read=_read, reply=reply)
            try:
                return (yield from calling(partial(watch, *about, passing=(GraphBubbleUp,))))
            finally:
                if watchdog.stopped:
                    self._forget(request.state)  # so that the thread can be resumed after a fix

        return recorded(call, request.tool, request.state, watched)

    def _watchdog_for(self, state: Mapping[str, Any]) -> fsm.Watchdog:
        run, attempt = state.get("fsm_agent_run"), fsm.Attempt.current()
        with self._lock:
            kept = self._runs.pop(run, None)
            if kept is None or kept[0] is not attempt:  # a resumed stage has a new Attempt
                kept = attempt, self._make(attempt)
                kept[1].tools_are_recorded = Recorder.of() is not None
            self._runs[run] = kept
            if len(self._runs) > _AGENT_RUNS_KEPT:
                self._runs.popitem(last=False)
        return kept[1]

    def _forget(self, state: Mapping[str, Any]) -> None:
        with self._lock:
            self._runs.pop(state.get("fsm_agent_run"), None)


def _read(result: Any) -> Any:
    """A result less its ids, which differ from call to call; or the error that it stands for."""
    if isinstance(result, list):
        return [_read(part) for part in result]
    if isinstance(result, Command):
        return _read(result.update)
    if isinstance(result, dict):
        return {name: _read(value) for name, value in result.items()}
    if not isinstance(result, ToolMessage):
        return result
    if result.status != "error" or DENIED in result.response_metadata:
        return result.content
    failure = fsm.classify(str(result.text))
    return fsm.StageError(failure.kind, result.text, retry_after=failure.retry_after)
