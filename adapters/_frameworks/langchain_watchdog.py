"""The watchdog as LangChain middleware."""

import threading
import uuid
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Annotated, Any, NotRequired

from langchain.agents.middleware import AgentMiddleware, AgentState, ToolCallRequest
from langchain.agents.middleware.types import OmitFromSchema
from langchain_core.messages import ToolMessage
from langgraph.errors import GraphBubbleUp
from langgraph.types import Command

import fsm
from fsm.ports.handle import Recorder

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

    # The step is round the watchdog, which so sees no recorded call again.

    def wrap_tool_call(self, request: ToolCallRequest, handler: Any) -> Any:
        def watched() -> Any:
            with self._watching(request) as watchdog:
                return watchdog.call(**_watched_call(request, Recorder.one_try()(handler)))

        return recorded(request.tool_call, request.tool, watched).run()

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Any) -> Any:
        async def tried(request: ToolCallRequest) -> Any:
            with Recorder.one_try():
                return await handler(request)

        async def watched() -> Any:
            with self._watching(request) as watchdog:
                return await watchdog.acall(**_watched_call(request, tried))

        return await recorded(request.tool_call, request.tool, watched)

    @contextmanager
    def _watching(self, request: ToolCallRequest) -> Iterator[fsm.Watchdog]:
        run, attempt = request.state.get("fsm_agent_run"), fsm.Attempt.current()
        with self._lock:
            kept = self._runs.pop(run, None)
            if kept is None or kept[0] is not attempt:  # a resumed stage has a new Attempt
                kept = attempt, self._make(attempt)
                kept[1].tools_are_recorded = Recorder.of() is not None
            self._runs[run] = kept
            if len(self._runs) > _AGENT_RUNS_KEPT:
                self._runs.popitem(last=False)
        try:
            yield kept[1]
        finally:
            if kept[1].stopped:
                self._forget(request.state)  # so that the thread can be resumed after a fix

    def _forget(self, state: Mapping[str, Any]) -> None:
        with self._lock:
            self._runs.pop(state.get("fsm_agent_run"), None)


def _watched_call(request: ToolCallRequest, handler: Any) -> dict[str, Any]:
    call = request.tool_call
    return {
        "tool": call["name"],
        "arguments": call["args"],
        "run": partial(handler, request),
        "read": _read,
        "reply": partial(ToolMessage, name=call["name"], tool_call_id=call["id"]),
        "passing": (GraphBubbleUp,),
    }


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
